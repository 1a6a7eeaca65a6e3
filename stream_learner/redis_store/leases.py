"""Records which worker owns each stream.

A lease is a hash of `token`, `turn` (the fencing counter), `owner`, `error`, `asleep`, `until` and `crashes`.
It expires at `until`, by Redis's clock. It has no TTL, because the `volatile-*` policies evict keys that have
one. Commits are fenced by the token and not by time, so a takeover is safe at any moment.

`crashes` counts the consecutive attempts to run the stream that have not succeeded. An owner increments it
in advance, and it outlives the lease, so the next owner can tell that the stream may kill its process.

The first write of each script is one that frees memory, such as an HDEL of a missing field. At `maxmemory`,
Redis then allows the script's other writes, so workers can still drain the backlog that filled it.
"""

import contextlib
import secrets
from typing import Any

from stream_learner.errors import Unavailable
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import STREAMS_KEY, WAKEUP_CHANNEL, WORKERS_KEY, StreamKeys

MAX_WORKER_CRASHES = 2  # after this many, a stream is retried only in a separate process

_GET_TIME_LUA = """
local function get_time_ms()
    local time = redis.call('TIME')
    return time[1] * 1000 + math.floor(time[2] / 1000)
end
"""
# `get_owner` returns {owner, error}. An expired lease has no owner, and an error only if the stream crashes.
GET_OWNER_LUA = f"""{_GET_TIME_LUA}
local function get_owner(lease)
    local owner, message, expiry, crashes =
        unpack(redis.call('HMGET', lease, 'owner', 'error', 'until', 'crashes'))
    if (tonumber(expiry) or 0) > get_time_ms() then return {{owner, message}} end
    return {{false, (tonumber(crashes) or 0) >= {MAX_WORKER_CRASHES} and message}}
end
"""
NOTIFY_OWNER_LUA = f"""
local function notify_owner(lease, input)
    if redis.pcall('HDEL', lease, 'asleep') == 1 then redis.pcall('PUBLISH', '{WAKEUP_CHANNEL}', input) end
end
"""
_HEARTBEAT_SCRIPT = f"""{_GET_TIME_LUA}
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', get_time_ms())
redis.call('ZADD', KEYS[1], get_time_ms() + ARGV[2], ARGV[1])
return redis.call('ZRANGE', KEYS[1], 0, -1)
"""
# Returns 0 if the lease is not available, or else 1 more than `crashes`.
_CLAIM_SCRIPT = f"""{_GET_TIME_LUA}
local lease, state, token, owner, duration = KEYS[1], KEYS[2], unpack(ARGV)
if redis.pcall('HEXISTS', state, 'spec') ~= 1 then return 0 end
if (tonumber(redis.pcall('HGET', lease, 'until')) or 0) > get_time_ms() then return 0 end
local crashes = tonumber(redis.pcall('HGET', lease, 'crashes')) or 0
redis.call('DEL', lease)
redis.call('HSET', lease, 'token', token, 'owner', owner, 'until', get_time_ms() + duration)
redis.call('HSET', lease, 'crashes', crashes)
return 1 + crashes
"""
_CHECK_TOKEN_LUA = """
if redis.pcall('HGET', KEYS[1], 'token') ~= ARGV[1] then return false end
redis.call('HDEL', KEYS[1], '')
"""
_RENEW_SCRIPT = f"""{_GET_TIME_LUA}{_CHECK_TOKEN_LUA}
redis.call('HSET', KEYS[1], 'until', get_time_ms() + ARGV[2])
return 1
"""
# An owner that releases the lease has not crashed. An isolated stream keeps its error, and stays isolated.
_RELEASE_SCRIPT = f"""{_CHECK_TOKEN_LUA}
if (tonumber(redis.call('HGET', KEYS[1], 'crashes')) or 0) <= {MAX_WORKER_CRASHES} then
    return redis.call('DEL', KEYS[1])
end
redis.call('HDEL', KEYS[1], 'token', 'until')
redis.call('HSET', KEYS[1], 'crashes', {MAX_WORKER_CRASHES})
"""
_OWNER_COMMAND_SCRIPT = _CHECK_TOKEN_LUA + "return redis.call(ARGV[2], KEYS[2], unpack(ARGV, 3))"


