"""Reads the events that precede a stream's outbox from the records that Redis still has."""

import itertools
from collections.abc import Iterator

import msgspec
import numpy as np

from stream_learner.archive.entries import ArchiveEntry, NewEvents, SpecRecord
from stream_learner.features.rows import FeatureRows
from stream_learner.features.values import FeatureName
from stream_learner.migrations.streams import upgrade_record
from stream_learner.redis_store.applied_versions import find_submitted_version
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.spec_store import StreamTables
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import COST_FEATURES, load_spec
from stream_learner.state.records import RecordStatus, decode_details, decode_features, decode_headers
from stream_learner.state.spec_versions import decode_spec_version
from stream_learner.state.store import Table

PAGE_EVENTS = 8000  # of one transaction
READ_KEYS = 1000  # of one Redis command


def read_backfill(connection: RedisConnection, stream_name: str, event_count: int) -> Iterator[ArchiveEntry]:
    """Yield the stream's spec versions, then what remains of its first `event_count` events, in order.

    The worker continues meanwhile. Its changes to these events are in the outbox, which is copied next.
    """
    tables = StreamTables(connection, stream_name)
    state, (stored_spec,) = tables.read_state(), tables.get_values(Table.STATE, ["spec"])
    document = msgspec.json.decode(stored_spec or b"")
    yield ArchiveEntry(
        versions=[
            SpecRecord(
                int(key),
                decode_spec_version(value),
                document if int(key) == state.spec.version else None,
                find_submitted_version(tables, state.spec, int(key)),
            )
            for key, value in tables.read_table(Table.SPEC_VERSIONS).items()
        ]
    )
    derived = LearnerSet(load_spec(document), state.spec.feature_types, check_limits=False).derived
    derived_names = {*derived.feature_names, *COST_FEATURES}
    for ids in itertools.batched(_list_event_ids(tables, event_count), PAGE_EVENTS, strict=False):
        if events := _read_events(tables, list(ids), event_count, derived_names):
            yield ArchiveEntry(events=events, updated_headers=events.headers, updated_ids=events.ids)


def _list_event_ids(tables: StreamTables, event_count: int) -> list[str]:
    sequence_numbers: dict[bytes, int] = {}
    for items in itertools.batched(tables.scan_table(Table.RECORDS), PAGE_EVENTS, strict=False):
        headers = decode_headers([upgrade_record(record) for _, record in items])
        pairs = zip((key for key, _ in items), headers["sequence_number"].tolist(), strict=True)
        sequence_numbers.update(itertools.compress(pairs, _select_events(headers, event_count)))
    return [key.decode() for key in sorted(sequence_numbers, key=sequence_numbers.__getitem__)]


def _read_events(
    tables: StreamTables, ids: list[str], event_count: int, derived_names: set[FeatureName]
) -> NewEvents | None:
    records = [value and upgrade_record(value) for value in _read_values(tables, Table.RECORDS, ids)]
    headers = decode_headers(records)
    if not (is_selected := _select_events(headers, event_count)).any():  # they have expired since the scan
        return None
    ids, headers = list(itertools.compress(ids, is_selected)), headers[is_selected]
    names = tables.read_state().spec.numeric_features  # read second, to include the records' features
    selected_records = list(filter(None, itertools.compress(records, is_selected)))
    rows = decode_features(selected_records, headers["numeric_count"], names)
    derived_columns = [name for name in names if name in derived_names]
    sent_values = np.where([name in derived_names for name in names], np.nan, rows.numeric_values)
    derived = FeatureRows(derived_columns, rows.select_columns(derived_columns).numeric_values)
    indices = np.flatnonzero(headers["has_details"]).tolist()
    values = _read_values(tables, Table.DECISION_DETAILS, [ids[index] for index in indices])
    details = {index: decode_details(value) for index, value in zip(indices, values, strict=True) if value}
    return NewEvents(ids, headers, FeatureRows(names, sent_values, rows.non_numeric), derived, details)


def _select_events(headers: np.ndarray, event_count: int) -> np.ndarray:
    return np.asarray(
        (headers["status"] > RecordStatus.EARLY_LABEL) & (headers["sequence_number"] < event_count)
    )


def _read_values(tables: StreamTables, table: Table, keys: list[str]) -> list[bytes | None]:
    pages = itertools.batched(keys, READ_KEYS, strict=False)
    return [value for page in pages for value in tables.get_values(table, page)]
