"""Translates a record's spec version, which counts the applied specs, to the version that users see.

The two can drift apart, because a worker can reject a submitted spec, or apply it early to recover.
"""

import msgspec

from stream_learner.redis_store.spec_history import StoredVersion
from stream_learner.state.store import Table, TableReader
from stream_learner.state.stream_state import MAX_SPEC_HISTORY, SpecState


def find_submitted_version(tables: TableReader, state: SpecState, applied_version: int) -> int | None:
    """Return the number of `applied_version` in the spec's history, or None if that no longer has it."""
    index = len(state.applied_specs) - 1 - (state.version - applied_version)
    if index < 0:
        return 1 if index == -1 and len(state.applied_specs) < MAX_SPEC_HISTORY else None
    latest_number = int(tables.get_values(Table.STATE, ["versions"])[0] or 1)
    if not (entry_id := state.applied_specs[index].entry_id):  # a recovery applies the latest spec
        return latest_number if applied_version == state.version else None
    for number in range(latest_number, 0, -1):
        if not (value := tables.get_values(Table.SUBMITTED_SPECS, [str(number)])[0]):
            break
        if msgspec.json.decode(value, type=StoredVersion).entry_id == entry_id:
            return number
    return None