class Lease:
    """The right to commit to a stream, which lasts while Redis holds `token`."""

    def __init__(self, connection: RedisConnection, stream_name: str) -> None:
        self.connection, self.stream_name = connection, stream_name
        self.keys, self.token = StreamKeys(stream_name), secrets.token_hex(16)
        self.crash_count = 0  # excluding this owner's current attempt

    def request_wakeup(self) -> None:
        """Make the next `Client` that adds input publish the input key on WAKEUP_CHANNEL."""
        self._execute_as_owner("HSET", self.keys.lease, "asleep", "")

    def report_error(self, error: str) -> bool:
        """Show `error` in the stream's status until the next commit. Return False if the lease is lost."""
        return self._execute_as_owner("HSET", self.keys.lease, "error", error) is not None

    def store_crash_count(self, crash_count: int) -> bool:
        """Return False if the lease is lost."""
        return self._execute_as_owner("HSET", self.keys.lease, "crashes", crash_count) is not None

    def increment_fencing_counter(self) -> int | None:
        """Invalidate this owner's commits that are still in flight. Return None if the lease is lost."""
        return self._execute_as_owner("HINCRBY", self.keys.lease, "turn", 1)

    def append_tick(self) -> None:
        """Add an input entry that has no message. It advances the watermark, and fires due timers."""
        self._execute_as_owner("XADD", self.keys.input, "*", "tick", "")

    def _execute_as_owner(self, command: str, key: str, *arguments: str | int) -> int | None:
        reply: int | None = self.connection.run_script(
            _OWNER_COMMAND_SCRIPT, [self.keys.lease, key], self.token, command, *arguments
        )
        return reply


class WorkerRegistry:
    """One worker's heartbeats and leases, each of which lasts for `lease_ms`."""

    def __init__(self, connection: RedisConnection, worker_name: str, lease_ms: int) -> None:
        self._connection, self._worker_name, self._lease_ms = connection, worker_name, lease_ms

    def send_heartbeat(self) -> list[str]:
        """Return the sorted names of the live workers."""
        with self._connection.guard_shard(WORKERS_KEY):
            names = self._connection.run_script(
                _HEARTBEAT_SCRIPT, [WORKERS_KEY], self._worker_name, self._lease_ms
            )
        return sorted(map(bytes.decode, names))

    def unregister_worker(self) -> None:
        with self._connection.guard_shard(WORKERS_KEY), self._connection.use_client() as redis:
            redis.zrem(WORKERS_KEY, self._worker_name)

    def claim_leases(self, stream_names: list[str]) -> list[Lease]:
        """Return leases on those streams that have no owner, and whose shards are available."""
        leases = [Lease(self._connection, name) for name in stream_names]
        replies = self._run_for_leases(_CLAIM_SCRIPT, leases, self._worker_name, self._lease_ms)
        claimed_leases = [lease for lease in leases if replies.get(lease)]
        for lease in claimed_leases:
            lease.crash_count = replies[lease] - 1
        return claimed_leases

    def renew_leases(self, leases: list[Lease]) -> set[str]:
        """Return the names of the streams whose leases are not known to be lost."""
        replies = self._run_for_leases(_RENEW_SCRIPT, leases, self._lease_ms)
        return {lease.stream_name for lease in leases if replies.get(lease, True)}

    def release_leases(self, leases: list[Lease]) -> None:
        self._run_for_leases(_RELEASE_SCRIPT, leases)

    def _run_for_leases(self, script: str, leases: list[Lease], *arguments: str | int) -> dict[Lease, Any]:
        """Return the replies of the available shards. Each takes one round trip, as a worker can be busy."""
        replies: dict[Lease, Any] = {}
        leases_by_key = {lease.keys.lease: lease for lease in leases}
        for keys in self._connection.group_by_shard(leases_by_key):
            shard_leases = [leases_by_key[key] for key in keys]
            with (
                contextlib.suppress(Unavailable),
                self._connection.guard_shard(keys[0]),
                self._connection.use_client() as redis,
                redis.pipeline(transaction=False) as pipeline,
            ):
                for lease in shard_leases:
                    script_keys = lease.keys.lease, lease.keys.state
                    pipeline.execute_command("EVAL", script, 2, *script_keys, lease.token, *arguments)
                replies.update(zip(shard_leases, pipeline.execute(), strict=True))
        return replies


def list_stream_names(connection: RedisConnection) -> list[str]:
    with connection.use_client() as redis:
        return sorted(name.decode() for name in redis.smembers(STREAMS_KEY))


def notify_workers(connection: RedisConnection) -> None:
    """Announce a change of streams or workers. Delivery is optional, because workers also poll."""
    with (
        contextlib.suppress(Unavailable),
        connection.guard_shard(WAKEUP_CHANNEL),
        connection.use_client() as redis,
    ):
        redis.publish(WAKEUP_CHANNEL, "")
