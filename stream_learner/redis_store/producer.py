"""Validates messages, and appends them atomically to a stream's input."""

import functools
import itertools
import time
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from stream_learner.errors import Backlogged, StateError
from stream_learner.features.schema import Schema
from stream_learner.features.values import FeatureName
from stream_learner.messages.batch import MessageBatch, Rejections
from stream_learner.messages.builder import find_invalid_times
from stream_learner.messages.encoder import EncodedEntries, encode_batch, encode_messages, find_rejections
from stream_learner.messages.message import Message
from stream_learner.migrations.feature_types import OLD_FEATURES_FIELD, upgrade_feature_types
from stream_learner.migrations.versions import accepts_binary_entries
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.redis_store.leases import GET_OWNER_LUA, NOTIFY_OWNER_LUA
from stream_learner.redis_store.spec_store import decode_feature_types, make_missing_stream_error

MAX_BACKLOG_BYTES = 1_000_000_000

_NO_STREAM, _TOO_MANY_BYTES, _OUTBOX_FULL = -1, -2, -3
# Returns 0, an error code, or the backlog if it is full; and the cause if the stream has stopped. The backlog
# is the number of entries, plus the `extra` messages that they hold after their first. The last arguments are
# each entry's data, `extra` and reply address.
# A full outbox stops only bulk input: a request with more than one message.
_APPEND_SCRIPT = f"""{GET_OWNER_LUA}{NOTIFY_OWNER_LUA}
local state, input, lease, archive = unpack(KEYS)
local max_backlog, max_bytes, require_stream, field = unpack(ARGV, 1, 4)
local format, extra, bytes = unpack(redis.call('HMGET', state, 'format', 'extra', 'backlog_bytes'))
local cause = redis.pcall('HEXISTS', lease, 'error') == 1 and get_owner(lease)[2] or ''
if require_stream == '1' and not format then return {{{_NO_STREAM}, cause}} end
local backlog = redis.call('XLEN', input) + (extra or 0)
if backlog >= tonumber(max_backlog) then return {{backlog, cause}} end
bytes = backlog > 0 and tonumber(bytes) or 0
if bytes >= tonumber(max_bytes) then return {{{_TOO_MANY_BYTES}, cause}} end
if ARGV[7] == '' and (#ARGV > 7 or ARGV[6] ~= '0') then
    local outbox_bytes, limit, paused, message =
        unpack(redis.call('HMGET', archive, 'bytes', 'limit', 'paused', 'error'))
    if limit and not paused and (tonumber(outbox_bytes) or 0) >= tonumber(limit) then
        return {{{_OUTBOX_FULL}, message or 'the archiver is behind, or no worker has an archive'}}
    end
end
for index = 5, #ARGV, 3 do
    local data, entry_extra, reply_address = unpack(ARGV, index, index + 2)
    bytes = bytes + #data
    if reply_address ~= '' then
        redis.call('XADD', input, '*', field, data, 'reply', reply_address)
    elseif entry_extra == '0' then
        redis.call('XADD', input, '*', field, data)
    else
        redis.call('XADD', input, '*', field, data, 'extra', entry_extra)
        redis.call('HINCRBY', state, 'extra', entry_extra)
    end
end
redis.call('HSET', state, 'backlog_bytes', bytes)
notify_owner(lease, input)
return {{0, cause}}
"""


class Producer:
    """Each method stores all of its messages or none, and raises Backlogged at `max_backlog` messages."""

    def __init__(self, connection: RedisConnection, stream_name: str, max_backlog: int) -> None:
        self._connection, self._stream_name, self._max_backlog = connection, stream_name, max_backlog
        self._keys = StreamKeys(stream_name)

    def send_messages(self, messages: Sequence[Message], *, require_stream: bool) -> None:
        schema, messages = self.read_schema(), self._connection.masker.mask_messages(messages)
        self.append_entries(
            encode_messages(messages, schema, self._validate_times), require_stream=require_stream
        )

    def send_batch(self, batch: MessageBatch) -> None:
        schema, version = self._read_schema_and_format()
        entries = encode_batch(self._connection.masker.mask_batch(batch), schema, self._validate_times)
        if not accepts_binary_entries(version):
            raise StateError(
                f"stream {self._stream_name!r} must be migrated before it accepts a frame or a file: "
                "start an upgraded worker"
            )
        self.append_entries(entries, require_stream=False)

    def append_entries(
        self, entries: EncodedEntries, *, require_stream: bool, reply_address: str = ""
    ) -> str:
        """Append `entries` without validating them. Return why the stream has stopped, or else ""."""
        values = [(data, b"%d" % (count - 1), reply_address) for data, count in entries.payloads]
        return self._run_append_script(entries.field, values, require_stream=require_stream)

    def append_requests(self, lines: Sequence[bytes], reply_addresses: Sequence[str]) -> str:
        """Like `append_entries`, for encoded events that each have a caller who waits for the prediction."""
        values = zip(lines, itertools.repeat(b"0"), reply_addresses, strict=False)
        return self._run_append_script("data", values, require_stream=True)

    def _run_append_script(
        self, field: str, values: Iterable[tuple[bytes, bytes, str]], *, require_stream: bool
    ) -> str:
        keys, limit = self._keys, self._max_backlog
        result, cause = self._connection.run_script(
            _APPEND_SCRIPT,
            [keys.state, keys.input, keys.lease, keys.archive],
            *(limit, MAX_BACKLOG_BYTES, int(require_stream), field),
            *itertools.chain.from_iterable(values),
        )
        if result == _NO_STREAM:
            raise make_missing_stream_error(self._stream_name)
        if result == _OUTBOX_FULL:
            raise Backlogged(
                f"the outbox has reached MAX_OUTBOX_BYTES, so bulk input waits: {cause.decode()}"
            )
        advice = f"the stream has stopped: {cause.decode()}" if cause else "try again shortly"
        if result == _TOO_MANY_BYTES:
            raise Backlogged(f"over {MAX_BACKLOG_BYTES:,} bytes of messages are waiting: {advice}")
        if result:
            raise Backlogged(f"{result:,} messages are waiting, and the limit is {limit:,}: {advice}")
        return str(cause.decode())

    def read_schema(self) -> Schema:
        return self._read_schema_and_format()[0]

    def find_rejection(self, message: Message, schema: Schema) -> str | None:
        """Return the reason for which the worker would reject `message`, whatever it has stored."""
        return find_rejections([message], [b""], schema, self._validate_times).get(0)

    def _read_schema_and_format(self) -> tuple[Schema, bytes | None]:
        with self._connection.use_client() as redis:
            version, *values = redis.hmget(self._keys.state, ["format", "given_kinds", OLD_FEATURES_FIELD])
        return _decode_schema(*values), version

    def _validate_times(self, times: np.ndarray) -> Rejections:
        """Redis's clock decides, but it is queried only if the local clock finds an invalid time."""
        if not find_invalid_times(times, int(time.time() * 1000)):
            return {}
        with self._connection.use_client() as redis:
            return find_invalid_times(times, redis.time()[0] * 1000)


@functools.lru_cache(maxsize=256)
def _decode_schema(stored_types: bytes | None, old_features: bytes | None) -> Schema:
    """Return enough of the stream's schema to reject a value that does not match its feature's type."""
    types: Mapping[FeatureName, str] = (
        decode_feature_types(stored_types) if stored_types else upgrade_feature_types(old_features)
    )
    numbers = [name for name in types if types[name] == "number"]
    return Schema(numbers, [name for name in types if types[name] == "category"], [])
