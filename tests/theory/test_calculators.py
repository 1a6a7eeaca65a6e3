import inspect
import json
import math
import random

import pytest
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from stream_learner import bounds, theory
from stream_learner.errors import InvalidInput
from stream_learner.theory.calculators import CALCULATORS
from stream_learner_api.routes.theory import router
from stream_learner_cli.commands.theory import app as theory_app

NO_VC = {"vc_sufficient": None, "vc_necessary": None}
KNOWN_RESULTS = [
    ("sample-size", {"hypotheses": "3^10"}, {"consistent": 140, "agnostic": 700, **NO_VC}),
    ("sample-size", {"conjunctions": 1, "epsilon": 0.01}, {"consistent": 439}),
    ("sample-size", {"unbiased": 10}, {"consistent": 7128}),
    ("sample-size", {"vc_dimension": 3}, {"consistent": None, "vc_sufficient": 1899, "vc_necessary": None}),
    (
        "sample-size",
        {"vc_dimension": 6, "hypotheses": 973, "delta": 0.001},
        {"consistent": 138, "vc_necessary": 63},
    ),
    (
        "error",
        {"hypotheses": 973, "examples": 99},
        {"consistent": pytest.approx(math.log(973 * 20) / 99), **NO_VC},
    ),
    (
        "error",
        {"vc_dimension": 3201, "examples": 1000, "delta": 0.001},
        {"vc_sufficient": 1, "vc_necessary": 0.1},
    ),
    (
        "failure-probability",
        {"hypotheses": 973, "examples": 100},
        {"probability": pytest.approx(973 / math.e**10)},
    ),
    ("vc-dimension", {"family": "half-spaces", "n": 2}, {"dimension": 3, "exact": True}),
    ("vc-dimension", {"family": "half-spaces", "n": 4, "units": 10}, {"dimension": 476, "exact": False}),
    ("dimensions", {"concept": ["000", "001", "011", "111"]}, {"vc": 1, "optimal": 2, "halving": 2}),
    ("mistake-bound", {"learner": "find_s", "n": 6}, {"bound": 7}),
    ("mistake-bound", {"learner": "halving", "n": 973, "k": 1}, {"bound": 19}),
    (
        "mistake-bound",
        {"learner": "weighted_majority", "n": 4, "k": 5},
        {"bound": pytest.approx(16.87, abs=0.01)},
    ),
    ("mistake-bound", {"learner": "winnow", "n": 1024, "rules": 3, "k": 10}, {"bound": 121}),
    (
        "mistake-bound",
        {"learner": "fixed_share", "n": 4, "k": 5, "switches": 1, "labels": 1000, "alpha": 0.001},
        {"bound": pytest.approx(48.3, abs=0.01)},
    ),
]


@pytest.fixture(scope="module")
def http_client():
    app = FastAPI()
    app.include_router(router)
    app.add_exception_handler(InvalidInput, lambda _, error: JSONResponse({"detail": str(error)}, 422))
    return TestClient(app)


def run_calculator(name, arguments):
    options = [
        f"--{key.replace('_', '-')}={item}"
        for key, value in arguments.items()
        for item in (value if type(value) is list else [value])
    ]
    return CliRunner().invoke(theory_app, [name, *options])


@pytest.mark.parametrize(("name", "arguments", "expected"), KNOWN_RESULTS)
def test_cli_and_http_return_known_results(http_client, name, arguments, expected):
    result = http_client.get(f"/v1/theory/{name}", params=arguments).json()
    assert {key: result[key] for key in expected} == expected
    assert json.loads(run_calculator(name, arguments).stdout) == result


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("sample-size", {}, "exactly one"),
        ("sample-size", {"hypotheses": 4, "unbiased": 2}, "exactly one"),
        ("sample-size", {"hypotheses": 4, "epsilon": "nan"}, "epsilon"),
        ("mistake-bound", {"learner": "fixed_share", "n": 4}, "needs labels"),
        ("mistake-bound", {"learner": "fixed_share", "n": 4, "labels": 9, "alpha": 5e-324}, "alpha"),
        ("dimensions", {"concept": ["01", "2"]}, "0 and 1"),
    ],
)
def test_cli_and_http_report_invalid_argument(http_client, name, arguments, message):
    response, error = (
        http_client.get(f"/v1/theory/{name}", params=arguments),
        run_calculator(name, arguments).exception,
    )
    assert response.status_code == 422 and message in response.text
    assert isinstance(error, InvalidInput) and message in str(error)


def test_extreme_arguments_give_finite_numbers_or_a_rejection(http_client):
    extreme_values = [
        -1,
        0,
        1,
        2,
        10**18,
        10**400,
        "nan",
        "inf",
        5e-324,
        1e-300,
        1 - 2**-53,
        0.9999,
        "",
        "2^2^1013",
        "²",
    ]
    rng, success_count = random.Random(0), 0
    for name, arguments, _ in KNOWN_RESULTS * 60:
        keys = list(inspect.signature(CALCULATORS[name]).parameters)
        overrides = {
            key: rng.choice(extreme_values) for key in rng.choices([*keys, *arguments], k=rng.randint(1, 2))
        }
        response = http_client.get(f"/v1/theory/{name}", params=arguments | overrides)
        assert response.status_code in (200, 422), (name, overrides)
        if response.status_code == 200:
            success_count += 1
            output = run_calculator(name, arguments | overrides).stdout
            assert "NaN" not in output and "Infinity" not in output, (name, overrides)
    assert success_count > 50


def test_every_route_is_typed_and_every_argument_described(http_client):
    for path, route in http_client.get("/openapi.json").json()["paths"].items():
        assert "$ref" in route["get"]["responses"]["200"]["content"]["application/json"]["schema"], path
        assert all(
            parameter.get("description")
            for parameter in route["get"]["parameters"]
            if parameter["in"] == "query"
        )


def test_every_mistake_bound_is_exported():
    formulas = {name for name, _ in inspect.getmembers(bounds, inspect.isfunction) if name[0] != "_"}
    assert formulas <= set(theory.__all__)


def test_dissent_selects_the_tight_bound_when_it_is_lower():
    calculate_bound = CALCULATORS["mistake-bound"]
    assert calculate_bound("weighted_majority", n=8, k=200, dissent=12.5).bound == pytest.approx(
        215.5, rel=2e-6
    )
    assert calculate_bound("weighted_majority", n=8, k=200, dissent=1e6) == calculate_bound(
        "weighted_majority", n=8, k=200
    )
    fixed_share_bound = calculate_bound(
        "fixed_share", n=2, k=5, alpha=0.5, switches=1, labels=3, dissent=0
    ).bound
    assert fixed_share_bound == pytest.approx(5 - math.log2(1 / 2 * 1 / 4 * 3 / 4), rel=2e-6)
    with pytest.raises(InvalidInput, match="dissent"):
        calculate_bound("halving", n=8, dissent=1)
