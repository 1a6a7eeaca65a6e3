"""Each reply reaches its own request, after a fork, an interrupt, a timeout or a reconnection."""

import contextlib
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import Redis
from redis.connection import AbstractConnection

from stream_learner import Client
from stream_learner.errors import PredictionTimeout, Unavailable
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.dedicated_connection import DedicatedConnection
from stream_learner.redis_store.subscription import Subscription
from tests.support.redis_servers import run_cluster
from tests.support.services import run_worker
from tests.support.specs import make_spec
from tests.support.waiting import wait_until

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
BLOCKING_COMMAND = "BLPOP", "sl:empty", 0  # its reply is outstanding until the connection closes


@pytest.fixture(params=["standalone", "cluster"])
def url(request, tmp_path):
    if request.param == "standalone":
        yield request.getfixturevalue("redis_server").url
    else:
        with run_cluster(tmp_path) as nodes:
            yield nodes[0].url


@contextlib.contextmanager
def run_in_children(function, child_count=1):
    """Fork on entry. On exit, assert that `function(child_index)` returned in each child."""
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=function, args=[index]) for index in range(child_count)]
    for child in children:
        child.start()
    try:
        yield
    finally:
        for child in children:
            child.join(90)
            child.kill()
    assert [child.exitcode for child in children] == [0] * child_count


@contextlib.contextmanager
def hold_in_thread(*locks):
    acquired, finished = threading.Event(), threading.Event()

    def hold_locks():
        with contextlib.ExitStack() as stack:
            for lock in locks:
                stack.enter_context(lock)
            acquired.set()
            finished.wait()

    with ThreadPoolExecutor(1) as executor:
        executor.submit(hold_locks)
        acquired.wait()
        try:
            yield
        finally:
            finished.set()


def assert_own_predictions(client, prefix):
    for event_id in (f"{prefix}-{index}" for index in range(10)):
        assert client.predict("s", {}, id=event_id, timeout=60)["id"] == event_id


def test_parent_and_children_get_their_own_predictions(url, compiled_kernels):
    def predict_and_close(child_index):
        assert_own_predictions(client, child_index)
        client.close()

    with Client(url, retry_timeout=0) as client, ThreadPoolExecutor(1) as executor:
        client.put_spec("s", make_spec())
        pending_prediction = executor.submit(client.predict, "s", {}, "pending", 60)
        wait_until(lambda: client.metrics("s")["backlog"])
        with run_in_children(predict_and_close, 3), run_worker(url):
            assert pending_prediction.result(60)["id"] == "pending"
            assert_own_predictions(client, "parent")
            wait_until(lambda: client.metrics("s")["events"] == 41)
        with run_worker(url):
            assert_own_predictions(client, "after")


def test_fork_while_another_thread_holds_the_locks(url, compiled_kernels):
    with Client(url) as client:
        client.put_spec("s", make_spec())
        with client._connection.use_client() as redis_client:
            owner = getattr(redis_client, "nodes_manager", None) or redis_client.connection_pool
        with (
            hold_in_thread(owner._lock, client._request_context.listener._start_lock),
            run_in_children(lambda _: assert_own_predictions(client, "child")),
            run_worker(url),
            Client(url) as observer,
        ):
            wait_until(lambda: observer.metrics("s")["events"] == 10)


def test_child_neither_reads_nor_closes_inherited_connections(redis_server):
    connection = RedisConnection(redis_server.url, 30)
    pending_connection, idle_connection = (
        DedicatedConnection(connection, "sl:key"),
        DedicatedConnection(connection, "sl:key"),
    )
    parent_connection_id = idle_connection.execute_command("CLIENT", "ID")
    redis_server.admin.script_load(script := "return ARGV[1]")
    pending_connection.start_script(script, [], ["parent"])

    def use_inherited_connections(_):
        assert idle_connection.execute_command("CLIENT", "ID") != parent_connection_id
        assert not subscription.is_active
        for read_reply in (pending_connection.read_reply, lambda: subscription.receive_message(0)):
            with pytest.raises(Unavailable, match="belongs to process"):
                read_reply()
        subscription.close()
        connection.close()

    with contextlib.closing(Subscription(connection, "sl:channel")) as subscription:
        redis_server.admin.publish("sl:channel", "parent")
        with run_in_children(use_inherited_connections):
            pass
        assert (pending_connection.read_reply(), subscription.receive_message(30)) == (b"parent", b"parent")
    assert idle_connection.execute_command("CLIENT", "ID") == parent_connection_id


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, RuntimeError])
@pytest.mark.parametrize("dedicated", [False, True])
def test_exception_between_send_and_read_discards_the_reply(url, dedicated, error_type, monkeypatch):
    def send_then_raise(self, *args, send=AbstractConnection.send_packed_command, **kwargs):
        send(self, *args, **kwargs)
        raise error_type

    with (connection := RedisConnection(url, 30)).use_client() as redis_client:
        execute_command = (
            DedicatedConnection(connection, "sl:empty").execute_command
            if dedicated
            else redis_client.execute_command
        )
        assert execute_command("LLEN", "sl:empty") == 0
        with monkeypatch.context() as patch, pytest.raises(error_type):
            patch.setattr(AbstractConnection, "send_packed_command", send_then_raise)
            execute_command(*BLOCKING_COMMAND)
        assert execute_command("LLEN", "sl:empty") == 0


def test_socket_timeout_discards_the_reply(redis_server):
    dedicated = DedicatedConnection(RedisConnection(redis_server.url, 1), "sl:empty")
    with pytest.raises(Unavailable):
        dedicated.execute_command(*BLOCKING_COMMAND)
    redis_server.admin.rpush("sl:empty", "late")
    assert dedicated.execute_command("ECHO", "next") == b"next"


def test_late_prediction_and_reconnection_do_not_affect_later_requests(redis_server, compiled_kernels):
    with Client(redis_server.url) as client, Redis.from_url(redis_server.url) as admin:
        client.put_spec("s", make_spec())
        with pytest.raises(PredictionTimeout):
            client.predict("s", {}, id="late", timeout=0)
        with run_worker(redis_server.url):
            assert_own_predictions(client, "before")
        for connection_type in ("normal", "pubsub"):
            admin.client_kill_filter(_type=connection_type)
        wait_until(lambda: not client._request_context.listener.is_listening)
        with run_worker(redis_server.url):
            assert_own_predictions(client, "after")
