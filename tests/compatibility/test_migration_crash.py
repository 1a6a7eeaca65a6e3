"""A migration is atomic. These tests inject a fault, so they depend on the worker's internals."""

import pytest

from stream_learner.errors import Unavailable
from stream_learner.redis_store.leases import Lease
from stream_learner.redis_store.stream_store import RedisStreamStore
from tests.compatibility.recordings import load_recording
from tests.compatibility.streams import (
    assert_final_outputs_match,
    get_key,
    read_outputs,
    replace_backlog,
    restore_stream,
    start_worker,
)
from tests.compatibility.support import wait_until

STREAMS = load_recording("format_1/streams-1.msgpack.gz")
OUTPUTS = load_recording("format_1/outputs.msgpack.gz")["streams"]


@pytest.mark.parametrize("name", STREAMS)
def test_migration_survives_connection_failures(name, redis_url, redis_connection, client, monkeypatch):
    flush, flush_calls = RedisStreamStore.flush, []

    def fail_before_and_after_first_commit(store):
        flush_calls.append(store)
        if len(flush_calls) > 1:
            flush(store)
        if len(flush_calls) <= 2:
            raise Unavailable("simulated connection failure")

    monkeypatch.setattr(RedisStreamStore, "flush", fail_before_and_after_first_commit)
    dump = replace_backlog(STREAMS[name]["keys"], name, OUTPUTS[name]["backlog"])
    restore_stream(redis_connection, name, dump)
    with start_worker(redis_url):
        assert_final_outputs_match(client, name, OUTPUTS[name]["after"])
    assert len(flush_calls) > 2


def test_migration_alone_changes_no_output(redis_url, redis_connection, client, monkeypatch):
    monkeypatch.setattr(Lease, "append_tick", lambda self: None)  # a tick would expire every label window
    name = "dropping"
    restore_stream(redis_connection, name, replace_backlog(STREAMS[name]["keys"], name, []))
    event_ids = [key.decode() for key in redis_connection.hkeys(get_key(name, "events"))]

    def read_comparable_outputs():
        outputs = read_outputs(client, name, event_ids)
        computed_by_migration = ["flagged", "decisions", "clock", "rewind_limit"]
        outputs["metrics"] |= dict.fromkeys(computed_by_migration)
        return {key: outputs[key] for key in ("metrics", "history", "events")}

    before = read_comparable_outputs()
    assert {"pending", "labelled", "expired"} <= {event["status"] for event in before["events"].values()}
    with start_worker(redis_url):
        wait_until(lambda: redis_connection.hget(get_key(name, "state"), "format") != b"1")
    assert read_comparable_outputs() == before
