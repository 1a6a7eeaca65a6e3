"""Copies a stream's tables as they are after one commit, while the worker continues.

While the change log exists, each commit appends its writes and deletes to it. The tables are scanned in small
pages, and the logged changes are applied to the copy. A page is never older than a change that was read
before it, so after the last change the copy is exact. Table.STATE has other writers, so it is read at once.
"""

import contextlib
import os
from typing import Any

from stream_learner.errors import Conflict, StateError, StoreError, Unavailable
from stream_learner.migrations.versions import FORMAT_VERSION
from stream_learner.privacy.hash_key import HASH_KEY_FIELD
from stream_learner.redis_store.compact.tables import scan_copied_table
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.spec_store import StreamTables
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.local_store import LocalStore
from stream_learner.state.store import Table
from stream_learner.state.stream_file import write_stream_file

SCAN_PAGE_FIELDS = 1000
LOG_PAGE_VALUES = 4000
LOG_TTL_SECONDS = 15  # so that the log stops growing if the copying process dies

_START_SCRIPT = f"""
if redis.call('EXISTS', KEYS[1]) == 1 then return false end
redis.call('HDEL', KEYS[2], '')
local id = redis.call('XADD', KEYS[1], '*', 'START', ARGV[1])
redis.call('EXPIRE', KEYS[1], {LOG_TTL_SECONDS})
return id
"""
# The first entry is never deleted. It shows that the log is this copy's, and has not expired.
_CHECK_OWNER_LUA = f"""
local log, state, start_id = KEYS[1], KEYS[2], ARGV[1]
local first = redis.call('XRANGE', log, start_id, start_id)[1]
if not first or first[2][2] ~= ARGV[2] then return false end
redis.call('EXPIRE', log, {LOG_TTL_SECONDS})
"""
_POP_SCRIPT = f"""{_CHECK_OWNER_LUA}
local changes, value_count = {{}}, 0
while value_count < tonumber(ARGV[4]) do
    local entry = redis.call('XRANGE', log, '(' .. start_id, ARGV[3], 'COUNT', 1)[1]
    if not entry then break end
    redis.call('XDEL', log, entry[1])
    changes[#changes + 1], value_count = entry[2], value_count + 10 + #entry[2]
end
return changes
"""
_READ_STATE_SCRIPT = f"""{_CHECK_OWNER_LUA}
return {{redis.call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1][1], redis.call('HGETALL', state)}}
"""
_STOP_SCRIPT = _CHECK_OWNER_LUA + "return redis.call('UNLINK', log)"


def save_stream(connection: RedisConnection, stream_name: str, path: str | os.PathLike[str]) -> None:
    """Write the stream's committed state to a file that `Engine.load` opens."""
    store = _StreamCopy(connection, stream_name).copy_tables()
    write_stream_file(path, stream_name, ((table, scan_copied_table(store, table)) for table in Table))


class _StreamCopy:
    def __init__(self, connection: RedisConnection, stream_name: str) -> None:
        self._connection, self._tables, self._store = (
            connection,
            StreamTables(connection, stream_name),
            LocalStore(),
        )
        self._keys, self._token = self._tables.keys, os.urandom(8).hex()
        self._script_keys = [self._keys.change_log, self._keys.state]
        self._tables_by_key = {self._keys.get_table_key(table).encode(): table for table in Table}

    def copy_tables(self) -> LocalStore:
        version, cursor = self._tables.get_values(Table.STATE, ["format", "cursor"])
        self._generation = self._connection.generation
        self._start_id = self._connection.run_script(_START_SCRIPT, self._script_keys, self._token)
        if not self._start_id:
            raise Conflict(f"another snapshot of this stream is running: retry in {LOG_TTL_SECONDS} s")
        try:
            for table in Table:
                if table is not Table.STATE:
                    self._scan_table(table)
            last_id, state_values = self._run_as_owner(_READ_STATE_SCRIPT)
            while self._apply_changes(last_id):
                pass
        finally:
            with contextlib.suppress(StoreError):
                self._run_as_owner(_STOP_SCRIPT)
        if reference := self._connection.hash_key.read_reference():
            state_values += HASH_KEY_FIELD.encode(), reference.encode()
        self._write_values(Table.STATE, state_values)
        if version != b"%d" % FORMAT_VERSION and self._store.get_values(Table.STATE, ["cursor"]) != [cursor]:
            raise StateError("a worker of an earlier release changed the stream: upgrade it, and retry")
        return self._store

    def _scan_table(self, table: Table) -> None:
        cursor = None
        while cursor != 0:
            with self._connection.use_client() as redis:
                cursor, page = redis.hscan(
                    self._keys.get_table_key(table), cursor or 0, count=SCAN_PAGE_FIELDS
                )
            self._store.commit(ChangeSet({table: {key.decode(): value for key, value in page.items()}}))
            self._apply_changes(b"+")

    def _apply_changes(self, last_id: bytes) -> bool:
        """Apply one page of the log, up to entry `last_id`. Return False if the page is empty."""
        changes = self._run_as_owner(_POP_SCRIPT, last_id, LOG_PAGE_VALUES)
        for command, key, *values in changes:
            if command == b"HSET":
                self._write_values(self._tables_by_key[key], values)
            else:
                self._store.commit(
                    ChangeSet(deletes={self._tables_by_key[key]: list(map(bytes.decode, values))})
                )
        return bool(changes)

    def _write_values(self, table: Table, pairs: list[bytes]) -> None:
        self._store.commit(
            ChangeSet({table: dict(zip(map(bytes.decode, pairs[::2]), pairs[1::2], strict=True))})
        )

    def _run_as_owner(self, script: str, *arguments: bytes | int) -> Any:
        reply = self._connection.run_script(
            script, self._script_keys, self._start_id, self._token, *arguments
        )
        if reply is None or self._generation != self._connection.generation:
            raise Unavailable(
                "the snapshot was interrupted, because the stream was deleted, Redis restarted, or the "
                "change log expired: retry"
            )
        return reply
