"""Creates a stream, changes its spec in order with its input, and deletes it.

In the state hash, `given` is the latest submitted spec, and `spec` is the one in force at the cursor.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from stream_learner.errors import NotFound, VersionConflict
from stream_learner.features.values import FeatureName, FeatureType
from stream_learner.messages.outputs import Document
from stream_learner.migrations.versions import FORMAT_VERSION, check_format_version
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import STREAMS_KEY, StreamKeys
from stream_learner.redis_store.leases import notify_workers
from stream_learner.redis_store.outbox import schedule_archive_deletion
from stream_learner.redis_store.tables import RedisTables
from stream_learner.spec.model import SpecSource, load_spec, read_document, validate_author
from stream_learner.spec.plan import Plan, plan_spec_change, require_confirmation
from stream_learner.state.list_reader import validate_list_references
from stream_learner.state.loading import READ_FIELDS, decode_stream_state
from stream_learner.state.store import Table
from stream_learner.state.stream_state import StreamState
from stream_learner.state.submitted_spec import decode_submitted_spec
lazy from stream_learner.engine.spec_change import encode_initial_state
lazy from stream_learner.redis_store.backlog import scan_backlog
lazy from stream_learner.spec.builder import LearnerSet
lazy from stream_learner.state.window_counts import plan_stream_change

MIN_VERSIONS, MAX_VERSIONS = 20, 1000
MAX_HISTORY_BYTES = 50_000_000  # a large spec has fewer than MAX_VERSIONS

# A compare-and-set on `given` and its version. The last arguments are the fields of a new stream's state.
# The HDEL makes Redis accept a change at `maxmemory`, where a shorter label window is the way to free memory.
# The history's values are described in spec_history.py.
_SUBMIT_SCRIPT = f"""
local state, input, history = unpack(KEYS)
local expected_spec, old_version, old_record, spec, record_end, feature_types, kept_count = unpack(ARGV, 1, 7)
local stored_spec, stored_version = unpack(redis.call('HMGET', state, 'given', 'versions'))
if (stored_spec or '') ~= expected_spec or (stored_version or old_version) ~= old_version then return 0 end
local entry_id, time, version = '', redis.call('TIME'), old_version + 1
if expected_spec == '' then
    redis.call('HSET', state, 'spec', spec, unpack(ARGV, 8))
else
    redis.call('HDEL', state, '')
    entry_id = redis.call('XADD', input, '*', 'spec', spec)
    redis.call('HSETNX', history, old_version, old_record)
