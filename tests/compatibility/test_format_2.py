"""Estimators and streams that release 2d76cef stored continue as they did under that release."""

import io
import pickle

import polars as pl
import pytest

from tests.compatibility.estimators import collect_outputs
from tests.compatibility.recordings import assert_matches, load_recording
from tests.compatibility.streams import (
    assert_final_outputs_match,
    assert_outputs_match,
    expect_duplicates,
    restore_stream,
    start_worker,
)
from tests.compatibility.support import fakeredis_only

ESTIMATORS = load_recording("format_2/estimators.msgpack.gz")
STREAMS = load_recording("format_2/streams.msgpack.gz")["streams"]
OUTPUTS = load_recording("format_2/outputs.msgpack.gz")


@pytest.mark.parametrize("name", ESTIMATORS["pickles"])
def test_pickle_gives_recorded_outputs(name):
    instance = pickle.loads(ESTIMATORS["pickles"][name])
    saved_again = pickle.loads(pickle.dumps(instance))
    for loaded in (instance, saved_again):
        assert_matches(collect_outputs(loaded, ESTIMATORS["examples"]), OUTPUTS["estimators"][name])


@pytest.mark.parametrize("name", OUTPUTS["clones"])
def test_clone_of_pickle_gives_recorded_outputs(name):
    clone = pickle.loads(ESTIMATORS["pickles"][name]).clone()
    assert_matches(collect_outputs(clone, ESTIMATORS["examples"]), OUTPUTS["clones"][name])


@pytest.mark.parametrize("name", STREAMS)
def test_client_reads_stream_before_any_worker_opens_it(name, redis_connection, client):
    restore_stream(redis_connection, name, STREAMS[name]["dump"])
    assert_outputs_match(client, name, OUTPUTS["streams"][name]["before"])


@pytest.mark.parametrize("name", STREAMS)
def test_backlog_gives_recorded_outputs(name, redis_url, redis_connection, client):
    restore_stream(redis_connection, name, STREAMS[name]["dump"])
    with start_worker(redis_url):
        assert_final_outputs_match(client, name, OUTPUTS["streams"][name]["after"])


@pytest.mark.parametrize("name", ["chargebacks", "arrival_time"])
@fakeredis_only
def test_retries_of_stored_events_are_duplicates(name, redis_url, redis_connection, client):
    stream = STREAMS[name]
    frame = pl.read_parquet(io.BytesIO(stream["retry_frames"]["flat"]))
    frame_messages = [{"id": row.pop("id"), "t": row.pop("t", None), "x": row} for row in frame.to_dicts()]
    restore_stream(redis_connection, name, stream["dump"])
    with start_worker(redis_url):
        for batch in (stream["retries"], frame, frame_messages):
            with expect_duplicates(client, name, len(batch)):
                client.send(name, batch)


@fakeredis_only
def test_retry_of_frame_with_list_struct_and_datetime_is_duplicate(redis_url, redis_connection, client):
    """Format 2 fingerprints a frame's row without its list columns, and a datetime as polars formats it."""
    stream = STREAMS["arrival_time"]
    frame = pl.read_parquet(io.BytesIO(stream["retry_frames"]["nested"]))
    restore_stream(redis_connection, "arrival_time", stream["dump"])
    with start_worker(redis_url), expect_duplicates(client, "arrival_time", len(frame)):
        client.send("arrival_time", frame)
