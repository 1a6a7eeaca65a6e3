"""Failovers behind one address, and cluster shards that fail."""

import itertools
import signal

import httpx2
import pytest
from redis.crc import key_slot

from stream_learner import Client
from stream_learner.errors import Unavailable
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import STREAMS_KEY, WAKEUP_CHANNEL, WORKERS_KEY, StreamKeys
from tests.support.engine import EngineHarness
from tests.support.redis_servers import SHARD_COUNT, FailoverProxy, RedisServer, get_slot_shard, run_cluster
from tests.support.services import run_api, run_worker
from tests.support.specs import make_spec
from tests.support.traffic import generate_delayed_labels
from tests.support.waiting import wait_until, wait_until_drained


def get_key_shard(key):
    return get_slot_shard(key_slot(key.encode()))


def find_stream_name(shard):
    return next(name for index in itertools.count() if get_key_shard(name := f"s{index}") == shard)


def test_failover_behind_one_address_changes_no_result(tmp_path, compiled_kernels):
    messages = generate_delayed_labels(0, 150)
    with FailoverProxy(tmp_path) as proxy, run_worker(proxy.url), Client(proxy.url, timeout=60) as client:
        client.put_spec("s", make_spec())
        client.put_spec("live", make_spec())
        for start in range(0, len(messages), 100):
            client.send("s", messages[start : start + 100])
            assert client.predict("live", {}, id=start, timeout=90)["id"] == str(start)
            proxy.fail_over()
        client.send("s", {"id": "last", "x": {}})
        expected = EngineHarness(make_spec()).send(*messages).metrics["learners"]
        assert wait_until_drained(client, "s")["learners"] == expected


def test_api_is_ready_only_while_redis_is_writable(tmp_path):
    with (
        RedisServer(tmp_path / "a") as server,
        RedisServer(tmp_path / "b") as primary,
        run_api(server.url) as url,
    ):
        assert httpx2.get(f"{url}/readyz", timeout=60).status_code == 200
        server.admin.replicaof("127.0.0.1", primary.port)
        assert [httpx2.get(f"{url}/readyz", timeout=60).status_code for _ in range(2)] == [503, 503]
        server.admin.replicaof("NO", "ONE")
        assert httpx2.get(f"{url}/readyz", timeout=60).status_code == 200


def test_old_primary_gets_no_read_after_new_primary_is_reached(tmp_path):
    with FailoverProxy(tmp_path) as proxy, RedisConnection(proxy.url, 60).use_client() as redis_client:
        pool = redis_client.connection_pool
        old_connection = pool.get_connection()
        proxy.fail_over()
        new_connection = pool.get_connection()
        pool.release(old_connection)
        assert redis_client.info()["tcp_port"] == proxy.primary.port
        pool.release(new_connection)


@pytest.mark.parametrize(
    "failed_shard", sorted(set(map(get_key_shard, [STREAMS_KEY, WORKERS_KEY, WAKEUP_CHANNEL])))
)
def test_stream_survives_failure_of_another_shard(tmp_path, compiled_kernels, failed_shard):
    def get_lease_expiry():
        return int(nodes[healthy_shard].admin.hget(StreamKeys(healthy_stream).lease, "until"))

    healthy_shard = (failed_shard + 1) % SHARD_COUNT
    failed_stream, healthy_stream = find_stream_name(failed_shard), find_stream_name(healthy_shard)
    with run_cluster(tmp_path) as nodes, Client(url := nodes[healthy_shard].url, timeout=60) as client:
        for name in (failed_stream, healthy_stream):
            client.put_spec(name, make_spec())
        with run_worker(url, lease_seconds=5) as worker:
            client.predict(healthy_stream, {}, id="before", timeout=90)
            nodes[failed_shard].kill()
            old_expiry = get_lease_expiry()
            wait_until(lambda: get_lease_expiry() > old_expiry + 3500)
            with Client(url, retry_timeout=0, timeout=60) as new_client:
                new_client.ping()
                for event_id, caller in enumerate((client, new_client)):
                    assert caller.predict(healthy_stream, {}, id=event_id, timeout=90)["id"] == str(event_id)
                wait_until(lambda: new_client.status(healthy_stream)["owner"] == worker.name)
                with pytest.raises(Unavailable):
                    new_client.status(failed_stream)


def test_suspended_first_shard_blocks_no_other_shard(tmp_path):
    key = StreamKeys(find_stream_name(2)).input
    with (
        run_cluster(tmp_path) as nodes,
        (connection := RedisConnection(nodes[2].url, 5)).use_client() as cluster,
    ):
        entry_id = cluster.xadd(key, {"data": ""})
        nodes[0].process.send_signal(signal.SIGSTOP)
        assert cluster.xread({key: 0}, 1, 10)[0][1][0][0] == entry_id
        assert cluster.time()
        connection.ping()
