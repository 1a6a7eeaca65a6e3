"""The script that commits a batch atomically, and the encoding of a ChangeSet as that script's commands."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from stream_learner.messages.commands import encode_command
from stream_learner.metrics.schemas import Latency
from stream_learner.redis_store.keys import REPLY_CHANNEL_PREFIX, StreamKeys
from stream_learner.redis_store.retention import LogSize, Retention, build_xadd_arguments, encode_json_lines
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.store import Table

MAX_COMMAND_ARGUMENTS = 1000  # well below the limit of Lua's `unpack`
TRIM_INTERVAL_MS = 1000  # between the commits of input that also trim old predictions
_STREAM, _LOGGED_TABLE, _OTHER_HASH = "sth"  # the letters of keys. A snapshot's change log covers the tables.

_CHECK_FENCE_LUA = """
local lease, state = KEYS[1], KEYS[2]
local token, fencing_counter = unpack(redis.call('HMGET', lease, 'token', 'turn'))
if token ~= ARGV[1] or fencing_counter ~= ARGV[2] then return 0 end
"""
STAGED_WRITE_SCRIPT = f"""{_CHECK_FENCE_LUA}
redis.call('HDEL', lease, '')
redis.call('HSET', state, ARGV[3], ARGV[4])
return 1
"""
# KEYS is the lease, the state, the input, the change log, and the other keys that the commands use. ARGV is
# the token, the fencing counter, the expected cursor, the changes to `extra` and `backlog_bytes`, a letter
# for each key, and the commands. Returns 1, 0 if fenced, or a key that has the wrong type.
# Redis never rolls back, so everything that can fail is checked before the first write.
COMMIT_SCRIPT = f"""{_CHECK_FENCE_LUA}
local input, change_log, key_letters = KEYS[3], KEYS[4], ARGV[6]
local is_logged = redis.call('EXISTS', change_log) == 1
if (redis.call('HGET', state, 'cursor') or '0-0') ~= ARGV[3] then return 0 end
for index = 3, #KEYS do
    local key_type = redis.call('TYPE', KEYS[index]).ok
    local expected_type = key_letters:sub(index, index) == '{_STREAM}' and 'stream' or 'hash'
    if key_type ~= 'none' and key_type ~= expected_type then return KEYS[index] end
end
redis.call('HDEL', lease, 'error')
redis.call('HINCRBY', lease, 'turn', 1)
local start = 7
while start <= #ARGV do
    local command, index = ARGV[start], tonumber(ARGV[start + 1])
    local key = KEYS[index]
    local first, last = start + 3, start + 2 + ARGV[start + 2]
    if command == 'PUBLISH' then
        redis.pcall('PUBLISH', ARGV[first], ARGV[last])
    elseif command == 'TRIM_PREDICTIONS' then
        -- Record the last trimmed id, for `follow`. XREVRANGE alone would scan a log that has no old entry.
        if redis.call('XRANGE', key, '-', ARGV[first], 'COUNT', 1)[1] then
            local last_trimmed = redis.call('XREVRANGE', key, ARGV[first], '-', 'COUNT', 1)[1]
            redis.call('XTRIM', key, 'MINID', ARGV[last])
            redis.call('HSET', state, 'forgotten', last_trimmed[1])
        end
    else
        redis.call(command, key, unpack(ARGV, first, last))
        if is_logged and key_letters:sub(index, index) == '{_LOGGED_TABLE}' then
            local change = {{command, key, unpack(ARGV, first, last)}}
            if #change % 2 == 1 then change[#change + 1] = ARGV[last] end  -- XADD takes pairs
            redis.call('XADD', change_log, '*', unpack(change))
        end
    end
    start = last + 1
end
if redis.call('XLEN', input) == 0 then
    redis.call('HDEL', state, 'extra', 'backlog_bytes')
    return 1
end
for field, change in pairs({{extra = ARGV[4], backlog_bytes = ARGV[5]}}) do
    if redis.call('HINCRBY', state, field, change) < 0 then redis.call('HDEL', state, field) end
