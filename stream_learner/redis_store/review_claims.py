"""Claims on the review queue, so that two reviewers are never given the same event.

The hash `claims` has two kinds of field. Expiry times follow Redis's clock.

- "c:EVENT_ID" is a claim, with the value "EXPIRY_MS REVIEWER".
- "v:EVENT_ID" is a verdict that may still be in the stream's input, with the value "EXPIRY_MS REVISION".
"""

from collections.abc import Sequence
from typing import NamedTuple

from stream_learner.errors import Backlogged
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import StreamKeys

CLAIM_DURATION_MS = 600_000
MAX_CLAIMS = 1000  # and as many pending verdicts, because each script reads the whole hash

# Deletes the expired fields, and loads the others into `values[kind][id]`.
_LOAD_LUA = """
local key, time = KEYS[1], redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local fields, values, counts = redis.call('HGETALL', key), {c = {}, v = {}}, {c = 0, v = 0}
for index = 1, #fields, 2 do
    local field, value = fields[index], fields[index + 1]
    local kind, separator = string.sub(field, 1, 1), string.find(value, ' ', 1, true)
    if tonumber(string.sub(value, 1, separator - 1)) <= now then
        redis.call('HDEL', key, field)
    else
        values[kind][string.sub(field, 3)], counts[kind] = string.sub(value, separator + 1), counts[kind] + 1
    end
end
local function set_field(field, text, duration)
    redis.call('HSET', key, field, string.format('%.0f ', now + duration) .. text)
    redis.call('PEXPIRE', key, duration)
    return now + duration
end
local function release_claim(reviewer)
    for id, holder in pairs(values.c) do
        if holder == reviewer then counts.c = counts.c - redis.call('HDEL', key, 'c:' .. id) end
    end
end
"""
_READ_SCRIPT = f"""{_LOAD_LUA}
local claims, pending_ids = {{}}, {{}}
for id, holder in pairs(values.c) do claims[#claims + 1] = {{id, holder}} end
for id in pairs(values.v) do pending_ids[#pending_ids + 1] = id end
return {{claims, pending_ids}}
"""
# Returns the id and the expiry time; nothing if every candidate is taken; or 0 at the limit.
_ACQUIRE_SCRIPT = f"""{_LOAD_LUA}
local reviewer, duration, max_count, skips_pending = unpack(ARGV, 1, 4)
for index = 5, #ARGV do
    local id = ARGV[index]
    if (values.c[id] or reviewer) == reviewer and not (values.v[id] and skips_pending == '1') then
        release_claim(reviewer)
        if counts.c >= tonumber(max_count) then return 0 end
        return {{id, set_field('c:' .. id, reviewer, duration)}}
    end
end
return {{}}
"""
_RELEASE_SCRIPT = f"{_LOAD_LUA} release_claim(ARGV[1])"
_RESERVE_SCRIPT = f"""{_LOAD_LUA}
local id, min_revision, duration, max_count = unpack(ARGV)
local revision = math.max(tonumber(min_revision), (values.v[id] or -1) + 1)
if values.v[id] or counts.v < tonumber(max_count) then
    set_field('v:' .. id, string.format('%.0f', revision), duration)
end
return revision
"""
# A verdict that was applied also ends the claim on its event.
_CLEAR_SCRIPT = f"""{_LOAD_LUA}
local id, revision, is_applied = unpack(ARGV)
if values.v[id] == revision then redis.call('HDEL', key, 'v:' .. id) end
if is_applied == '1' then redis.call('HDEL', key, 'c:' .. id) end
"""


class Claim(NamedTuple):
    event_id: str
    expires_at: int


class ClaimState(NamedTuple):
    reviewers_by_id: dict[str, str]
    pending_verdict_ids: set[str]


class ReviewClaims:
    """A reviewer holds at most one claim, and an event has at most one."""

    def __init__(self, connection: RedisConnection, stream_name: str) -> None:
        self._connection, self._keys = connection, [StreamKeys(stream_name).claims]

    def read_state(self) -> ClaimState:
        claims, pending_ids = self._connection.run_script(_READ_SCRIPT, self._keys)
        reviewers = {event_id.decode(): reviewer.decode() for event_id, reviewer in claims}
        return ClaimState(reviewers, {event_id.decode() for event_id in pending_ids})

    def acquire_first(self, reviewer: str, event_ids: Sequence[str], *, skip_pending: bool) -> Claim | None:
        """Claim the first of `event_ids` that no other reviewer holds, in place of any earlier claim."""
        arguments = (reviewer, CLAIM_DURATION_MS, MAX_CLAIMS, int(skip_pending), *event_ids)
        reply = self._connection.run_script(_ACQUIRE_SCRIPT, self._keys, *arguments)
        if reply == 0:
            raise Backlogged(f"{MAX_CLAIMS:,} events are claimed, which is the limit: retry shortly")
        return Claim(reply[0].decode(), reply[1]) if reply else None

    def release_claim(self, reviewer: str) -> None:
        self._connection.run_script(_RELEASE_SCRIPT, self._keys, reviewer)

    def reserve_revision(self, event_id: str, min_revision: int) -> int:
        """Record a pending verdict. Its revision exceeds those of the event's other pending verdicts."""
        arguments = (event_id, min_revision, CLAIM_DURATION_MS, MAX_CLAIMS)
        return int(self._connection.run_script(_RESERVE_SCRIPT, self._keys, *arguments))

    def clear_revision(self, event_id: str, revision: int, *, is_applied: bool) -> None:
        """Delete the record of a pending verdict, unless a later one has replaced it."""
        self._connection.run_script(_CLEAR_SCRIPT, self._keys, event_id, revision, int(is_applied))
