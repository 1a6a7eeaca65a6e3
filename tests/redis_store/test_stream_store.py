"""The owner's reads and commits. A commit that fails any one check writes nothing."""

import json

import pytest

from stream_learner import Client
from stream_learner.engine.driver import StreamDriver
from stream_learner.errors import StoreError
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.redis_store.leases import WorkerRegistry
from stream_learner.redis_store.retention import Retention
from stream_learner.redis_store.stream_store import MAX_READ_BYTES, LeaseLostError, RedisStreamStore
from stream_learner.state.change_set import ChangeSet
from tests.support.engine import EngineHarness
from tests.support.redis_servers import RedisServer
from tests.support.services import run_worker
from tests.support.specs import make_spec
from tests.support.traffic import generate_delayed_labels
from tests.support.waiting import wait_until_drained

KEYS = StreamKeys("s")
FENCE_CHANGES = {
    "token": lambda redis: redis.hset(KEYS.lease, "token", "another"),
    "fencing_counter": lambda redis: redis.hincrby(KEYS.lease, "turn", 1),
    "cursor": lambda redis: redis.hset(KEYS.state, "cursor", "1-1"),
}


def dump_stream(redis):
    readers = {b"hash": redis.hgetall, b"stream": redis.xrange, b"string": redis.get}
    return {key: readers[redis.type(key)](key) for key in redis.keys("sl:{s}:*")}


@pytest.fixture
def store(connection, client):
    client.put_spec("s", make_spec())
    (lease,) = WorkerRegistry(connection, "worker", 60_000).claim_leases(["s"])
    return RedisStreamStore(lease, Retention(60_000, 100, 100, 10**6))


@pytest.fixture
def change_set(store, client, compiled_kernels):
    """The uncommitted result of one batch."""
    client.send("s", generate_delayed_labels(0, 20))
    (change_set,) = StreamDriver("s", store).process_entries(store.read_entries(10))
    return change_set


def test_commit_succeeds_with_valid_lease(store, change_set, client):
    store.commit(change_set)
    assert (client.metrics("s")["labelled"], client.metrics("s")["backlog"]) == (20, 0)


def test_stored_field_names(store, change_set, redis_client):
    store.commit(change_set)
    assert set(redis_client.hkeys(KEYS.lease)) == {b"token", b"turn", b"owner", b"until", b"crashes"}
    expected = b"format spec given given_format given_kinds versions cursor latency experts".split()
    assert set(expected) <= set(redis_client.hkeys(KEYS.state))


@pytest.mark.parametrize("changed_field", FENCE_CHANGES)
def test_stale_owner_writes_nothing(changed_field, store, change_set, redis_client):
    FENCE_CHANGES[changed_field](redis_client)
    expected = dump_stream(redis_client)
    with pytest.raises(LeaseLostError):
        store.commit(change_set)
    assert dump_stream(redis_client) == expected


def test_stale_owner_writes_no_staged_snapshot_part(store, redis_client):
    FENCE_CHANGES["fencing_counter"](redis_client)
    with pytest.raises(LeaseLostError):
        store.commit(ChangeSet(staged_writes={"snapshot:0:1": b"old"}))
    assert not redis_client.hexists(KEYS.state, "snapshot:0:1")


@pytest.mark.parametrize("key", [KEYS.input, KEYS.predictions, "sl:{s}:records", "sl:{s}:deadlines"])
def test_key_of_wrong_type_stops_commit_before_first_write(key, store, change_set, redis_client):
    redis_client.set(key, "text")
    expected = dump_stream(redis_client)
    with pytest.raises(StoreError, match="wrong type: delete it"):
        store.commit(change_set)
    assert dump_stream(redis_client) == expected


@pytest.mark.parametrize("redis_url", ["redis"], indirect=True)
def test_read_of_many_entries_is_limited_in_bytes(store, redis_client):
    for _ in range(80):
        redis_client.xadd(KEYS.input, {"data": b" " * 1_000_000})
    assert 1 < len(store.read_entries(4000)) <= MAX_READ_BYTES // 1_000_000 + 2


def test_entry_id_cannot_move_watermark_past_redis_time(client, redis_client, worker):
    client.put_spec("s", make_spec(unlabelled="negative", label_window="1h"))
    client.send("s", {"id": 1, "x": {}})
    seconds, _ = redis_client.time()
    redis_client.xadd(KEYS.input, {"data": json.dumps({"id": 2, "x": {}})}, f"{seconds * 10**6}-0")
    client.send("s", {"id": 3, "x": {}})
    metrics = wait_until_drained(client, "s")
    assert (metrics["pending"], metrics["labelled"]) == (3, 0)
    assert metrics["clock"] / 1000 <= redis_client.time()[0] + 1


def test_snapshot_larger_than_request_limit_is_stored_in_parts(tmp_path, compiled_kernels):
    features = {name: {"cuts": list(range(200))} for name in "ab"}
    document = make_spec([{"name": "large", "kind": "fixed_share", "conjunctions": 2}], features=features)
    messages = generate_delayed_labels(0, 20)
    with (
        RedisServer(tmp_path, "--proto-max-bulk-len", "1mb") as server,
        Client(server.url, timeout=60) as client,
    ):
        client.put_spec("s", document)
        for batch in (messages[:20], messages[20:]):
            with run_worker(server.url):
                client.send("s", batch)
                metrics = wait_until_drained(client, "s")
        assert int(server.admin.hget(KEYS.state, "snapshot_parts")) > 1
    assert metrics["learners"] == EngineHarness(document).send(*messages).metrics["learners"]