end
redis.call('HSET', state, 'given', spec, 'given_format', {FORMAT_VERSION}, 'given_kinds', feature_types)
redis.call('HSET', state, 'versions', version)
local record_start = string.format('["%s",%s,%s,', entry_id, time[1], time[2])
redis.call('HSET', history, version, record_start .. spec .. ',' .. record_end)
local dropped_version = version - kept_count
while redis.call('HDEL', history, dropped_version) == 1 do dropped_version = dropped_version - 1 end
return 1
"""
decode_feature_types = msgspec.msgpack.Decoder(dict[FeatureName, FeatureType]).decode


class StreamTables(RedisTables):
    """A TableReader. Reading Table.STATE raises if the stream is missing or is from a newer release."""

    def get_values(self, table: Table, keys: Sequence[str]) -> Sequence[bytes | None]:
        if table is not Table.STATE:
            return super().get_values(table, keys)
        version, *values = super().get_values(table, ["format", *keys])
        if version is None:
            raise make_missing_stream_error(self._stream_name)
        check_format_version(version)
        return list(values)

    def read_table(self, table: Table) -> dict[bytes, bytes]:
        with self._connection.use_client() as redis:
            return dict(redis.hgetall(self.keys.get_table_key(table)))

    def get_time_ms(self) -> int:
        """Return the current time by Redis's clock."""
        with self._connection.use_client() as redis:
            seconds, microseconds = redis.time()
        return int(seconds * 1000 + microseconds // 1000)

    def read_state(self) -> StreamState:
        return decode_stream_state(self.get_values(Table.STATE, READ_FIELDS))


class _LatestSpec(NamedTuple):
    version: int  # 0 if the stream does not exist
    encoded: bytes
    document: Document
    feature_types: bytes | None


def read_spec(connection: RedisConnection, stream_name: str) -> tuple[Document, int]:
    """Return the latest spec, as it was submitted, and its version."""
    if not (latest := _read_latest_spec(connection, stream_name)).version:
        raise make_missing_stream_error(stream_name)
    return latest.document, latest.version


def submit_spec(
    connection: RedisConnection,
    stream_name: str,
    source: SpecSource,
    *,
    restart: bool = False,
    force: bool = False,
    dry_run: bool = False,
    author: str | None = None,
    expected_version: int | None = None,
    note: str | None = None,
) -> Plan:
    """Store a spec. A dry run validates it fully, and returns the plan even if it needs confirmation.

    Raise VersionConflict unless the latest version is `expected_version`, which is 0 for no stream.
    """
    submitted_document, annotations = (
        connection.masker.mask_spec(read_document(source)),
        [validate_author(author), note and connection.masker.mask_text(note)],
    )
    tables = StreamTables(connection, stream_name)
    while True:
        latest = _read_latest_spec(connection, stream_name)
        if expected_version not in (None, latest.version):
            raise VersionConflict(
                f"the spec is at version {latest.version}, not {expected_version}: read it again, and "
                "repeat the change"
            )
        document, spec, old_spec, old_types = submitted_document, load_spec(submitted_document), None, None
        if latest.version:
            old_spec = load_spec(latest.document)
            document = old_spec.inherit_mature_setting(document)
            if (spec := load_spec(document)) == old_spec:
                plan, version = plan_spec_change(old_spec, spec), latest.version
                break
            old_types = (
                decode_feature_types(latest.feature_types)
                if latest.feature_types
                else LearnerSet(old_spec, check_limits=False).schema.feature_types
            )
        learner_set = LearnerSet(spec, old_types)
        validate_list_references(spec, old_spec, tables)
        if old_spec:
            backlog = scan_backlog(connection, tables.keys, learner_set.schema)
            plan = plan_stream_change(tables, old_spec, spec, tables.get_time_ms(), backlog)
        else:
            plan = plan_spec_change(None, spec)
        version = latest.version + 1
        if dry_run:
            break
        if old_spec:
            require_confirmation(old_spec, spec, plan, restart=restart, force=force)
        if _store_spec(connection, tables.keys, latest, document, annotations, learner_set):
            break
    if not dry_run:
        plan.version = version
        # On a cluster, the script cannot access STREAMS_KEY. If this fails, the same request repairs it.
        with connection.use_client() as redis:
            if not redis.sismember(STREAMS_KEY, stream_name):  # SADD is rejected at `maxmemory`
                redis.sadd(STREAMS_KEY, stream_name)
        notify_workers(connection)
    return plan


def delete_stream(connection: RedisConnection, stream_name: str) -> None:
    keys = StreamKeys(stream_name)
    schedule_archive_deletion(connection, stream_name)
    with connection.use_client() as redis:
        if not redis.srem(STREAMS_KEY, stream_name) + redis.unlink(
            *keys.redis_types, keys.change_log, *keys.rejected_ids, *keys.log_rewrite, keys.claims
        ):
            raise make_missing_stream_error(stream_name)
    notify_workers(connection)


def make_missing_stream_error(stream_name: str) -> NotFound:
    return NotFound(f"there is no stream named {stream_name!r}: send a spec to create it")


def _read_latest_spec(connection: RedisConnection, stream_name: str) -> _LatestSpec:
    with connection.use_client() as redis:
        format_version, version, encoded, spec_format, feature_types = redis.hmget(
            StreamKeys(stream_name).state, ["format", "versions", "given", "given_format", "given_kinds"]
        )
    check_format_version(format_version)
    if not encoded:
        return _LatestSpec(0, b"", {}, None)
    return _LatestSpec(int(version or 1), encoded, decode_submitted_spec(encoded, spec_format), feature_types)


def _store_spec(
    connection: RedisConnection,
    keys: StreamKeys,
    latest: _LatestSpec,
    document: Document,
    annotations: list[str | None],
    learner_set: LearnerSet,
) -> bool:
    """Return False if `latest` is no longer the latest spec."""
    encoded = msgspec.json.encode(document)
    return bool(
        connection.run_script(
            _SUBMIT_SCRIPT,
            [keys.state, keys.input, keys.get_table_key(Table.SUBMITTED_SPECS)],
            latest.encoded,
            latest.version,
            msgspec.json.encode(["", None, 0, latest.document]),  # for a stream that has no history yet
            encoded,
            msgspec.json.encode(annotations).removeprefix(b"["),
            msgspec.msgpack.encode(learner_set.schema.feature_types),
            max(MIN_VERSIONS, min(MAX_HISTORY_BYTES // len(encoded), MAX_VERSIONS)),
            *itertools.chain.from_iterable(encode_initial_state(learner_set).items()),
        )
    )
