"""Three durable Redis deployments. Each has a `url`, and `faults`: methods that take a time in seconds."""

import contextlib
import signal
import time

import redis

from tests.support.redis_servers import SHARD_COUNT, FailoverProxy, RedisServer, run_cluster
from tests.support.waiting import wait_until

DURABLE_OPTIONS = ("--appendonly", "yes", "--appendfsync", "always")


class SingleDeployment(contextlib.ExitStack):
    def __init__(self, directory):
        super().__init__()
        options = (*DURABLE_OPTIONS, "--maxmemory-policy", "volatile-lru")
        self.server = self.enter_context(RedisServer(directory, *options))
        self.url = self.server.url
        self.faults = [self.kill_redis, self.suspend_redis, self.exhaust_memory, self.cause_evictions]

    def kill_redis(self, _):
        self.server.kill()
        self.server.start()

    def suspend_redis(self, seconds):
        self.server.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self.server.process.send_signal(signal.SIGCONT)

    def exhaust_memory(self, seconds):
        self.server.admin.config_set("maxmemory", 1)
        time.sleep(seconds)
        self.server.admin.config_set("maxmemory", 0)

    def cause_evictions(self, seconds):
        """Simulate another program's cache, which keeps Redis at `maxmemory`."""
        admin, deadline = self.server.admin, time.monotonic() + seconds
        initial_info = admin.info()
        admin.config_set("maxmemory", initial_info["used_memory"] + 500_000)
        while time.monotonic() < deadline or admin.info()["evicted_keys"] == initial_info["evicted_keys"]:
            with contextlib.suppress(redis.OutOfMemoryError):
                admin.set(f"cached:{time.monotonic()}", "c" * 50_000, ex=3600)
            time.sleep(0.002)
        admin.config_set("maxmemory", 0)


class ManagedDeployment(FailoverProxy):
    def __init__(self, directory):
        super().__init__(directory, *DURABLE_OPTIONS)
        self.faults = [self.fail_over]


class ClusterDeployment(contextlib.ExitStack):
    """Each shard has a primary and a replica."""

    def __init__(self, directory):
        super().__init__()
        options = (*DURABLE_OPTIONS, "--cluster-node-timeout", "3000", "--repl-diskless-sync-delay", "0")
        options += ("--cluster-replica-validity-factor", "0")
        self.nodes = self.enter_context(run_cluster(directory, *options, node_count=2 * SHARD_COUNT))
        for primary, replica in zip(self.nodes[:SHARD_COUNT], self.nodes[SHARD_COUNT:], strict=True):
            _start_replication(primary, replica)
        wait_until(self._is_stable)
        self.url, self.faults = self.nodes[0].url, [self.fail_over, self.kill_shard]

    def fail_over(self, _):
        primary, replica = self._find_largest_shard()
        primary.kill()
        wait_until(lambda: _get_replication_info(replica)["role"] == "master")
        primary.start()

    def kill_shard(self, seconds):
        primary, replica = self._find_largest_shard()
        replica.kill()
        primary.kill()
        time.sleep(1 + seconds)
        primary.start()
        replica.start()

    def _find_largest_shard(self):
        """Return its primary and replica, when the replica has every acknowledged write."""
        wait_until(self._is_stable)
        primaries = [node for node in self.nodes if _get_replication_info(node)["role"] == "master"]
        primary = max(primaries, key=lambda node: node.admin.dbsize())
        info = _get_replication_info(primary)
        (replica,) = [node for node in self.nodes if node.port == info["slave0"]["port"]]
        wait_until(lambda: _get_replication_info(replica)["master_repl_offset"] >= info["master_repl_offset"])
        return primary, replica

    def _is_stable(self):
        replica_states = [_get_replication_info(node).get("slave0", {}).get("state") for node in self.nodes]
        slot_maps = [node.admin.execute_command("CLUSTER", "SLOTS") for node in self.nodes]
        # A slot range lists its first slot, its last slot, its primary and its replica.
        is_replicated = all(list(map(len, slot_map)) == [4] * SHARD_COUNT for slot_map in slot_maps)
        peers = [peer for node in self.nodes for peer in node.admin.cluster("NODES").values()]
        has_failures = any("fail" in peer["flags"] for peer in peers)
        return is_replicated and not has_failures and replica_states.count("online") == SHARD_COUNT


def _get_replication_info(node):
    return node.admin.info("replication")


def _start_replication(primary, replica):
    def try_replicate():
        with contextlib.suppress(redis.ResponseError):  # until the replica has discovered the primary
            return replica.admin.execute_command("CLUSTER", "REPLICATE", primary_id)

    primary_id = primary.admin.execute_command("CLUSTER", "MYID")
    wait_until(try_replicate)
