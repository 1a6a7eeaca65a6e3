"""The archiver's access to Redis: reads and acknowledges outbox entries, and lists the deleted streams."""

from collections.abc import Iterator
from typing import NamedTuple

from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import DELETED_ARCHIVES_KEY, StreamKeys
from stream_learner.redis_store.outbox import create_archive_id, get_archive_id

# XRANGE has no limit in bytes, and Redis serves nothing else while it copies a reply.
MAX_PAGE_ENTRIES, TARGET_PAGE_BYTES = 32, 500_000

# The HDEL comes first, so that Redis accepts the scripts at `maxmemory`.
_CHECK_POSITION_LUA = """
local archive, outbox = unpack(KEYS)
local archive_id, cursor = unpack(redis.call('HMGET', archive, 'id', 'cursor'))
if archive_id ~= ARGV[1] or (cursor or '0-0') ~= ARGV[2] then return 0 end
redis.call('HDEL', archive, 'error')
"""
_ACKNOWLEDGE_SCRIPT = f"""{_CHECK_POSITION_LUA}
local new_cursor, byte_count, database_id = unpack(ARGV, 3)
redis.call('XTRIM', outbox, 'MINID', new_cursor)
redis.call('XDEL', outbox, new_cursor)
if redis.call('XLEN', outbox) == 0 then byte_count = redis.call('HGET', archive, 'bytes') end
redis.call('HINCRBY', archive, 'bytes', '-' .. byte_count)
redis.call('HINCRBY', archive, 'archived_bytes', byte_count)
redis.call('HSET', archive, 'cursor', new_cursor, 'database', database_id)
return 1
"""
_SET_FIELD_SCRIPT = _CHECK_POSITION_LUA + "redis.call('HSET', archive, ARGV[3], ARGV[4])"

type Cursor = tuple[int, int]  # the two numbers of an entry's id


class StoredEntry(NamedTuple):
    cursor: Cursor
    data: bytes


class OutboxReader:
    """One attempt to archive a stream. It changes nothing if another attempt or a deletion comes first."""

    def __init__(self, connection: RedisConnection, stream_name: str) -> None:
        self.connection, self.stream_name, self._keys = connection, stream_name, StreamKeys(stream_name)
        with connection.use_client() as redis:
            values = redis.hmget(self._keys.archive, "id", "database", "error", "cursor")
        self.archive_id, self.database_id, self.error, cursor = ((value or b"").decode() for value in values)
        self.cursor = _parse_cursor(cursor or "0-0")

    def read_entries(self, max_entries: int, max_bytes: int) -> tuple[list[StoredEntry], bool]:
        """Return the oldest entries, up to about these limits, and whether there may be more."""
        entries: list[StoredEntry] = []
        byte_count, page_size, has_more = 0, 1, True
        while has_more and len(entries) < max_entries and byte_count < max_bytes:
            start = "(" + _format_cursor(entries[-1].cursor if entries else self.cursor)
            with self.connection.use_client() as redis:
                page = redis.xrange(self._keys.outbox, start, "+", page_size)
            entries += [StoredEntry(_parse_cursor(key.decode()), fields[b"data"]) for key, fields in page]
            page_bytes, has_more = sum(len(fields[b"data"]) for _, fields in page), len(page) == page_size
            byte_count += page_bytes
            page_size = min(
                2 * page_size, 1 + page_size * TARGET_PAGE_BYTES // (1 + page_bytes), MAX_PAGE_ENTRIES
            )
        if get_archive_id(self.connection, self.stream_name) != self.archive_id:
            return [], False  # these entries belong to a new stream of the same name
        return entries, has_more

    def acknowledge_entries(self, entries: list[StoredEntry], database_id: str) -> bool:
        """Delete `entries`, which the database has committed. Return False if this reader is obsolete."""
        cursor, byte_count = entries[-1].cursor, sum(len(entry.data) for entry in entries)
        if not self._run_at_cursor(_ACKNOWLEDGE_SCRIPT, _format_cursor(cursor), byte_count, database_id):
            return False
        self.cursor, self.error = cursor, ""
        return True

    def replace_archive_id(self) -> None:
        self._run_at_cursor(_SET_FIELD_SCRIPT, "id", create_archive_id())

    def report_error(self, error: str) -> bool:
        """Show `error` in the stream's status until the next acknowledgement. Return whether it is new."""
        if error != self.error:
            self._run_at_cursor(_SET_FIELD_SCRIPT, "error", error)
        return error != self.error

    def _run_at_cursor(self, script: str, *arguments: str | int) -> bool:
        keys = [self._keys.archive, self._keys.outbox]
        position = self.archive_id, _format_cursor(self.cursor)
        return bool(self.connection.run_script(script, keys, *position, *arguments))


def consume_deleted_archives(connection: RedisConnection) -> Iterator[str]:
    """Yield the archive id of each deleted stream. An id is forgotten when the caller requests the next."""
    with connection.guard_shard(DELETED_ARCHIVES_KEY), connection.use_client() as redis:
        members = redis.smembers(DELETED_ARCHIVES_KEY)
    for member in members:
        stream_name, archive_id = member.decode().split()
        if get_archive_id(connection, stream_name) != archive_id:
            yield archive_id
            with connection.use_client() as redis:
                redis.srem(DELETED_ARCHIVES_KEY, member)


def _parse_cursor(entry_id: str) -> Cursor:
    time_ms, sequence_number = entry_id.split("-")
    return int(time_ms), int(sequence_number)


def _format_cursor(cursor: Cursor) -> str:
    return f"{cursor[0]}-{cursor[1]}"