end
return 1
"""
type Command = tuple[str, str, Sequence[Any]]  # name, key (or "") and arguments


class CommitEncoder:
    """Maintains the state fields that describe commits, starting from their stored values."""

    def __init__(
        self, keys: StreamKeys, retention: Retention, latency: bytes | None, log_size: bytes | None
    ) -> None:
        self._keys, self._retention = keys, retention
        self._table_keys = {table: keys.get_table_key(table) for table in Table}
        self._key_letters = (
            dict.fromkeys([*keys.redis_types, keys.change_log], _STREAM)
            | {key: _OTHER_HASH for key, key_type in keys.redis_types.items() if key_type == "hash"}
            | {key: _LOGGED_TABLE for key in self._table_keys.values() if key != keys.state}
        )
        self._next_trim_ms = 0.0
        self._latency = msgspec.json.decode(latency or b"{}", type=Latency)
        self._rejection_log_size = msgspec.json.decode(log_size or b"[]", type=LogSize)

    def encode_commands(
        self, change_set: ChangeSet, cursor: bytes, now_ms: float, extra_commands: Sequence[Command] = ()
    ) -> tuple[list[str], list[Any]]:
        """Return the script's keys, and the keys' letters followed by the commands, in one flat list.

        A command is its name, its key's index, its argument count and its arguments.
        """
        keys = self._keys
        key_indices = {keys.lease: 1, keys.state: 2, keys.input: 3, keys.change_log: 4}
        encoded: list[Any] = [""]
        for name, key, arguments in (*extra_commands, *self._build_commands(change_set, cursor, now_ms)):
            encoded += name, key_indices.setdefault(key or keys.state, len(key_indices) + 1), len(arguments)
            encoded += arguments
        encoded[0] = "".join(map(self._key_letters.__getitem__, key_indices))
        return list(key_indices), encoded

    def _build_commands(self, change_set: ChangeSet, cursor: bytes, now_ms: float) -> Iterator[Command]:
        keys, retention, state_fields = self._keys, self._retention, change_set.writes[Table.STATE]
        state_fields["cursor"] = cursor
        for arguments in build_xadd_arguments(change_set.mistakes, retention.mistake_lines):
            yield "XADD", keys.mistakes, arguments
        if change_set.rejections:
            limits = retention.rejection_lines, self._rejection_log_size, retention.rejection_bytes
            for arguments in build_xadd_arguments(change_set.rejections, *limits):
                yield "XADD", keys.rejected, arguments
            state_fields["rejected_extent"] = msgspec.json.encode(self._rejection_log_size)
        if change_set.predictions and change_set.entries:
            times = [entry.arrival_time for entry in change_set.entries if entry.data or entry.columns]
            for arrival_time, group in itertools.groupby(times):
                self._latency.add_samples(now_ms - arrival_time, len(list(group)))
            state_fields["latency"] = msgspec.json.encode(self._latency)
        if change_set.predictions:
            yield "XADD", keys.predictions, ["*", "data", encode_json_lines(list(change_set.predictions))]
        if now_ms >= self._next_trim_ms or not change_set.entries:
            self._next_trim_ms = now_ms + min(TRIM_INTERVAL_MS, retention.predictions_ms // 100)
            oldest_time = max(1, int(now_ms) - retention.predictions_ms)
            yield "TRIM_PREDICTIONS", keys.predictions, [oldest_time - 1, oldest_time]
        for table, fields in change_set.deletes.items():
            if fields:
                yield from _split_command("HDEL", self._table_keys[table], fields)
        for table, values in change_set.writes.items():
            if values:
                arguments = list(itertools.chain.from_iterable(values.items()))
                yield from _split_command("HSET", self._table_keys[table], arguments)
        if change_set.entries:
            yield "XTRIM", keys.input, ["MINID", cursor]
            yield "XDEL", keys.input, [cursor]
        if change_set.next_command:
            command, address = encode_command(change_set.next_command), change_set.entries[0].reply_address
            yield "XADD", keys.input, ["*", "command", command, "reply", address or b""]
            yield "HINCRBY", keys.state, ["backlog_bytes", len(command)]
        for address, reply in change_set.replies:
            client_id, _, request_id = address.partition(b" ")
            channel = REPLY_CHANNEL_PREFIX.encode() + client_id
            yield "PUBLISH", "", [channel, request_id + b" " + msgspec.json.encode(reply)]


def _split_command(name: str, key: str, arguments: Sequence[Any]) -> Iterator[Command]:
    for start in range(0, len(arguments), MAX_COMMAND_ARGUMENTS):
        yield name, key, arguments[start : start + MAX_COMMAND_ARGUMENTS]
