"""The outbox: a Redis stream that holds each commit until an archiver has copied it to the SQL archive.

The hash `archive` describes it:

- `id` identifies the stream in the database. It is random, so two streams of one name never share rows.
- `bytes` is the size of the entries, and `limit` is the size at which bulk input waits.
- `paused` is set while a worker with no archive appends nothing but commands.
- `cursor` is the id of the last archived entry, and `archived_bytes` is the size of all entries up to it.
- `database` identifies the database that has those entries, and `error` is why the last copy failed.
"""

import contextlib
import secrets
import time
from typing import Any

from stream_learner.errors import Unavailable
from stream_learner.metrics.schemas import StreamStatus
from stream_learner.redis_store.aof_rewrites import request_aof_rewrite
from stream_learner.redis_store.archiver_registry import list_archivers
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import ARCHIVER_CHANNEL, DELETED_ARCHIVES_KEY, StreamKeys

DEFAULT_WAIT_SECONDS = 2.0
MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.005, 0.1
MAX_NORMAL_LAG_SECONDS = 5

# `get_outbox_status` returns the age of the oldest entry in milliseconds, and fields of the hash `archive`.
GET_OUTBOX_STATUS_LUA = """
local function get_outbox_status(outbox, archive)
    local fields = redis.pcall('HMGET', archive, 'id', 'paused', 'bytes', 'error')
    if not fields[1] then return {} end
    local oldest = redis.pcall('XRANGE', outbox, '-', '+', 'COUNT', 1)[1]
    return {oldest and math.max(get_time_ms() - string.match(oldest[1], '%d+'), 1) or 0, unpack(fields, 2)}
end
"""
# The SREM makes Redis accept the SADD at `maxmemory`, where deleting a stream is the way to free memory.
_ADD_MEMBER_SCRIPT = """
redis.call('SREM', KEYS[1], '')
redis.call('SADD', KEYS[1], ARGV[1])
"""
_PAUSED_ERROR = (
    "events are not being archived, because the outbox reached MAX_OUTBOX_BYTES while no worker had an "
    "archive: set STREAM_LEARNER_ARCHIVE_URL on every worker to resume"
)
_NO_ARCHIVER_ERROR = "no archiver is running: start a worker with STREAM_LEARNER_ARCHIVE_URL"


def create_archive_id() -> str:
    return secrets.token_hex(16)


def get_archive_id(connection: RedisConnection, stream_name: str) -> str | None:
    """Return the stream's key in the database, or None if no worker with an archive has loaded it."""
    with connection.use_client() as redis:
        archive_id = redis.hget(StreamKeys(stream_name).archive, "id")
    return archive_id.decode() if archive_id else None


def is_archive_current(
    connection: RedisConnection, stream_name: str, timeout: float = DEFAULT_WAIT_SECONDS
) -> bool:
    """Wait until every earlier commit is archived. Return False after `timeout`, or if no archiver works."""
    key, deadline, delay = StreamKeys(stream_name).archive, time.monotonic() + timeout, MIN_POLL_SECONDS
    with connection.use_client() as redis:
        pending_bytes, archived_bytes = (
            int(value or 0) for value in redis.hmget(key, "bytes", "archived_bytes")
        )
        if not pending_bytes:
            return True
        if not list_archivers(connection):
            return False
        redis.publish(ARCHIVER_CHANNEL, stream_name)
        while True:
            time.sleep(delay)
            new_archived_bytes, error = redis.hmget(key, "archived_bytes", "error")
            is_current = int(new_archived_bytes or 0) >= archived_bytes + pending_bytes
            if is_current or error or time.monotonic() > deadline:
                return is_current
            delay = min(1.2 * delay, MAX_POLL_SECONDS)


def wait_for_archive(
    connection: RedisConnection, stream_name: str, timeout: float = DEFAULT_WAIT_SECONDS
) -> str | None:
    """Wait as `is_archive_current` does, so that a caller reads its own writes. Return the archive id."""
    is_archive_current(connection, stream_name, timeout)
    return get_archive_id(connection, stream_name)


def add_outbox_status(status: StreamStatus, connection: RedisConnection, reply: list[Any]) -> None:
    """Fill in the archive's fields of `status`, from the `reply` of `get_outbox_status`."""
    if not reply:
        return
    lag_ms, paused, byte_count, error = reply
    status.archive_lag, status.outbox_bytes = lag_ms / 1000, int(byte_count or 0)
    status.archive_error = _PAUSED_ERROR if paused else error and error.decode()
    with contextlib.suppress(Unavailable):  # the registry can be on another shard
        if not paused and status.archive_lag > MAX_NORMAL_LAG_SECONDS and not list_archivers(connection):
            status.archive_error = _NO_ARCHIVER_ERROR


def schedule_archive_deletion(connection: RedisConnection, stream_name: str) -> None:
    """Call this before deleting the stream's keys. An archiver deletes the rows once those keys are gone."""
    if archive_id := get_archive_id(connection, stream_name):
        connection.run_script(_ADD_MEMBER_SCRIPT, [DELETED_ARCHIVES_KEY], f"{stream_name} {archive_id}")
    request_aof_rewrite(connection)
