from stream_learner import Client
from stream_learner.redis_store.leases import GET_OWNER_LUA, WorkerRegistry
from tests.support.redis_servers import RedisServer
from tests.support.services import run_worker
from tests.support.specs import make_spec
from tests.support.traffic import generate_delayed_labels
from tests.support.waiting import wait_until, wait_until_drained


def test_lease_expires_and_then_fences_its_owner(connection, client):
    def get_owner():
        return connection.run_script(GET_OWNER_LUA + "return get_owner(KEYS[1])", ["sl:{s}:lease"])

    client.put_spec("s", make_spec())
    first, second = WorkerRegistry(connection, "first", 50), WorkerRegistry(connection, "second", 60_000)
    (first_lease,) = first.claim_leases(["s"])
    wait_until(lambda: get_owner() == [None, None])
    (second_lease,) = second.claim_leases(["s"])
    assert get_owner() == [b"second", None]
    assert first.claim_leases(["s"]) == []
    assert first.renew_leases([first_lease]) == set()
    assert first_lease.increment_fencing_counter() is None
    first.release_leases([first_lease])
    assert second.renew_leases([second_lease]) == {"s"}


def test_status_has_no_owner_after_lease_expires(connection, client):
    client.put_spec("s", make_spec())
    assert WorkerRegistry(connection, "crashed", 1).claim_leases(["s"])
    wait_until(lambda: client.status("s")["owner"] is None)


def test_worker_keeps_lease_and_drains_backlog_at_maxmemory(tmp_path, compiled_kernels):
    with (
        RedisServer(tmp_path, "--maxmemory-policy", "volatile-lru") as server,
        Client(server.url, timeout=60) as client,
    ):
        client.put_spec("s", make_spec())
        client.send("s", generate_delayed_labels(0, 200))
        server.admin.set("cached", "", ex=3600)
        server.admin.config_set("maxmemory", 1)
        with run_worker(server.url):
            assert wait_until_drained(client, "s")["labelled"] == 200
        assert (server.admin.exists("cached"), server.admin.info()["evicted_keys"]) == (0, 1)
