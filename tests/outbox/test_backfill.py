"""The archive of an upgraded stream starts with the events that Redis still has."""

import pytest

from stream_learner.engine.driver import StreamDriver
from stream_learner.redis_store.reader import StreamReader
from stream_learner.state.timers import NEVER
from tests.compatibility.recordings import load_recording
from tests.compatibility.streams import SIGNING_KEY, restore_stream
from tests.support.archives import open_stream_archive, read_archived_events
from tests.support.services import run_worker
from tests.support.waiting import wait_until_archived

DUMPS = {
    **{(1, name): stream["keys"] for name, stream in load_recording("format_1/streams-1.msgpack.gz").items()},
    **{
        (2, name): stream["dump"]
        for name, stream in load_recording("format_2/streams.msgpack.gz")["streams"].items()
    },
}
COMPARED_FIELDS = ("prediction", "score", "learners", "decision", "label", "status", "predicted_at")


@pytest.mark.parametrize("key", [(1, "negative"), (2, "chargebacks"), (2, "negative")], ids=str)
def test_upgraded_stream_is_backfilled(key, client, redis_client, redis_url, archive_url, monkeypatch):
    """With no backlog and no ticks, the stored events stay as they were recorded."""
    monkeypatch.setattr(StreamDriver, "get_next_tick_time", lambda _: NEVER)
    name = key[1]
    restore_stream(redis_client, name, DUMPS[key] | {"streams": {}})
    stored_ids = [event_id.decode() for event_id in redis_client.hkeys(f"sl:{{{name}}}:events")]
    settings = {"archive_url": archive_url, "signing_key": SIGNING_KEY}
    with run_worker(redis_url, **settings):
        wait_until_archived(client, name)
    live_events = [StreamReader.event(client, name, event_id) for event_id in stored_ids]
    expected = {event["id"]: event for event in live_events if event["status"] != "early_label"}
    events = read_archived_events(archive_url, client, name)
    assert sorted(event["id"] for event in events) == sorted(expected) != []
    for event in events:
        live_event = expected[event["id"]]
        assert [event[field] for field in COMPARED_FIELDS] == [live_event[field] for field in COMPARED_FIELDS]
        assert live_event["x"] in (None, event["x"])
    with open_stream_archive(archive_url, client, name) as stream:
        assert not stream.get_summary()["is_complete"]
