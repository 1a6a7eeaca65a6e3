"""Converts between a stream's tables as the engine sees them, and as Redis holds them."""

import itertools
import operator
from collections.abc import Iterator, Sequence

from stream_learner.redis_store.compact.buffers import locate_items, pack_items
from stream_learner.redis_store.compact.profile_codec import pack_states, unpack_states
from stream_learner.redis_store.compact.record_pages import PAGE_BYTES, RecordPages, ValueReader
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.local_store import LocalStore
from stream_learner.state.records import HEADER_BYTES
from stream_learner.state.store import Table, TableChanges

MAX_CACHED_BYTES = 16_000_000
CACHE_ITEM_BYTES = 150  # Python's cost for a key and a value, beyond the value's length


class CompactTables:
    """A TableReader over `read_fields`, which returns the stored values. See RecordPages for the option.

    It caches the profile states that it has converted, so after `convert_changes` it must be the only writer.
    """

    def __init__(self, read_fields: ValueReader, *, has_old_records: bool = True) -> None:
        self._read_fields = read_fields
        self.pages = RecordPages(read_fields, has_old_records=has_old_records)
        self._states: dict[str, bytes] = {}

    def get_values(self, table: Table, keys: Sequence[str]) -> Sequence[bytes | None]:
        if table is Table.RECORDS:
            return self.pages.get_records(keys)
        if table is not Table.PROFILES:
            return self._read_fields(table, keys)
        states = list(map(self._states.get, keys))
        if None not in states:
            return states
        missing_keys = list(itertools.compress(keys, map(operator.not_, states)))
        stored_states = iter(unpack_states(self._read_fields(table, missing_keys)))
        return [state or next(stored_states) for state in states]

    def convert_changes(self, changes: TableChanges) -> None:
        """Convert `changes` in place to the stored form. They must then be committed."""
        self.pages.convert_changes(changes)
        for key in changes.deletes.get(Table.PROFILES, ()):
            self._states.pop(key, None)
        if states := changes.writes.get(Table.PROFILES):
            values = list(states.values())
            self._states |= states
            if len(self._states) * (CACHE_ITEM_BYTES + max(map(len, values))) > MAX_CACHED_BYTES:
                self._states = {}
            changes.writes[Table.PROFILES] = dict(zip(states, pack_states(values), strict=True))

    def clear_caches(self) -> None:
        self._states = {}
        self.pages.clear_cache()


def scan_copied_table(store: LocalStore, table: Table) -> Iterator[tuple[bytes, bytes]]:
    """Yield the engine's view of `table`, where `store` is a copy of the Redis hashes."""
    if table is Table.PROFILES:
        yield from ((key, unpack_states([value])[0] or b"") for key, value in store.scan_table(table))
    elif table is not Table.RECORD_PAGES:
        yield from store.scan_table(table)
    if table is Table.RECORDS:
        pages, cursor = RecordPages(store.get_values, has_old_records=False), None
        while cursor != 0:
            cursor, records = pages.scan_records(cursor or 0)
            yield from zip(map(str.encode, records), records.values(), strict=True)


def compile_table_kernels() -> None:
    locate_items(pack_items([]))
    store, records = LocalStore(), dict.fromkeys(map(str, range(PAGE_BYTES)), bytes(HEADER_BYTES))
    change_set = ChangeSet({Table.RECORDS: records, Table.PROFILES: {"key": b"state"}})
    CompactTables(store.get_values).convert_changes(change_set)
    store.commit(change_set)
    for table in Table:
        list(scan_copied_table(store, table))
