"""Opens a stream for writing, migrating it first if it is in an older format.

The counters are converted in one commit, so a crash leaves the stream whole in one format or the other.
Records and timers, of which there can be millions, are converted when they are next read.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import msgspec

from stream_learner.migrations import streams
from stream_learner.migrations.versions import FORMAT_VERSION, make_corruption_error
from stream_learner.spec.model import load_spec
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.store import StateStore, Table
from stream_learner.state.stream_state import StreamState
lazy from stream_learner.spec.builder import LearnerSet


class WritableStore(StateStore, Protocol):
    def scan_table(self, table: Table) -> Iterator[tuple[bytes, bytes]]: ...
    def get_time_ms(self) -> float: ...
    def commit(self, change_set: ChangeSet) -> None: ...


class UpgradingStore:
    """Converts the values of `store` that are still in an older format, as they are read."""

    def __init__(self, store: StateStore, marker: bytes) -> None:
        self._store, self._upgrade_values = store, streams.make_value_upgrader(marker)
        self.get_total_bytes, self.finish_reads = store.get_total_bytes, store.finish_reads
        self.masker, self.replace_value, self.rewrite_log = (
            store.masker,
            store.replace_value,
            store.rewrite_log,
        )

    def get_values(self, table: Table, keys: Sequence[str]) -> Sequence[bytes | None]:
        return self._upgrade_values(table, keys, self._store.get_values(table, keys))

    def scan_page(self, table: Table, cursor: int, count: int) -> tuple[int, dict[str, bytes]]:
        cursor, page = self._store.scan_page(table, cursor, count)
        values = self._upgrade_values(table, list(page), list(page.values()))
        return cursor, {key: value or b"" for key, value in zip(page, values, strict=True)}


def open_store(store: WritableStore) -> StateStore:
    """Return a view of `store` in the current format."""
    try:
        migration = streams.plan_migration(store, int(store.get_time_ms()), _get_feature_types)
        if migration:
            store.commit(_build_change_set(migration))
    except (ValueError, KeyError, TypeError) as error:
        raise make_corruption_error(error) from error
    (marker,) = store.get_values(Table.STATE, [streams.MARKER_FIELD])
    return UpgradingStore(store, marker) if marker else store


def _get_feature_types(document: dict[str, Any]) -> dict[Any, Any]:
    return LearnerSet(load_spec(document), check_limits=False).schema.feature_types


def _build_change_set(migration: streams.Migration) -> ChangeSet:
    change_set = ChangeSet()
    change_set.deletes |= {Table(table): keys for table, keys in migration.deletes.items()}
    change_set.writes |= {Table(table): values for table, values in migration.writes.items()}
    change_set.writes[Table.STATE] |= msgspec.convert(migration.state, StreamState).encode()
    change_set.writes[Table.STATE]["format"] = b"%d" % FORMAT_VERSION
    return change_set
