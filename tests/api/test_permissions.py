"""Checks every route of the application, so that a new route cannot be left out."""

import re

import httpx2
import pytest
from fastapi.routing import iter_route_contexts

from stream_learner.settings import Settings
from stream_learner_api.app import create_app
from tests.support.services import run_api

TOKENS = ["read", "review", "admin"]  # each includes the ones before it
PUBLIC_PATHS = {
    "/",
    "/healthz",
    "/readyz",
    "/dashboard",
    "/dashboard/",
    "/dashboard/static/{name}",
    "/workbench",
}
# The least token for each route that is not a GET.
REQUIRED_TOKENS = {
    "PUT /v1/streams/{name}": "admin",
    "DELETE /v1/streams/{name}": "admin",
    "POST /v1/streams/{name}/events": "admin",
    "POST /v1/streams/{name}/labels": "admin",
    "POST /v1/streams/{name}/predict": "admin",
    "POST /dashboard/workbench/{name}/rule/check": "read",
    "POST /dashboard/workbench/{name}/rule/backtest": "read",
    "POST /dashboard/workbench/{name}/review/next": "review",
    "POST /dashboard/workbench/{name}/review/claim": "review",
    "POST /dashboard/workbench/{name}/review/release": "review",
    "POST /dashboard/workbench/{name}/review/verdict": "review",
    "POST /dashboard/workbench/{name}/payment/list": "review",
    "POST /dashboard/workbench/{name}/list/change": "review",
    "POST /dashboard/workbench/{name}/list/remove": "review",
    "POST /dashboard/workbench/{name}/list/delete": "review",
    "POST /dashboard/workbench/{name}/rule/save": "admin",
    "POST /dashboard/workbench/{name}/rule/mode": "admin",
    "POST /dashboard/workbench/{name}/rule/retire": "admin",
    "POST /dashboard/workbench/{name}/rollback/confirm": "admin",
    "POST /v1/streams/{name}/rollback": "admin",
    "POST /v1/streams/{name}/erase": "admin",
    "POST /v1/streams/{name}/backtest": "read",
    "POST /v1/streams/{name}/reviews/{id}": "review",
    "POST /v1/streams/{name}/claims": "review",
    "DELETE /v1/streams/{name}/claims": "review",
    "POST /v1/streams/{name}/lists/{list}": "review",
    "DELETE /v1/streams/{name}/lists/{list}": "review",
}


@pytest.fixture(scope="module")
def routes():
    contexts = iter_route_contexts(create_app(None, Settings(token="admin")).routes)
    return [(method, route.path_format) for route in contexts for method in route.methods - {"HEAD"}]


def get_status(client, method, path, headers):
    return client.request(method, re.sub(r"\{\w+\}", "s", path), headers=headers).status_code


def test_every_writing_route_has_a_declared_token(routes):
    assert {f"{method} {path}" for method, path in routes if method != "GET"} == REQUIRED_TOKENS.keys()


def test_each_token_is_accepted_by_exactly_its_routes(routes):
    with (
        run_api("memory://tokens", token="admin", review_token="review", read_token="read") as base_url,
        httpx2.Client(base_url=base_url, timeout=60) as client,
    ):
        for method, path in routes:
            for headers in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": "token=admin"}):
                assert (get_status(client, method, path, headers) != 401) == (path in PUBLIC_PATHS), path
            least_index = TOKENS.index("read" if method == "GET" else REQUIRED_TOKENS[f"{method} {path}"])
            for index, token in enumerate(TOKENS):
                status = get_status(client, method, path, {"Authorization": f"Bearer {token}"})
                assert status not in (401, 500) and (status == 403) == (index < least_index), (path, token)


@pytest.mark.parametrize("tokens", [{}, {"token": "admin"}])
def test_writes_are_accepted_only_from_the_same_origin(routes, tokens):
    with (
        run_api("memory://sites", **tokens) as base_url,
        httpx2.Client(base_url=base_url, headers={"Authorization": "Bearer admin"}, timeout=60) as client,
    ):
        for method, path in [route for route in routes if route[0] != "GET"]:
            for headers, is_rejected in [
                ({"Origin": "http://other.example"}, True),
                ({"Origin": "null"}, True),
                ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, True),
                ({"Sec-Fetch-Site": "same-site"}, True),
                ({"Origin": base_url}, False),
                ({"Origin": base_url, "Sec-Fetch-Site": "same-origin"}, False),
                ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, not tokens),
                ({"Origin": "http://proxy.example", "X-Forwarded-Host": "proxy.example"}, not tokens),
            ]:
                assert (get_status(client, method, path, headers) == 403) == is_rejected, (path, headers)
