"""Estimators and streams that release 7586bbe stored continue as they did under release 2d76cef."""

import pickle

import polars as pl
import pytest

from stream_learner import errors
from tests.compatibility.estimators import collect_outputs
from tests.compatibility.recordings import DIRECTORY, assert_matches, load_recording
from tests.compatibility.streams import (
    assert_final_outputs_match,
    assert_outputs_match,
    get_key,
    replace_backlog,
    restore_stream,
    start_worker,
)

STREAMS = load_recording("format_1/streams-1.msgpack.gz")
OUTPUTS = load_recording("format_1/outputs.msgpack.gz")
WALL_CLOCK_FIELDS = {"clock", "time", "learnt_at", "predicted_at", "labelled_at", "lateness"}


def test_pickles_give_recorded_outputs():
    models = pickle.loads((DIRECTORY / "format_1/estimators-1.pickle").read_bytes())
    assert_matches([collect_outputs(model, OUTPUTS["examples"]) for model in models], OUTPUTS["estimators"])


@pytest.mark.parametrize("name", STREAMS)
def test_stream_gives_recorded_outputs_before_and_after_migration(name, redis_url, redis_connection, client):
    recorded = OUTPUTS["streams"][name]
    restore_stream(redis_connection, name, replace_backlog(STREAMS[name]["keys"], name, recorded["backlog"]))
    assert_outputs_match(client, name, recorded["before"])
    with start_worker(redis_url):
        assert_final_outputs_match(client, name, recorded["after"])
    assert int(redis_connection.hget(get_key(name, "state"), "format")) > 1


def test_arrival_time_stream_gives_recorded_outputs(redis_url, redis_connection, client):
    recorded, dump = OUTPUTS["arrival_time_stream"], load_recording("format_1/stream-1.msgpack")
    restore_stream(redis_connection, "s", replace_backlog(dump, "s", []))
    assert_outputs_match(client, "s", recorded["before"], {"backlog"})
    # The entry id follows the stored cursor, whatever the wall clock says.
    cursor_ms = int(redis_connection.hget(get_key("s", "state"), "cursor").split(b"-")[0])
    ((_, fields),) = recorded["backlog"]
    redis_connection.xadd(get_key("s", "in"), fields, f"{cursor_ms + 1}-0")
    with start_worker(redis_url):
        assert_final_outputs_match(client, "s", recorded["after"], WALL_CLOCK_FIELDS)


def test_frame_is_rejected_until_stream_is_migrated(redis_connection, client):
    restore_stream(redis_connection, "dropping", STREAMS["dropping"]["keys"])
    with pytest.raises(errors.StateError):
        client.send("dropping", pl.DataFrame({"id": ["new"], "a": [1.0]}))


def test_spec_without_mature_keeps_format_1_default(redis_connection, client):
    spec = STREAMS["dropping"]["spec"]
    restore_stream(redis_connection, "dropping", replace_backlog(STREAMS["dropping"]["keys"], "dropping", []))
    assert "mature" not in spec
    client.put_spec("dropping", spec)
    assert client.spec("dropping")["mature"] is False
    assert redis_connection.xlen(get_key("dropping", "in")) == 0
