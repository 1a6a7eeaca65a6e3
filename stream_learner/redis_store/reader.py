"""Reads what workers have committed. Results are plain dicts, with the fields of `metrics.schemas`."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from stream_learner.errors import NotFound, StateError, StoreError, Unavailable
from stream_learner.messages.outputs import Document, Mistake
from stream_learner.metrics.builder import build_event_status, build_metrics
from stream_learner.metrics.history import build_history
from stream_learner.metrics.schemas import Latency, StreamStatus
from stream_learner.redis_store.connection import RedisConnection, retry_until_timeout
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.redis_store.leases import GET_OWNER_LUA, list_stream_names
from stream_learner.redis_store.log_pagination import decode_json_lines, read_page
from stream_learner.redis_store.outages import describe_rejected_write
from stream_learner.redis_store.outbox import GET_OUTBOX_STATUS_LUA, add_outbox_status
from stream_learner.redis_store.rejected_ids import find_rejection_reason
from stream_learner.redis_store.spec_store import StreamTables, make_missing_stream_error
from stream_learner.state.loading import READ_FIELDS, decode_stream_state, load_event
from stream_learner.state.store import Table
from stream_learner.state.submitted_spec import decode_submitted_spec

REJECTION_SEARCH_SECONDS = 0.25  # for an id that has no event

# One script, so that a backlog of 0 always comes with the metrics of the last commit. XINFO copies the first
# and last entries, which would block Redis if they were huge, so it is skipped then. HSETNX of an existing
# field changes nothing, but fails as new input would.
_STATUS_SCRIPT = f"""{GET_OWNER_LUA}{GET_OUTBOX_STATUS_LUA}
local state, lease, input, outbox, archive = unpack(KEYS)
local length, entries_added = 0, 0
if redis.call('TYPE', input).ok == 'stream' then
    length = redis.call('XLEN', input)
    local input_bytes = length > 0 and redis.pcall('MEMORY', 'USAGE', input, 'SAMPLES', 1)
    if ARGV[1] == 'full' and (type(input_bytes) ~= 'number' or input_bytes < 8e6 * length) then
        local info = redis.call('XINFO', 'STREAM', input)
        for index = 1, #info, 2 do
            if info[index] == 'entries-added' then entries_added = info[index + 1] end
        end
    end
