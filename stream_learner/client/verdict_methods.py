"""The method of `Client` that gives or changes a verdict."""

import contextlib
import reprlib
import time
from collections.abc import Sequence

import numpy as np

from stream_learner.client.archive_methods import ArchiveMethods
from stream_learner.errors import (
    Conflict,
    MessageError,
    NotFound,
    PredictionTimeout,
    StoreError,
    StreamLearnerError,
)
from stream_learner.messages.message import (
    LABEL_CODES,
    NEGATIVE,
    NO_LABEL,
    NO_TIME,
    POSITIVE,
    VERDICT,
    VERDICT_SOURCE,
    Message,
    convert_message,
    validate_message,
)
from stream_learner.messages.outputs import Document
from stream_learner.migrations.streams import upgrade_record
from stream_learner.redis_store.input_progress import wait_for_input
from stream_learner.redis_store.review_claims import ReviewClaims
from stream_learner.redis_store.spec_store import StreamTables
from stream_learner.state.join_state import Watermark
from stream_learner.state.records import RecordStatus, decode_headers
from stream_learner.state.store import Table

MAX_LIVE_LAG_MS = 3_600_000  # a stream whose watermark is older than this is processing historical data
EVENT_WAIT_SECONDS = 1  # for an event that is still in the input
_NO_WINDOW_STATUSES = (
    RecordStatus.ABSENT,
    RecordStatus.EARLY_LABEL,
    RecordStatus.EXPIRED,
    RecordStatus.ASSUMED_NEGATIVE,
)


class VerdictMethods(ArchiveMethods):
    def submit_verdict(
        self,
        name: str,
        id: str | int,
        y: bool,
        *,
        reviewer: str | None = None,
        note: str | None = None,
        timeout: float = 10,
    ) -> Document:
        """Give or change an event's verdict, wait until it is applied, and return the event.

        Raise Conflict if the event has a label from another source, or if its label window has expired.
        After a PredictionTimeout, the verdict is stored and will still be applied.
        """
        message, event_id = _build_verdict(id, y, reviewer, note), str(id)
        self._read_state_fields(name)
        (header,) = self._read_headers(name, [event_id])
        if header["status"] <= RecordStatus.EARLY_LABEL:
            wait_for_input(self._connection, name, min(timeout, EVENT_WAIT_SECONDS))
            (header,) = self._read_headers(name, [event_id])
        self._check_accepts_verdict(name, event_id, header)
        self._apply_verdict(
            name, message, 0 if header["label"] == NO_LABEL else int(header["revision"]) + 1, timeout
        )
        (header,) = self._read_headers(name, [event_id])
        self._check_accepts_verdict(name, event_id, header)
        if header["label"] == NO_LABEL or header["revision"] < message.revision:
            raise _make_expiry_error(event_id)
        if header["label"] != LABEL_CODES[message.y]:
            raise Conflict(f"event {event_id!r} received the opposite verdict at the same time")
        return self.event(name, event_id)

    def _apply_verdict(self, name: str, message: Message, min_revision: int, timeout: float) -> None:
        """Set the `t` and `revision` of `message`, send it, and wait until a worker has processed it."""
        claims, event_id = ReviewClaims(self._connection, name), str(message.id)
        message.t = _choose_verdict_time(StreamTables(self._connection, name).read_state().join.watermark)
        message.revision = claims.reserve_revision(event_id, min_revision)
        try:
            self.send_messages(name, [message], require_stream=True)
        except StreamLearnerError:
            with contextlib.suppress(StoreError):
                claims.clear_revision(event_id, message.revision, is_applied=False)
            raise
        if not wait_for_input(self._connection, name, timeout):
            raise PredictionTimeout(
                f"the verdict on event {event_id!r} is stored, but was not applied within {timeout:g} s. "
                "A worker will apply it in order"
            )
        claims.clear_revision(event_id, message.revision, is_applied=True)

    def _read_headers(self, name: str, event_ids: Sequence[str]) -> np.ndarray:
        tables = StreamTables(self._connection, name)
        records = tables.get_values(Table.RECORDS, event_ids) if event_ids else []
        return decode_headers([record and upgrade_record(record) for record in records])

    def _check_accepts_verdict(self, name: str, event_id: str, header: np.void) -> None:
        if header["status"] in _NO_WINDOW_STATUSES:
            if self.event(name, event_id)["status"] == "early_label":  # this raises for an unknown id
                raise NotFound(f"id {event_id!r} has a label or an action, but no event")
            raise _make_expiry_error(event_id)
        if header["label"] != NO_LABEL and not header["flags"] & VERDICT:
            raise Conflict(f"event {event_id!r} has a label from another source, which outranks a verdict")


def _build_verdict(event_id: str | int, y: bool, reviewer: str | None, note: str | None) -> Message:
    texts = {"reviewer": reviewer or None, "note": note or None}
    validate_message(message := convert_message({"id": event_id, "y": y, "source": VERDICT_SOURCE, **texts}))
    if LABEL_CODES[message.y] not in (NEGATIVE, POSITIVE):
        raise MessageError(f"a verdict's `y` must be true or false, got {reprlib.repr(y)}")
    return message


def _choose_verdict_time(watermark: Watermark) -> float | None:
    """Return the verdict's `t`. On historical data, its arrival time would end the open label windows."""
    is_live = watermark.uses_arrival_time or time.time() * 1000 - watermark.time_ms < MAX_LIVE_LAG_MS
    return None if is_live or watermark.time_ms == NO_TIME else watermark.time_ms / 1000


def _make_expiry_error(event_id: str) -> Conflict:
    return Conflict(f"event {event_id!r} cannot receive a verdict: its label window has expired")
