"""Reads the versions of a stream's spec, and returns to an earlier one."""

from collections.abc import Sequence

import msgspec

from stream_learner.errors import InvalidInput, NotFound
from stream_learner.messages.outputs import Document
from stream_learner.metrics.schemas import SpecVersion
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.spec_store import MAX_VERSIONS, StreamTables, read_spec, submit_spec
from stream_learner.spec.difference import find_spec_changes
from stream_learner.spec.model import Spec
from stream_learner.spec.plan import Plan
from stream_learner.state.store import Table
from stream_learner.state.stream_state import AppliedSpec


class StoredVersion(msgspec.Struct, array_like=True):
    """A value of Table.SUBMITTED_SPECS, in JSON. A version from before the table existed has no time."""

    entry_id: str  # empty for the first version
    seconds: int | None
    microseconds: int
    document: Document
    author: str | None = None
    note: str | None = None


def read_spec_history(
    connection: RedisConnection, stream_name: str, *, before: int | None = None, limit: int = 20
) -> list[SpecVersion]:
    """Return the versions below `before`, newest first."""
    if not 1 <= limit <= MAX_VERSIONS:
        raise InvalidInput(f"`limit` must be from 1 to {MAX_VERSIONS:,}, got {limit}")
    tables, (document, latest) = StreamTables(connection, stream_name), read_spec(connection, stream_name)
    numbers = range(latest if before is None else min(latest, before - 1), 0, -1)[: limit + 1]
    stored = _read_versions(tables, numbers)
    if latest in numbers:
        stored.setdefault(latest, StoredVersion("", None, 0, document))
    specs = {number: msgspec.convert(version.document, Spec) for number, version in stored.items()}
    applied_specs = [AppliedSpec("", None, 0, 0), *tables.read_state().spec.applied_specs]
    applied_by_id = {applied.entry_id: applied for applied in applied_specs}
    (cursor,) = tables.get_values(Table.STATE, ["cursor"])
    versions = []
    for number in filter(stored.__contains__, numbers[:limit]):
        item = stored[number]
        version = SpecVersion(
            version=number,
            time=item.seconds and item.seconds * 1000 + item.microseconds // 1000,
            pending=_parse_entry_id(item.entry_id) > _parse_entry_id((cursor or b"").decode()),
            author=item.author,
            note=item.note,
            difference=find_spec_changes(specs[number - 1], specs[number]) if number - 1 in specs else [],
            spec=item.document,
        )
        if item.seconds and (applied := applied_by_id.get(item.entry_id)):
            version.clock, version.events = applied.watermark, applied.event_count
            version.labelled = applied.labelled_count
        versions.append(version)
    return versions


def read_spec_version(connection: RedisConnection, stream_name: str, version: int) -> Document:
    """Return the spec of `version`, or raise NotFound."""
    document, latest = read_spec(connection, stream_name)
    if version == latest:
        return document
    if stored := _read_versions(StreamTables(connection, stream_name), [version]):
        return stored[version].document
    cause = "it is no longer kept" if 0 < version < latest else f"the latest is {latest}"
    raise NotFound(f"stream {stream_name!r} has no spec version {version}: {cause}")


def roll_back_spec(
    connection: RedisConnection,
    stream_name: str,
    version: int,
    *,
    restart: bool = False,
    force: bool = False,
    dry_run: bool = False,
    author: str | None = None,
    expected_version: int | None = None,
) -> Plan:
    """Submit the spec of an earlier `version`, as a new version."""
    document = read_spec_version(connection, stream_name, version)
    if "mature" in read_spec(connection, stream_name)[0]:  # a spec without this key would inherit its value
        document.setdefault("mature", "auto")
    return submit_spec(
        connection,
        stream_name,
        document,
        restart=restart,
        force=force,
        dry_run=dry_run,
        author=author,
        expected_version=expected_version,
        note=f"rollback to version {version}",
    )


def _read_versions(tables: StreamTables, numbers: Sequence[int]) -> dict[int, StoredVersion]:
    values = tables.get_values(Table.SUBMITTED_SPECS, list(map(str, numbers))) if numbers else []
    pairs = zip(numbers, values, strict=True)
    return {number: msgspec.json.decode(value, type=StoredVersion) for number, value in pairs if value}


def _parse_entry_id(entry_id: str) -> list[int]:
    return [int(part) for part in entry_id.split("-") if part]