end
local values = redis.call('HMGET', state, 'latency', 'extra', 'fallbacks', unpack(ARGV, 2))
local write_reply = redis.call('HEXISTS', state, 'format') == 1 and redis.pcall('HSETNX', state, 'format', '')
local write_error = type(write_reply) == 'table' and write_reply.err or ''
return {{values, get_owner(lease), length, entries_added, write_error, get_outbox_status(outbox, archive)}}
"""


class StreamReader:
    """The read-only methods of `Client`."""

    def __init__(self, connection: RedisConnection, retry_timeout: float) -> None:
        self._connection, self._retry_timeout = connection, retry_timeout

    def ping(self) -> None:
        """Raise StoreError unless Redis accepts writes."""
        self._connection.ping()

    def streams(self) -> list[Document]:
        """Return the status of every stream. An unreadable stream has only its name and the error."""
        statuses = []
        for name in list_stream_names(self._connection):
            try:
                with contextlib.suppress(NotFound):
                    statuses.append(self.status(name))
            except Unavailable:
                raise
            except (StateError, StoreError) as error:
                statuses.append(_convert_to_document(StreamStatus(name, None, str(error))))
        return statuses

    def status(self, name: str, *, quick: bool = False) -> Document:
        """Return the stream's owner, latency and metrics, and an error if it has stopped or Redis is full.

        Use `quick` to poll during a backlog: it leaves `trimmed` at 0, so Redis copies no input entry.
        """
        keys = StreamKeys(name)
        script_keys = [keys.state, keys.lease, keys.input, keys.outbox, keys.archive]
        fields, lease, length, entries_added, write_error, outbox = self._connection.run_script(
            _STATUS_SCRIPT, script_keys, "quick" if quick else "full", *READ_FIELDS
        )
        latency, extra, fallbacks, *values = fields
        if values[0] is None:
            raise make_missing_stream_error(name)
        state, (owner, error) = decode_stream_state(values), (text and text.decode() for text in lease)
        metrics = build_metrics(name, state)
        metrics.backlog = length and length + int(extra or 0)
        metrics.trimmed = max(0, entries_added - length - state.position.entry_count)
        metrics.error = error or msgspec.UNSET
        error = error or describe_rejected_write(write_error.decode(errors="replace"))
        status = StreamStatus(name, owner, error, metrics.backlog, metrics=metrics)
        status.blocks_enforced = metrics.blocks_enforced
        status.latency = msgspec.json.decode(latency or b"{}", type=Latency)
        status.heard_at = state.monitoring.last_message_time
        status.fallbacks = int(fallbacks or 0)
        add_outbox_status(status, self._connection, outbox)
        return _convert_to_document(status)

    def metrics(self, name: str) -> Document:
        metrics: Document = self.status(name)["metrics"]
        return metrics

    def spec(self, name: str) -> Document:
        """Return the latest spec, as it was submitted."""
        spec, spec_format = self._read_state_fields(name, "given", "given_format")
        return decode_submitted_spec(spec or b"", spec_format)

    def experts(self, name: str) -> Document:
        """Return each learner's description of what it has learnt."""
        return msgspec.json.decode(self._read_state_fields(name, "experts")[0] or b"", type=Document)

    def history(self, name: str) -> Document:
        """Return each learner's curves over the stream's lifetime."""
        tables = StreamTables(self._connection, name)
        points = [tables.read_table(table).values() for table in (Table.HISTORY, Table.DECISION_HISTORY)]
        # The state is read after the points, so that it is the last point.
        return _convert_to_document(build_history(tables.read_state(), *points))

    def event(self, name: str, id: str | int) -> Document:
        """Return the status of the event with this `id`."""
        tables, event_id = StreamTables(self._connection, name), str(id)
        if event := load_event(tables, event_id):
            return _convert_to_document(build_event_status(event))
        filters, subject = {"id": event_id}, f"id {event_id[:300]!r}"
        lines, _ = read_page(
            self._connection, tables.keys.rejected, filters, None, 1, REJECTION_SEARCH_SECONDS
        )
        if reason := lines[0]["reason"] if lines else find_rejection_reason(self._connection, name, event_id):
            raise NotFound(f"{subject} has no event, and its last message was rejected: {reason}")
        raise NotFound(f"{subject} is unknown: it is not processed yet, or its label window has expired")

    def mistakes(
        self,
        name: str,
        learner: str | None = None,
        error: str | None = None,
        before: int | None = None,
        limit: int = 100,
        *,
        served: bool | None = None,
        id: str | None = None,
    ) -> Document:
        """Return a page of the mistake log, newest first. Pass its `next` as `before`, until that is None.

        `served=True` selects the mistakes of the served predictions, whichever learner made them.
        """
        self._read_state_fields(name)
        filters = {"id": id, "served": served, "learner": learner, "error": error}
        lines, cursor = read_page(self._connection, StreamKeys(name).mistakes, filters, before, limit)
        return {"mistakes": msgspec.to_builtins(msgspec.convert(lines, list[Mistake])), "next": cursor}

    def rejected(
        self, name: str, before: int | None = None, limit: int = 100, *, id: str | None = None
    ) -> Document:
        """Return a page of the rejected messages, newest first."""
        self._read_state_fields(name)
        lines, cursor = read_page(self._connection, StreamKeys(name).rejected, {"id": id}, before, limit)
        return {"rejected": lines, "next": cursor}

    def follow(self, name: str, after: str = "0", *, wait: bool = True) -> Iterator[Document]:
        """Yield every retained prediction in order, and then wait for new ones, unless `wait` is false.

        Each has the id of its Redis entry as `entry`. To resume, pass the last completed entry as `after`.
        Raise NotFound if predictions after that entry have already been trimmed.
        """
        for page in self._follow_pages(name, after, wait=wait):
            yield from page

    def _follow_pages(self, name: str, after: str, *, wait: bool) -> Iterator[list[Document]]:
        """Yield each entry's predictions, and an empty list for each second with no entry."""
        keys = StreamKeys(name)

        def read_entries() -> Any:
            with self._connection.use_client() as redis:
                reply = redis.xread({keys.predictions: after}, 16, 1000 if wait else None)
                last_trimmed = (redis.hget(keys.state, "forgotten") or b"0").decode()
            if [0, 0] < _parse_entry_id(after) < _parse_entry_id(last_trimmed):
                raise NotFound(
                    f"there is a gap: the predictions after entry {after}, up to {last_trimmed}, were older "
                    f"than KEEP_PREDICTIONS and are deleted. To skip them, pass after={last_trimmed!r}"
                )
            return reply[0][1] if reply else []

        while (entries := retry_until_timeout(read_entries, self._retry_timeout)) or wait:
            if not entries:
                yield []
            for entry_id, (_, data) in entries:
                after = entry_id.decode()
                yield [prediction | {"entry": after} for prediction in decode_json_lines(data)]

    def _read_state_fields(self, name: str, *fields: str) -> Sequence[bytes | None]:
        """With no `fields`, this only checks that the stream exists and is readable."""
        return StreamTables(self._connection, name).get_values(Table.STATE, fields)


def _convert_to_document(struct: msgspec.Struct) -> Document:
    document: Document = msgspec.to_builtins(struct)
    return document


def _parse_entry_id(entry_id: object) -> list[int]:
    """Redis's `$`, which means the newest entry, parses as 0-0: no gap can precede either."""
    return [int(part) for part in [*re.findall(r"\d+", str(entry_id)), 0, 0][:2]]
