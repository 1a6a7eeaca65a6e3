"""Lists on Redis, with and without a worker."""

import contextlib

import pytest

from stream_learner import Engine
from stream_learner.errors import Conflict, NotFound, SpecError
from stream_learner.messages.commands import ListDeletion
from stream_learner.redis_store import list_store
from stream_learner.redis_store.commands import send_command
from stream_learner.redis_store.replies import ReplyListener
from tests.engine.test_lists import make_list_spec
from tests.support.services import run_worker
from tests.support.waiting import wait_until_drained


@pytest.fixture
def listener(connection):
    with contextlib.closing(ReplyListener(connection)) as listener:
        yield listener


def test_change_applies_between_the_events_around_it(
    client, connection, listener, redis_url, compiled_kernels
):
    def change_list(**arguments):
        return list_store.change_list(connection, listener, "s", "stolen", timeout=0, **arguments)

    spec = make_list_spec("card in lists.stolen", lists=[])
    with pytest.raises(SpecError, match="no list named 'stolen'"):
        client.apply("s", spec)
    with pytest.raises(NotFound):
        change_list()
    client.apply("s", make_list_spec(lists=[]))
    assert change_list() == {"list": "stolen", "applied": False}
    client.apply("s", spec)
    for number, arguments in enumerate([{"add": [7]}, {"remove": ["7"]}, {"add": [8]}]):
        client.send("s", {"id": number, "x": {"card": 7}})
        change_list(**arguments)
    with run_worker(redis_url):
        wait_until_drained(client, "s")
    assert [item["decision"] for item in client.follow("s", wait=False)] == ["allow", "block", "allow"]
    assert [client.metrics("s")[key] for key in ("rejected", "trimmed")] == [0, 0]


def test_list_is_changed_read_saved_and_deleted(client, connection, listener, worker, tmp_path):
    client.apply("s", make_list_spec("card in lists.cards"))
    values = [f"c{number}" for number in range(6000)]
    result = list_store.change_list(connection, listener, "s", "cards", add=values, ttl="1d", timeout=60)
    assert result == {"list": "cards", "added": 6000, "removed": 0, "size": 6000, "applied": True}
    assert client.predict("s", {"card": "c5999"}, timeout=60)["decision"] == "block"
    page = list_store.read_list(connection, "s", "cards", search="C599", limit=10)
    last_page = list_store.read_list(connection, "s", "cards", search="C599", before=page["next"])
    assert ([item["value"] for item in last_page["values"]], last_page["next"]) == (["c599"], None)
    assert list_store.find_lists(connection, "s", "c1") == ["cards"]
    assert len(client.specs("s")) == 1
    client.snapshot("s", tmp_path / "model")
    assert Engine.load(tmp_path / "model").get_lists() == list_store.read_lists(connection, "s")
    with pytest.raises(Conflict, match="while rule 'r0' names it"):
        send_command(connection, listener, "s", ListDeletion("cards"), 60)
    client.apply("s", make_list_spec(lists=[]))
    list_store.delete_list(connection, listener, "s", "cards", 60)
    assert list_store.read_lists(connection, "s") == {"lists": []}
