"""A StateStore in memory, which spills its oldest items to a temporary SQLite file."""

import functools
import itertools
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from stream_learner.privacy.hash_key import HASH_KEY_FIELD, KeyReference, get_data_directory, get_key_setting
from stream_learner.privacy.masking import CardMasker
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.store import Log, Table

MAX_TABLE_BYTES = 200_000_000
ITEM_OVERHEAD_BYTES = 170  # Python's cost for a key and a value, beyond the value's length
KEYS_PER_QUERY = 900
_MEMORY_ONLY_TABLES = (Table.STATE, Table.HISTORY, Table.DECISION_HISTORY, Table.JOURNAL)


class LocalStore:
    def __init__(self) -> None:
        self.tables: dict[Table, dict[str, bytes]] = {table: {} for table in Table}
        self._database = sqlite3.connect("", check_same_thread=False)
        self._spilled_tables = set[Table]()
        self._unscanned_keys: list[str] = []
        self.masker = CardMasker(functools.cache(functools.partial(_load_hash_key, self.tables)))

    def __del__(self) -> None:
        self._database.close()

    def get_values(self, table: Table, keys: Sequence[str]) -> list[bytes | None]:
        values = list(map(self.tables[table].get, keys))
        if table not in self._spilled_tables:
            return values
        missing_keys = [key for key, value in zip(keys, values, strict=True) if value is None]
        return list(map(self._select(table, missing_keys, "value").get, keys, values))

    def get_total_bytes(self, table: Table, keys: Sequence[str]) -> int:
        items = self.tables[table]
        disk_keys = [key for key in keys if key not in items] if table in self._spilled_tables else []
        disk_bytes = sum(self._select(table, disk_keys, "length(value)").values())
        return disk_bytes + sum(map(len, filter(None, map(items.get, keys))))

    def scan_table(self, table: Table) -> Iterator[tuple[bytes, bytes]]:
        items = self.tables[table]
        if table in self._spilled_tables:
            rows = self._database.execute(f"SELECT key, value FROM {table}")
            yield from ((key.encode(), value) for key, value in rows if key not in items)
        yield from ((key.encode(), value) for key, value in items.items())

    def scan_page(self, table: Table, cursor: int, count: int) -> tuple[int, dict[str, bytes]]:
        """Only one scan can be in progress."""
        if not cursor:
            rows = self._database.execute(f"SELECT key FROM {table}") if table in self._spilled_tables else ()
            self._unscanned_keys = [
                *self.tables[table],
                *(key for (key,) in rows if key not in self.tables[table]),
            ]
        keys, self._unscanned_keys[-count:] = self._unscanned_keys[-count:], []
        items = zip(keys, self.get_values(table, keys), strict=True)
        return len(self._unscanned_keys), {key: value for key, value in items if value is not None}

    def replace_value(self, table: Table, key: str, old_value: bytes, value: bytes) -> bool:
        self.tables[table][key] = value  # there is no other writer
        return True

    def rewrite_log(self, log: Log, token: str, edit_lines: Callable[[bytes], bytes]) -> bool:
        return True  # the caller of `commit` keeps any logs

    def get_time_ms(self) -> float:
        return time.time() * 1000

    def finish_reads(self) -> None:
        pass

    def commit(self, change_set: ChangeSet) -> None:
        self.tables[Table.STATE].update(change_set.staged_writes)
        for table, keys in change_set.deletes.items():
            items = self.tables[table]
            for key in keys:
                items.pop(key, None)
            if table in self._spilled_tables:
                self._database.executemany(f"DELETE FROM {table} WHERE key = ?", zip(keys))
        for table, values in change_set.writes.items():
            self.tables[table].update(values)
            if values and table not in _MEMORY_ONLY_TABLES:
                self._spill_oldest(table, sum(map(len, values.values())) // len(values))

    def _select(self, table: Table, keys: list[str], expression: str) -> dict[str, Any]:
        selected: dict[str, Any] = {}
        for batch in itertools.batched(keys, KEYS_PER_QUERY, strict=False):
            query = f"SELECT key, {expression} FROM {table} WHERE key IN ({','.join('?' * len(batch))})"
            selected.update(self._database.execute(query, batch))
        return selected

    def _spill_oldest(self, table: Table, mean_value_bytes: int) -> None:
        """Move the oldest items to disk if the table is over its memory limit."""
        items = self.tables[table]
        max_bytes = MAX_TABLE_BYTES // 20 if table == Table.TIMERS else MAX_TABLE_BYTES
        capacity = max_bytes // (ITEM_OVERHEAD_BYTES + mean_value_bytes)
        if len(items) <= capacity:
            return
        self._database.execute(f"CREATE TABLE IF NOT EXISTS {table} (key TEXT PRIMARY KEY, value BLOB)")
        self._spilled_tables.add(table)
        oldest_keys = sorted(itertools.islice(items, len(items) - capacity * 3 // 4))
        rows = [(key, items.pop(key)) for key in oldest_keys]
        self._database.executemany(f"REPLACE INTO {table} VALUES (?, ?)", rows)


def _load_hash_key(tables: dict[Table, dict[str, bytes]]) -> bytes:
    """Return the key that the state refers to. The first card number adds the reference."""
    state, setting = tables[Table.STATE], get_key_setting()
    if HASH_KEY_FIELD not in state:
        reference = (
            KeyReference.from_setting(setting)
            if setting
            else KeyReference.from_directory(get_data_directory())
        )
        state[HASH_KEY_FIELD] = reference.encode()
    return KeyReference.decode(state[HASH_KEY_FIELD]).load_key(setting)
