"""Every public name of release 2d76cef still exists. New names may be added."""

import json
import os
from unittest import mock

import pytest

from stream_learner import errors
from tests.compatibility import interface
from tests.compatibility.recordings import DIRECTORY, assert_matches, load_recording
from tests.compatibility.streams import restore_stream
from tests.compatibility.support import Settings, fakeredis_only, run_api

RECORDED = json.loads((DIRECTORY / "differential/interface.json").read_text(encoding="utf-8"))
STREAM = "chargebacks"
DUMP = load_recording("format_2/streams.msgpack.gz")["streams"][STREAM]["dump"]
OUTPUTS = load_recording("format_2/outputs.msgpack.gz")["streams"][STREAM]["before"]


@pytest.fixture
def base_url(redis_url, redis_connection):
    restore_stream(redis_connection, STREAM, DUMP)
    with run_api(redis_url) as url:
        yield url


def test_library_names_and_parameter_order_are_preserved():
    for name, expected in RECORDED["library"].items():
        interface.resolve_name(name)
        if expected:
            assert [item for item in interface.list_parameters(name) if item in expected] == expected, name


def test_error_classes_keep_their_base_classes():
    for name, expected in RECORDED["errors"].items():
        assert set(expected) <= {base.__name__ for base in getattr(errors, name).__mro__}, name


@pytest.mark.parametrize("command", RECORDED["commands"])
def test_command_keeps_its_flags(command):
    assert set(RECORDED["commands"][command]) <= set(interface.list_flags(command))


@pytest.mark.parametrize("variable", RECORDED["settings"])
def test_environment_variable_changes_settings(variable):
    defaults = Settings()
    with mock.patch.dict(os.environ, {variable: "7h" if variable.endswith("KEEP_PREDICTIONS") else "7"}):
        assert Settings() != defaults


@fakeredis_only
def test_routes_and_prometheus_series_are_preserved(base_url):
    assert set(RECORDED["routes"]) <= set(interface.list_routes(base_url))
    # A total that can decrease keeps its name and labels, but is no longer typed as a counter.
    series = {line.replace("unknown ", "counter ") for line in interface.list_prometheus_series(base_url)}
    assert set(RECORDED["prometheus"]) <= series
    for path in ("dashboard", "docs", "healthz", "readyz"):
        assert interface.fetch_text(f"{base_url}/{path}")


@fakeredis_only
def test_http_responses_keep_their_fields(base_url):
    def fetch_json(path):
        return json.loads(interface.fetch_text(f"{base_url}/v1/streams/{STREAM}{path}"))

    for name in ("metrics", "history", "experts"):
        assert_matches(fetch_json(f"/{name}"), OUTPUTS[name])
    for name in ("mistakes", "rejected"):
        assert_matches(fetch_json(f"/{name}?limit=5")[name], OUTPUTS[name][::-1][:5])
    for event_id, expected in OUTPUTS["events"].items():
        assert_matches(fetch_json(f"/events/{event_id}"), expected)
    assert_matches(fetch_json(""), OUTPUTS["spec"])
    assert {"name", "owner", "error", "backlog", "latency", "metrics", "heard_at"} <= set(
        fetch_json("/status")
    )
