"""A dedicated connection runs each command once, and never delivers a reply to the wrong caller."""

import pytest

from stream_learner.errors import Unavailable
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.dedicated_connection import DedicatedConnection
from tests.support.redis_servers import RedisServer, run_cluster

KEY = "sl:counter"
INCREMENT_SCRIPT = "return redis.call('INCRBY', KEYS[1], ARGV[1])"


def increment_counter(dedicated, amount=1):
    dedicated.start_script(INCREMENT_SCRIPT, [KEY], [amount])
    return dedicated.read_reply()


def test_script_runs_once_whether_or_not_cached(connection, redis_client):
    dedicated = DedicatedConnection(connection, KEY)
    redis_client.script_flush()
    assert [increment_counter(dedicated), increment_counter(dedicated, 10)] == [1, 11]
    assert dedicated.execute_command("GET", KEY) == b"11"


def test_unread_reply_is_discarded_on_release(redis_server):
    dedicated = DedicatedConnection(connection := RedisConnection(redis_server.url, 60), KEY)
    increment_counter(dedicated)
    redis_server.admin.client_pause(200)
    dedicated.start_script(INCREMENT_SCRIPT, [KEY], [1])
    dedicated.release()
    with connection.use_client() as redis_client:
        assert redis_client.echo("next") == b"next"


def test_stopped_server_raises_unavailable(tmp_path):
    with RedisServer(tmp_path) as server:
        dedicated = DedicatedConnection(RedisConnection(server.url, 60), KEY)
        increment_counter(dedicated)
    with pytest.raises(Unavailable):
        increment_counter(dedicated)


@pytest.mark.parametrize("first_command", ["script", "read"])
def test_connection_follows_key_to_another_shard(first_command, tmp_path):
    with run_cluster(tmp_path) as nodes:
        dedicated = DedicatedConnection(connection := RedisConnection(nodes[0].url, 60), KEY)
        assert dedicated.execute_command("GET", KEY) is None
        old_address = connection.get_shard_address(KEY)
        new_owner = next(node.admin for node in nodes if f"127.0.0.1:{node.port}" != old_address)
        slot = new_owner.execute_command("CLUSTER", "KEYSLOT", KEY)
        node_id = new_owner.execute_command("CLUSTER", "MYID")
        for admin in (new_owner, *(node.admin for node in nodes)):
            admin.execute_command("CLUSTER", "SETSLOT", slot, "NODE", node_id)
        new_owner.set(KEY, 5)
        if first_command == "read":
            assert dedicated.execute_command("GET", KEY) == b"5"
        assert [increment_counter(dedicated), increment_counter(dedicated), new_owner.get(KEY)] == [
            6,
            7,
            b"7",
        ]
