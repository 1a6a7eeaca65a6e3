"""The connection to a Redis server or cluster, and the only place where redis-py's errors are translated."""

import collections
import contextlib
import functools
import hashlib
import os
import time
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import hiredis
import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry
lazy import fakeredis

from stream_learner.errors import StoreError, Unavailable
from stream_learner.privacy.masking import CardMasker
from stream_learner.redis_store.cluster import ClusterClient, disable_xread_parsing
from stream_learner.redis_store.connection_pool import InterruptSafePool, PrimaryPool
from stream_learner.redis_store.hash_keys import SharedHashKey
from stream_learner.redis_store.outages import make_outage_error
from stream_learner.redis_store.server_checks import (
    check_permissions,
    check_server_info,
    make_permission_error,
)
from stream_learner.redis_store.urls import filter_url_options, make_url_error

IN_MEMORY_SCHEME = "memory://"  # fakeredis in this process, for the demo and the tests
MAX_CONNECTIONS = 10_000
CIRCUIT_BREAKER_FACTOR = 5  # a failed shard is skipped until this multiple of the call's duration has passed
_TRANSIENT_ERRORS = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ClusterError,
    exceptions.RedisClusterException,
    exceptions.ReadOnlyError,
    exceptions.OutOfMemoryError,
    exceptions.TryAgainError,
    OSError,
)
_TRANSIENT_REPLIES = ("BUSY", "MISCONF", "UNBLOCKED", "NOREPLICAS", "OOM", "READONLY", "used memory")
_UNUSED_KEYS = [f"sl:unused:{index}" for index in range(16)]  # enough to hash to several shards


class RedisConnection:
    """Connects on first use in each process. No command is retried, because a write may already have run."""

    def __init__(self, url: str, timeout: float) -> None:
        self._url, self.timeout = url, timeout
        self._clients_by_pid: dict[int, Any] = {}  # a forked child uses none of its parent's sockets or locks
        self._retry_time_by_shard: dict[str, float] = {}
        self.hash_key = SharedHashKey(self.use_client)
        self.masker = CardMasker(self.hash_key.get_key)

    @property
    def generation(self) -> tuple[int, int]:
        """A value that changes when another server takes over the address, and in a forked child."""
        return os.getpid(), pool.generation if (pool := self._primary_pool) else 0

    @property
    def _client(self) -> Any:
        return self._clients_by_pid.get(os.getpid())

    @property
    def _primary_pool(self) -> PrimaryPool | None:
        """None for a cluster, whose client tracks the primaries itself."""
        pool = getattr(self._client, "connection_pool", None)
        return pool if isinstance(pool, PrimaryPool) else None

    @contextlib.contextmanager
    def use_client(self) -> Iterator[Any]:
        """Yield the redis-py client, and translate its errors to StoreError or Unavailable."""
        try:
            yield self._client or self._clients_by_pid.setdefault(os.getpid(), self._create_client())
        except exceptions.AuthenticationError:
            raise StoreError("Redis rejected the user name or password in the URL") from None
        except exceptions.NoPermissionError as error:
            raise make_permission_error(str(error)) from None
        except (exceptions.RedisError, *_TRANSIENT_ERRORS) as error:
            if self._primary_pool and isinstance(error, exceptions.ReadOnlyError):
                self._primary_pool.reset_connections()
            if isinstance(error, _TRANSIENT_ERRORS) or any(text in str(error) for text in _TRANSIENT_REPLIES):
                raise make_outage_error(self._url, str(error)) from None
            raise StoreError(f"Redis rejected a command: {error}") from None

    def run_script(self, script: str, keys: Sequence[str], *arguments: Any) -> Any:
        with self.use_client() as client:
            try:
                return client.evalsha(hash_script(script), len(keys), *keys, *arguments)
            except exceptions.NoScriptError:
                return client.eval(script, len(keys), *keys, *arguments)

    def ping(self) -> None:
        """Raise unless Redis, or one of its shards, accepts writes. HDEL is accepted even at `maxmemory`."""

        def delete_missing_field(key: str) -> None:
            with self.use_client() as client:
                client.hdel(key, "")

        self.call_any_shard(delete_missing_field)

    def check_server(self) -> None:
        """Repeat the check of the version and eviction policy, which can change after connecting."""
        with self.use_client() as client:
            if isinstance(client, ClusterClient):
                client.check_shards()
            elif not self._url.startswith(IN_MEMORY_SCHEME):
                check_server_info(client.info())

    def shut_down_server(self) -> None:
        with contextlib.suppress(StoreError), contextlib.closing(self), self.use_client() as client:
            client.shutdown()

    def close(self) -> None:
        if self._client:
            self._client.close()

    def get_shard_address(self, key: str) -> str:
        """Return the address of the node that holds `key`, or "" if the server is not a cluster."""
        with self.use_client() as client:
            return client.get_node_from_key(key).name if isinstance(client, redis.RedisCluster) else ""

    def get_node_client(self, key: str) -> Any:
        """Return a single-server client of the node that holds `key`."""
        with self.use_client() as client:
            if isinstance(client, redis.RedisCluster):
                return client.get_redis_connection(client.get_node_from_key(key))
            return client

    def group_by_shard(self, keys: Iterable[str]) -> list[list[str]]:
        keys_by_shard = collections.defaultdict(list)
        with self.use_client() as client:
            is_cluster = isinstance(client, redis.RedisCluster)
            for key in keys:
                keys_by_shard[client.get_node_from_key(key).name if is_cluster else ""].append(key)
        return list(keys_by_shard.values())

    def find_nonempty_streams(self, keys: Sequence[str]) -> Iterator[str]:
        """Yield each of `keys` for which XLEN is positive or an error. Unavailable shards are skipped."""
        for shard_keys in self.group_by_shard(keys) if keys else ():
            with contextlib.suppress(Unavailable), self.guard_shard(shard_keys[0]), self.use_client():
                yield from _poll_stream_lengths(
                    self.get_node_client(shard_keys[0]).connection_pool, shard_keys
                )

    @contextlib.contextmanager
    def guard_shard(self, key: str) -> Iterator[None]:
        """A circuit breaker: fail immediately if the shard of `key` timed out recently."""
        self.check_shard_available(key)
        shard, start = self.get_shard_address(key), time.monotonic()
        try:
            yield
        except Unavailable:
            self._retry_time_by_shard[shard] = start + CIRCUIT_BREAKER_FACTOR * (time.monotonic() - start)
            raise

    def check_shard_available(self, key: str) -> None:
        shard = self.get_shard_address(key)
        if shard and time.monotonic() < self._retry_time_by_shard.get(shard, 0):
            raise Unavailable(f"Redis is unavailable: the shard at {shard} does not respond")

    def call_any_shard(self, operation: Callable[[str], None]) -> None:
        """Call `operation` with an unused key of each shard, until a call succeeds."""
        *keys, last_key = {self.get_shard_address(key): key for key in _UNUSED_KEYS}.values()
        for key in keys:
            with contextlib.suppress(Unavailable), self.guard_shard(key):
                return operation(key)
        return operation(last_key)

    def _create_client(self) -> Any:
        options: dict[str, Any] = {"protocol": 2, "max_connections": MAX_CONNECTIONS}
        if self._url.startswith(IN_MEMORY_SCHEME):
            return disable_xread_parsing(fakeredis.FakeRedis(host=self._url, **options))
        url, timeout = filter_url_options(self._url), self.timeout
        options.update(retry=Retry(NoBackoff(), 0), socket_timeout=timeout, socket_connect_timeout=timeout)
        try:
            packer = types.SimpleNamespace(pack=pack_command)
            client = redis.Redis.from_pool(PrimaryPool.from_url(url, command_packer=packer, **options))
            info: Any = client.info()
        except ValueError, TypeError:
            raise make_url_error() from None
        check_server_info(info)
        check_permissions(client)
        if not info.get("cluster_enabled"):
            return disable_xread_parsing(client)
        client.close()
        options.update(require_full_coverage=False, connection_pool_class=InterruptSafePool)
        cluster: Any = ClusterClient.from_url(url, **options)
        cluster.check_shards()
        return cluster


