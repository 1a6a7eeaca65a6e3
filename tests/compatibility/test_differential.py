"""Simulated traffic gives the outputs of release 2d76cef, for any batch size and input encoding."""

import json

import polars as pl
import pytest

from tests.compatibility.recordings import assert_matches, load_recording
from tests.compatibility.replays import replay_file, replay_frame
from tests.compatibility.streams import append_lines, assert_scenario_matches, start_worker
from tests.compatibility.support import fakeredis_only, wait_until_drained

RECORDING = load_recording("differential/stable.msgpack.gz")


@pytest.mark.parametrize(
    ("redis_url", "batch_size"), [("redis", 1), ("fakeredis", 1000)], indirect=["redis_url"]
)
@pytest.mark.parametrize("name", RECORDING["service"])
def test_backlog_gives_recorded_outputs(name, batch_size, redis_url, redis_connection, client):
    scenario = RECORDING["service"][name]
    for phase in scenario["phases"]:
        client.put_spec("s", phase["spec"])
        append_lines(redis_connection, "s", phase["lines"], batch_size)
    with start_worker(redis_url):
        assert_scenario_matches(client, "s", scenario)


@pytest.mark.parametrize("name", RECORDING["service"])
@fakeredis_only
def test_live_traffic_with_worker_restarts_gives_recorded_outputs(name, redis_url, redis_connection, client):
    scenario, restart_interval = RECORDING["service"][name], 450
    for phase in scenario["phases"]:
        client.put_spec("s", phase["spec"])
        for start in range(0, len(phase["lines"]), restart_interval):
            with start_worker(redis_url):
                append_lines(redis_connection, "s", phase["lines"][start : start + restart_interval], 7)
                wait_until_drained(client, "s")
    with start_worker(redis_url):
        assert_scenario_matches(client, "s", scenario)


@pytest.mark.parametrize(("encoding", "batch_size"), [("frame", 33), ("frame", 400), ("dicts", 150)])
@fakeredis_only
def test_client_send_gives_recorded_outputs(encoding, batch_size, redis_url, redis_connection, client):
    scenario = RECORDING["frames"]
    (phase,) = scenario["phases"]
    rows = (
        pl.DataFrame(RECORDING["columns"]) if encoding == "frame" else list(map(json.loads, phase["lines"]))
    )
    client.put_spec("s", phase["spec"])
    with start_worker(redis_url):
        for start in range(0, len(rows), batch_size):
            client.send("s", rows[start : start + batch_size])
        assert_scenario_matches(client, "s", scenario)


@pytest.mark.parametrize("name", RECORDING["replay"])
def test_replay_function_gives_recorded_outputs(name):
    scenario = RECORDING["replay"][name]
    assert_matches(replay_frame(RECORDING["columns"], scenario), scenario["python_outputs"])


@pytest.mark.parametrize("name", RECORDING["replay"])
def test_replay_command_gives_recorded_outputs(name, tmp_path):
    scenario = RECORDING["replay"][name]
    assert_matches(replay_file(RECORDING["columns"], scenario, tmp_path), scenario["command_outputs"])
