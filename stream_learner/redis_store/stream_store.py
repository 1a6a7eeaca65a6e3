"""The owner's access to one stream: reads from the stored cursor, and one atomic commit for each batch."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from stream_learner.errors import StoreError
from stream_learner.messages.entry import InputEntry, count_entry_bytes
from stream_learner.redis_store.commit import COMMIT_SCRIPT, STAGED_WRITE_SCRIPT, Command, CommitEncoder
from stream_learner.redis_store.compact.tables import CompactTables
from stream_learner.redis_store.dedicated_connection import DedicatedConnection
from stream_learner.redis_store.leases import Lease
from stream_learner.redis_store.log_rewriting import rewrite_log_page
from stream_learner.redis_store.retention import Retention
from stream_learner.redis_store.tables import RedisTables
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.store import Log, Table

PAGE_EXPANSION_FACTOR = 2  # about how much larger records are when decoded
MAX_UNCHECKED_ENTRIES = 64  # a read of more entries is first limited to about MAX_READ_BYTES
MAX_READ_BYTES = 32_000_000

# XREAD has no limit in bytes. This estimates how many entries fit, if the server allows MEMORY USAGE.
_LIMIT_COUNT_SCRIPT = """
local input, count, max_bytes = KEYS[1], ARGV[1], ARGV[2]
local input_bytes = redis.pcall('MEMORY', 'USAGE', input, 'SAMPLES', count)
if type(input_bytes) ~= 'number' then return tonumber(count) end
return math.min(count, math.ceil(redis.call('XLEN', input) * max_bytes / input_bytes) + 1)
"""
_REPLACE_SCRIPT = """
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
redis.call('HDEL', KEYS[1], '')
return redis.call('HSET', KEYS[1], ARGV[1], ARGV[3]) + 1
"""
_TOTAL_BYTES_SCRIPT = """
local total = 0
for _, field in ipairs(ARGV) do total = total + redis.call('HSTRLEN', KEYS[1], field) end
return total
"""


class _DeferredCommit(NamedTuple):
    change_set: ChangeSet
    keys: list[str]
    arguments: list[Any]


class _ReadResult(NamedTuple):
    start_cursor: bytes
    end_cursor: bytes
    requested_count: int
    is_full: bool
    entries: list[InputEntry]


class LeaseLostError(Exception):
    """The stored token, fencing counter or cursor has changed, so the learners must be loaded again."""


class RedisStreamStore:
    """The worker's StateStore. After any error, discard it and create another."""

    def __init__(self, lease: Lease, retention: Retention) -> None:
        self._token, self._connection, self._keys = lease.token, lease.connection, lease.keys
        self._dedicated = DedicatedConnection(self._connection, self._keys.input)
        self._tables = RedisTables(self._connection, lease.stream_name)
        self.masker = self._connection.masker
        self._deferred_commit: _DeferredCommit | None = None
        self._last_read: _ReadResult | None = None
        self._prefetched: _ReadResult | None = None  # a later read would be queued behind the commit
        if (fencing_counter := lease.increment_fencing_counter()) is None:
            raise LeaseLostError
        with self._connection.use_client() as redis:
            cursor, *values = redis.hmget(self._keys.state, ["cursor", "latency", "rejected_extent"])
            has_old_records = bool(redis.exists(self._keys.get_table_key(Table.RECORDS)))
        self._compact = CompactTables(self._read_values, has_old_records=has_old_records)
        self._fencing_counter, self._cursor = fencing_counter, cursor or b"0-0"
        self._encoder = CommitEncoder(self._keys, retention, *values)
        self._synchronize_clock()

    @property
    def has_more_input(self) -> bool:
        """Whether the last read reached its limit, so that more entries may be waiting."""
        return bool(self._last_read and self._last_read.is_full)

    def get_time_ms(self) -> float:
        """Return the current time by Redis's clock."""
        return (time.monotonic() + self._clock_offset) * 1000

    def get_values(self, table: Table, keys: Sequence[str]) -> Sequence[bytes | None]:
        """Return the stored values, including the changes of a deferred commit."""
        return self._compact.get_values(table, keys) if keys else []

    def get_total_bytes(self, table: Table, keys: Sequence[str]) -> int:
        if table is not Table.RECORDS:
            return self._count_stored_bytes(table, keys)
        page_bytes = self._count_stored_bytes(Table.RECORD_PAGES, self._compact.pages.get_page_keys(keys))
        return PAGE_EXPANSION_FACTOR * page_bytes + self._count_stored_bytes(table, keys)

    def finish_reads(self) -> None:
        if self._deferred_commit:
            self._wait_for_commit()
            if self._last_read and self._last_read.is_full and not self._prefetched:
                self._prefetched = self._read_input(
                    self._last_read.end_cursor, self._last_read.requested_count
                )
            self._send_commit(self._deferred_commit)

    def scan_table(self, table: Table) -> Iterator[tuple[bytes, bytes]]:
        self.flush()
        return self._tables.scan_table(table)

    def scan_page(self, table: Table, cursor: int, count: int) -> tuple[int, dict[str, bytes]]:
        self.flush()
        return self._tables.scan_page(table, cursor, count)

    def replace_value(self, table: Table, key: str, old_value: bytes, value: bytes) -> bool:
        keys = [self._keys.get_table_key(table)]
        return bool(self._connection.run_script(_REPLACE_SCRIPT, keys, key, old_value, value))

    def rewrite_log(self, log: Log, token: str, edit_lines: Callable[[bytes], bytes]) -> bool:
        self.flush()
        return rewrite_log_page(self._connection, self._keys, log, token, edit_lines)

    def read_entries(self, count: int, block_ms: int | None = None) -> list[InputEntry]:
        """Return up to about `count` entries after the cursor, waiting up to `block_ms` for the first."""
        result, self._prefetched = self._prefetched, None
        if not (result and result.start_cursor == self._cursor and result.entries):
            result = self._read_input(self._cursor, count, None if self._deferred_commit else block_ms)
        self._last_read, entries = result._replace(requested_count=count, entries=[]), result.entries
        if not entries:
            self.flush()
        elif entries[-1].arrival_time > self.get_time_ms():  # a producer's own ids must not advance time
            now_ms = self._synchronize_clock()
            for entry in entries:
                entry.arrival_time = min(entry.arrival_time, now_ms)
        return entries

    def commit(
        self, change_set: ChangeSet, *, defer: bool = False, extra_commands: Sequence[Command] = ()
    ) -> None:
        """With `defer`, send the commit after the next batch's reads, so that it overlaps the learning."""
        if self._deferred_commit or change_set.staged_writes:
            self.flush()
        self._compact.convert_changes(change_set)
        fence, entries = (self._token, self._fencing_counter), change_set.entries
        for field, value in change_set.staged_writes.items():
            keys = [self._keys.lease, self._keys.state]
            if not self._connection.run_script(STAGED_WRITE_SCRIPT, keys, *fence, field, value):
                raise LeaseLostError
        new_cursor = entries[-1].id if entries else self._cursor
        extra_message_count = sum([entry.extra_message_count for entry in entries])
        arguments = [*fence, self._cursor, -extra_message_count, -count_entry_bytes(entries)]
        keys, commands = self._encoder.encode_commands(
            change_set, new_cursor, self.get_time_ms(), extra_commands
        )
        self._deferred_commit, self._cursor = (
            _DeferredCommit(change_set, keys, arguments + commands),
            new_cursor,
        )
        self._fencing_counter += 1
        if not defer:
            self.flush()

    def flush(self) -> None:
        """Wait until Redis has applied every commit."""
        self._prefetched = None
        self._wait_for_commit()
        if self._deferred_commit:
            self._send_commit(self._deferred_commit)
            self._wait_for_commit()

    def release_connection(self) -> None:
        """Return the connection to the pool until it is next needed. To reuse the store, flush it first."""
        self._dedicated.release()
        self._compact.clear_caches()  # so that only the few running streams hold one

    def _read_values(self, table: Table, keys: Sequence[str]) -> Sequence[bytes | None]:
        self._wait_for_commit()
        values: list[bytes | None] = self._dedicated.execute_command(
            "HMGET", self._keys.get_table_key(table), *keys
        )
        if not self._deferred_commit:
            return values
        change_set = self._deferred_commit.change_set
        changed_values = dict.fromkeys(change_set.deletes[table]) | change_set.writes[table]
        return list(map(changed_values.get, keys, values))

    def _count_stored_bytes(self, table: Table, keys: Sequence[str]) -> int:
        self._wait_for_commit()
        return int(self._connection.run_script(_TOTAL_BYTES_SCRIPT, [self._keys.get_table_key(table)], *keys))

    def _read_input(self, cursor: bytes, requested_count: int, block_ms: int | None = None) -> _ReadResult:
        self._wait_for_commit()
        key, count = self._keys.input, requested_count
        if count > MAX_UNCHECKED_ENTRIES:
            count = self._connection.run_script(_LIMIT_COUNT_SCRIPT, [key], count, MAX_READ_BYTES)
        block_option = () if block_ms is None else ("BLOCK", block_ms)
        reply = self._dedicated.execute_command(
            "XREAD", "COUNT", count, *block_option, b"STREAMS", key, cursor
        )
        entries = [
            InputEntry(entry_id, int(entry_id.partition(b"-")[0]), fields[1])
            if len(fields) == 2 and fields[0] == b"data"
            else _parse_entry(entry_id, dict(zip(fields[::2], fields[1::2], strict=True)))
            for entry_id, fields in (reply[0][1] if reply else ())
        ]
        end_cursor = entries[-1].id if entries else cursor
        return _ReadResult(cursor, end_cursor, requested_count, len(entries) == count, entries)

    def _synchronize_clock(self) -> int:
        """Measure the offset of Redis's clock, and return its time in milliseconds."""
        with self._connection.use_client() as redis:
            seconds, microseconds = redis.time()
        self._clock_offset: float = seconds + microseconds / 1e6 - time.monotonic()
        return int(seconds * 1000 + microseconds // 1000)

    def _send_commit(self, commit: _DeferredCommit) -> None:
        self._deferred_commit = None
        self._dedicated.start_script(COMMIT_SCRIPT, commit.keys, commit.arguments)

    def _wait_for_commit(self) -> None:
        if not self._dedicated.has_pending_reply:
            return
        if (result := self._dedicated.read_reply()) == 0:
            raise LeaseLostError
        if result != 1:
            raise StoreError(f"the Redis key {result.decode()} has the wrong type: delete it")


def _parse_entry(entry_id: bytes, fields: dict[bytes, bytes]) -> InputEntry:
    arrival_time = int(entry_id.partition(b"-")[0])
    entry = InputEntry(entry_id, arrival_time, fields.get(b"data"), fields.get(b"spec"), fields.get(b"reply"))
    if (extra := fields.get(b"extra", b"")[:9]).isdigit():
        entry.extra_message_count = int(extra)
    if entry.data is None:
        entry.columns, entry.command = fields.get(b"columns"), fields.get(b"command")
    if fields.keys().isdisjoint((b"data", b"columns", b"spec", b"command", b"tick")):
        entry.unknown_fields = b" ".join(itertools.chain.from_iterable(fields.items()))
    return entry
