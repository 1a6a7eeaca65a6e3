"""Reads a stream in any format without changing it, as the API and the client do."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from stream_learner.migrations.streams import (
    OLD_STATE_FIELDS,
    upgrade_record,
    upgrade_spec_versions,
    upgrade_stream_state,
)
from stream_learner.migrations.versions import check_format_version, make_corruption_error
from stream_learner.state.records import DecisionDetails, RecordStatus, decode_details, decode_headers
from stream_learner.state.spec_versions import SpecVersionState, decode_spec_version
from stream_learner.state.store import Table, TableReader
from stream_learner.state.stream_state import STATE_FIELDS, StreamState

READ_FIELDS = ["format", *STATE_FIELDS, *OLD_STATE_FIELDS]


class StoredEvent(NamedTuple):
    id: str
    record: bytes
    header: np.ndarray  # an array of one header
    state: StreamState
    version: SpecVersionState | None  # None if only a label has arrived
    details: DecisionDetails | None


def decode_stream_state(values: Sequence[bytes | None]) -> StreamState:
    """Decode the values of READ_FIELDS. Raise StateError if they are corrupt or from a newer release."""
    check_format_version(values[0])
    fields = dict(zip(READ_FIELDS, values, strict=True))
    try:
        if upgraded := upgrade_stream_state(fields):
            return msgspec.convert(upgraded, StreamState)
        return StreamState.decode([fields[name] for name in STATE_FIELDS])
    except (ValueError, KeyError, TypeError) as error:
        raise make_corruption_error(error) from None


def load_event(store: TableReader, event_id: str) -> StoredEvent | None:
    """Return None if the id is unknown, or if its record is deleted between the reads."""
    (record,) = store.get_values(Table.RECORDS, [event_id])
    values = store.get_values(Table.STATE, READ_FIELDS)  # read second, to include the record's features
    if not record:
        return None
    state, header = decode_stream_state(values), decode_headers([record := upgrade_record(record)])
    if header["status"][0] == RecordStatus.EARLY_LABEL:
        return StoredEvent(event_id, record, header, state, None, None)
    key = str(header["spec_version"][0])
    upgraded_versions = upgrade_spec_versions(dict(zip(READ_FIELDS, values, strict=True)))
    if not (version := upgraded_versions.get(key) or store.get_values(Table.SPEC_VERSIONS, [key])[0]):
        return None
    (details,) = store.get_values(Table.DECISION_DETAILS, [event_id])
    decoded_details = decode_details(details) if details else None
    return StoredEvent(event_id, record, header, state, decode_spec_version(version), decoded_details)
