import json
import re

import pytest
from fastapi import FastAPI

from stream_learner.settings import Settings
from stream_learner_api.app import create_app
from stream_learner_api.schemas import component_schemas

FILTERS = "where decision label since until"
# The parameters, request fields and response fields that each route must have.
DOCUMENTED_ROUTES = {
    "get /events": (FILTERS, "", "events next"),
    "get /events/{id}": ("", "", "id status history"),
    "get /events.csv": (FILTERS, "", ""),
    "post /backtest": ("", "when then", "events fired labelled positives changed saved"),
    "get /segments": ("by period", "", "segments"),
    "post /erase": ("", "feature value", "erased"),
    "get /specs": ("before limit", "", "specs"),
    "put ": ("author if-match", "learners", "version"),
    "post /rollback": ("author if-match", "version", "version"),
    "get /reviews": ("before limit", "", "reviews next"),
    "post /reviews/{id}": ("", "y reviewer note", "label"),
    "post /claims": ("", "reviewer id skip", "review expires_at"),
    "post /lists/{list}": ("", "add remove ttl", "size"),
    "get /lists": ("", "", "lists"),
    "get /lists/{list}": ("search before limit", "", "values next"),
    "get /suggestions": ("", "", "suggestions"),
}


@pytest.fixture
def app():
    return create_app(None, Settings(token="t"))


def test_routes_describe_their_parameters_and_fields(app):
    def get_fields(body):
        reference = body.get("content", {}).get("application/json", {}).get("schema", {}).get("$ref")
        return (
            document["components"]["schemas"][reference.rpartition("/")[2]]["properties"] if reference else {}
        )

    document = app.openapi()
    for route, expected_names in DOCUMENTED_ROUTES.items():
        method, path = route.split(" ")
        operation = document["paths"]["/v1/streams/{name}" + path][method]
        actual_names = (
            [parameter["name"] for parameter in operation["parameters"]],
            get_fields(operation.get("requestBody", {})),
            get_fields(operation["responses"]["200"]),
        )
        for expected, actual in zip(expected_names, actual_names, strict=True):
            assert set(expected.split()) <= set(actual), route


def test_each_reference_resolves_to_exactly_one_schema(app):
    assert not FastAPI.openapi(app)["components"]["schemas"].keys() & component_schemas.keys()
    references = re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document := app.openapi()))
    assert set(references) <= document["components"]["schemas"].keys()