def pack_command(name: str, *arguments: Any) -> list[bytes]:
    """Encode a command. redis-py converts each argument in Python, which costs more than a whole commit."""
    return [hiredis.pack_command((*name.split(), *arguments))]  # type: ignore[arg-type]


@functools.cache
def hash_script(script: str) -> str:
    return hashlib.sha1(script.encode(), usedforsecurity=False).hexdigest()


def raise_if_inherited(connection: Any) -> None:
    """Reading from a socket that was inherited through `fork` would consume the parent's replies."""
    if connection and connection.pid != os.getpid():
        raise Unavailable(f"Redis is unavailable: the connection belongs to process {connection.pid}")


def retry_until_timeout[Result](operation: Callable[[], Result], timeout: float) -> Result:
    """Retry an idempotent `operation` while Redis is unavailable, for up to `timeout` seconds."""
    deadline, delay = time.monotonic() + timeout, 0.05
    while True:
        try:
            return operation()
        except Unavailable:
            if time.monotonic() + delay > deadline:
                raise
        time.sleep(delay)
        delay = min(2 * delay, 1)


def _poll_stream_lengths(pool: Any, keys: list[str]) -> list[str]:
    """This runs continually, so it avoids redis-py's pipeline, which costs several times as much."""
    connection, nonempty_keys = pool.get_connection(), []
    try:
        connection.send_packed_command([b"".join([pack_command("XLEN", key)[0] for key in keys])])
        for key in keys:
            try:
                if connection.read_response():
                    nonempty_keys.append(key)
            except exceptions.ResponseError:
                nonempty_keys.append(key)
    finally:
        pool.release(connection)
    return nonempty_keys
