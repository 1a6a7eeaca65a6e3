"""The entry points that bring a stream's stored data to the current format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec

from stream_learner.migrations import v1_to_v2, v2_to_v3

OLD_STATE_FIELDS = [*v1_to_v2.STATE_FIELDS, *v2_to_v3.STATE_FIELDS]
MARKER_FIELD = "migrated"  # of the state: present if records or timers can still be in an older format

_NO_MAX_TIME = 2**62

type StoredFields = Mapping[str, bytes | None]
type StoredValues = Sequence[bytes | None]


class OldStore(Protocol):
    def get_values(self, table: Any, keys: Sequence[str]) -> StoredValues: ...
    def scan_table(self, table: Any) -> Iterator[tuple[bytes, bytes]]: ...


class Migration(NamedTuple):
    state: dict[str, Any]  # the plain form of a StreamState
    writes: dict[str, dict[str, bytes]]
    deletes: dict[str, list[str]]


def upgrade_record(stored: bytes, max_time: int = _NO_MAX_TIME) -> bytes:
    return v2_to_v3.convert_record(v1_to_v2.convert_record(stored, max_time))


def upgrade_stream_state(fields: StoredFields) -> dict[str, Any] | None:
    """Return the plain form of a StreamState, or None if `fields` are in the current format."""
    match fields["format"]:
        case b"1":
            return v2_to_v3.convert_state(v1_to_v2.convert_state(fields)[0])
        case b"2":
            return v2_to_v3.convert_state(v2_to_v3.decode_state(fields))
    return None


def upgrade_spec_versions(fields: StoredFields) -> dict[str, bytes]:
    """Return the encoded spec versions that an older format kept among the state's `fields`."""
    return v1_to_v2.encode_versions(v1_to_v2.convert_state(fields)[1]) if fields["format"] == b"1" else {}


def upgrade_submitted_spec(document: dict[str, Any], stored_format: bytes | None) -> dict[str, Any]:
    """Make explicit the defaults that have changed since `document` was submitted in `stored_format`."""
    return document if stored_format else v1_to_v2.convert_spec(document)


def plan_migration(
    store: OldStore, now_ms: int, get_feature_types: Callable[[dict[str, Any]], dict[Any, Any]]
) -> Migration | None:
    """Return the changes that migrate a stream, or None if it is in the current format."""
    names = ["format", "spec", "given", "chunks", "cursor", MARKER_FIELD, *OLD_STATE_FIELDS]
    fields = dict(zip(names, store.get_values("state", names), strict=True))
    if fields["format"] == b"1":
        migration = _plan_format_1_migration(store, fields, now_ms, get_feature_types)
    elif state := upgrade_stream_state(fields):
        marker = fields[MARKER_FIELD] or msgspec.json.encode({"chunks": 0, "time": _NO_MAX_TIME})
        writes = {"state": {"spec": fields["spec"] or b"", MARKER_FIELD: marker}}
        migration = Migration(state, writes, {"state": v2_to_v3.STATE_FIELDS})
    else:
        return None
    state_writes = migration.writes["state"]
    spec = v2_to_v3.convert_spec(
        *(msgspec.json.decode(text or b"") for text in (state_writes["spec"], fields["given"]))
    )
    state_writes["spec"] = msgspec.json.encode(spec)
    migration.state["spec_state"]["enforced"] = None if spec["enforced"] == "auto" else spec["enforced"]
    return migration


def _plan_format_1_migration(
    store: OldStore,
    fields: StoredFields,
    now_ms: int,
    get_feature_types: Callable[[dict[str, Any]], dict[Any, Any]],
) -> Migration:
    spec = v1_to_v2.convert_spec(msgspec.json.decode(fields["spec"] or b""))
    state, versions = v1_to_v2.convert_state(fields)
    state["kinds"] = get_feature_types(spec)
    v1_to_v2.set_watermark(state, fields["cursor"], now_ms)
    v1_to_v2.count_records(state, versions, store.scan_table("events"))
    marker = {"chunks": state["counts"]["chunks"], "time": now_ms}
    keys = list(map(str, range(int(fields["chunks"] or 0))))
    chunks = zip(keys, store.get_values("journal", keys), strict=True)
    writes = {
        "state": {"spec": msgspec.json.encode(spec), MARKER_FIELD: msgspec.json.encode(marker)},
        "epochs": v1_to_v2.encode_versions(versions, keep_unused=False),
        "journal": {
            key: v1_to_v2.convert_journal(chunk or b"", len(spec["learners"])) for key, chunk in chunks
        },
    }
    deletes = {"state": [*v1_to_v2.STATE_FIELDS, "entries"], "history": ["now"]}
    return Migration(v2_to_v3.convert_state(state), writes, deletes)


def make_value_upgrader(marker: bytes) -> Callable[[str, Sequence[str], StoredValues], StoredValues]:
    """Return a function of a table, keys and their stored values, which converts the values."""
    decoded = msgspec.json.decode(marker)
    # Format 1 let an entry's id move time into the future, so stored times are capped.
    old_chunk_count, max_time = decoded["chunks"], decoded["time"]

    def upgrade_values(table: str, keys: Sequence[str], values: StoredValues) -> StoredValues:
        if table == "events":
            return [value and upgrade_record(value, max_time) for value in values]
        if table == "deadlines":
            return [
                v1_to_v2.convert_timers(value, max_time) if value and int(key) < old_chunk_count else value
                for key, value in zip(keys, values, strict=True)
            ]
        return values

    return upgrade_values
