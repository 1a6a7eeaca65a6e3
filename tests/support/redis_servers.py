"""Real Redis servers on loopback: one server, a cluster, or a primary and a replica behind one address."""

import contextlib
import socket
import subprocess
import threading

import redis

from tests.support.programs import require_program
from tests.support.waiting import wait_until

SLOT_COUNT, SHARD_COUNT = 16384, 3


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class RedisServer:
    """A server that a test can kill and start again. `admin` is a redis-py client of it."""

    def __init__(self, directory, *options, port=None, config_file=None):
        self.port, self.directory, self.options = port or find_free_port(), directory, options
        self.config_arguments = [config_file] if config_file else []
        self.url = f"redis://127.0.0.1:{self.port}"
        self.admin = redis.Redis.from_url(self.url, protocol=2, socket_timeout=30)
        directory.mkdir(parents=True, exist_ok=True)

    def start(self):
        command = [require_program("redis-server"), *self.config_arguments]
        command += ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self.options]
        self.process = subprocess.Popen(command, cwd=self.directory, stdout=subprocess.DEVNULL)
        try:
            wait_until(self._is_responding)
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self, *_):
        self.process.kill()
        self.process.wait()

    __enter__, __exit__ = start, kill

    def _is_responding(self):
        assert self.process.poll() is None, "redis-server did not start"
        try:
            return self.admin.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False


def get_slot_shard(slot):
    return slot * SHARD_COUNT // SLOT_COUNT


@contextlib.contextmanager
def run_cluster(directory, *options, node_count=SHARD_COUNT):
    """Yield the nodes of a cluster. The first SHARD_COUNT are its primaries, and the others have no slots."""
    options += ("--cluster-enabled", "yes", "--cluster-require-full-coverage", "no")
    with contextlib.ExitStack() as cleanup:
        nodes = []
        for index in range(node_count):
            bus_port = find_free_port()
            node = RedisServer(directory / str(index), *options, "--cluster-port", str(bus_port))
            nodes.append(cleanup.enter_context(node))
            if slots := [slot for slot in range(SLOT_COUNT) if get_slot_shard(slot) == index]:
                node.admin.execute_command("CLUSTER", "ADDSLOTSRANGE", slots[0], slots[-1])
            nodes[0].admin.execute_command("CLUSTER", "MEET", "127.0.0.1", node.port, bus_port)
        expected = {"cluster_state": "ok", "cluster_slots_ok": str(SLOT_COUNT)}.items()
        wait_until(lambda: all(expected <= node.admin.cluster("INFO").items() for node in nodes))
        yield nodes


class FailoverProxy(contextlib.ExitStack):
    """Like a managed service's DNS name: new connections go to the primary, and open ones do not move."""

    def __init__(self, directory, *options):
        super().__init__()
        options += ("--repl-diskless-sync-delay", "0")
        self.primary, self.replica = (
            self.enter_context(RedisServer(directory / name, *options)) for name in "ab"
        )
        self.replica.admin.replicaof("127.0.0.1", self.primary.port)
        listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.callback(listener.shutdown, socket.SHUT_RDWR)
        self.url = f"redis://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=self._accept_connections, args=[listener], daemon=True).start()

    def fail_over(self, *_):
        wait_until(lambda: self.primary.admin.info().get("slave0", {}).get("state") == "online")
        failover_count = self.primary.admin.incr("failovers")  # its arrival proves that replication works
        wait_until(lambda: self.replica.admin.get("failovers") == b"%d" % failover_count)
        self.primary.admin.execute_command("FAILOVER")
        wait_until(lambda: self.replica.admin.info()["role"] == "master")
        wait_until(lambda: self.primary.admin.info()["master_failover_state"] == "no-failover")
        self.primary, self.replica = self.replica, self.primary

    def _accept_connections(self, listener):
        with contextlib.suppress(OSError):
            while True:
                sockets = listener.accept()[0], socket.create_connection(("127.0.0.1", self.primary.port))
                for pair in (sockets, sockets[::-1]):
                    threading.Thread(target=_forward_bytes, args=pair, daemon=True).start()


def _forward_bytes(source, destination):
    with contextlib.suppress(OSError), source:
        destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            destination.sendall(data)
        destination.shutdown(socket.SHUT_RDWR)
