"""A sequence of messages as columns, and its binary encoding."""

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from stream_learner.errors import MessageError
from stream_learner.features.rows import EncodedRows, FeatureRows, concat_rows, decode_rows, encode_rows
from stream_learner.messages.message import (
    ACTION_NAMES,
    ALLOWED,
    BLOCKED,
    LABEL_VALUES,
    NO_TIME,
    NULL_LABEL,
    VERDICT,
    VERDICT_SOURCE,
    Message,
    TextId,
)

type Rejections = dict[int, str]  # the reason, by message index

_NO_TIMES = np.empty(0, np.int64)


@dataclasses.dataclass
class MessageBatch:
    """Each array has an item for each message. The fields with defaults are not serialized."""

    ids: list[str]
    is_event: np.ndarray  # bool
    features: FeatureRows  # a row for each event, in order
    labels: np.ndarray  # uint8
    times: np.ndarray  # int64, milliseconds since 1970
    revisions: np.ndarray  # int32
    flags: np.ndarray  # uint8: VERDICT, BLOCKED, ALLOWED and HISTORICAL
    arrival_times: np.ndarray = dataclasses.field(default_factory=lambda: _NO_TIMES)
    rejections: Rejections = dataclasses.field(default_factory=dict)  # invalid regardless of stream state
    entry_ends: Sequence[int] = ()  # the index after the last message of each entry that ends in this batch
    reply_addresses: dict[int, bytes] = dataclasses.field(default_factory=dict)  # by message index
    load_originals: Callable[[], Sequence[Message]] | None = None  # parses the JSON again: rarely needed

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def _originals(self) -> Sequence[Message]:
        return self.load_originals() if self.load_originals else ()

    def slice_rows(self, start: int, stop: int) -> MessageBatch:
        """Return the messages from `start` to `stop`, with all indices relative to `start`."""
        if start == 0 and stop >= len(self):
            return self
        span, first_row = slice(start, stop), int(np.count_nonzero(self.is_event[:start]))
        event_rows = slice(first_row, first_row + int(np.count_nonzero(self.is_event[span])))
        return MessageBatch(
            self.ids[span],
            self.is_event[span],
            self.features.take_rows(event_rows),
            self.labels[span],
            self.times[span],
            self.revisions[span],
            self.flags[span],
            self.arrival_times[span],
            slice_by_index(self.rejections, start, stop),
            slice_entry_ends(self.entry_ends, start, stop),
            slice_by_index(self.reply_addresses, start, stop),
            (lambda: self._originals[span]) if self.load_originals else None,
        )

    def get_original(self, index: int) -> Message | None:
        """Return the message as it was parsed from JSON, or None if it was sent as columns."""
        return self._originals[index] if index < len(self._originals) else None

    def get_message(self, index: int) -> Message:
        """Return the original message, or else one rebuilt from the columns."""
        if original := self.get_original(index):
            return original
        x = self.features[int(np.count_nonzero(self.is_event[:index]))] if self.is_event[index] else None
        time = None if self.times[index] == NO_TIME else int(self.times[index]) / 1000
        message = Message(
            self.ids[index], x, LABEL_VALUES[self.labels[index]], time, int(self.revisions[index])
        )
        message.source = VERDICT_SOURCE if self.flags[index] & VERDICT else None
        message.action = ACTION_NAMES[self.flags[index] & (BLOCKED | ALLOWED)]
        return message


def slice_by_index[Value](values: dict[int, Value], start: int, stop: int) -> dict[int, Value]:
    return {index - start: value for index, value in values.items() if start <= index < stop}


def slice_entry_ends(ends: Sequence[int], start: int, stop: int) -> list[int]:
    return [end - start for end in ends[bisect.bisect(ends, start) : bisect.bisect(ends, stop)]]


def concat_batches(batches: Sequence[MessageBatch]) -> MessageBatch:
    """Concatenate batches that have the same numeric features, and either all or none of their originals."""
    if len(batches) == 1:
        return batches[0]
    parts = list(zip(itertools.accumulate(map(len, batches), initial=0), batches, strict=False))
    loaders = [batch.load_originals for batch in batches if batch.load_originals]
    return MessageBatch(
        [message_id for batch in batches for message_id in batch.ids],
        np.concatenate([batch.is_event for batch in batches]),
        concat_rows([batch.features for batch in batches]),
        np.concatenate([batch.labels for batch in batches]),
        np.concatenate([batch.times for batch in batches]),
        np.concatenate([batch.revisions for batch in batches]),
        np.concatenate([batch.flags for batch in batches]),
        np.concatenate([batch.arrival_times for batch in batches]),
        {start + index: reason for start, batch in parts for index, reason in batch.rejections.items()},
        [start + end for start, batch in parts for end in batch.entry_ends],
        {
            start + index: address
            for start, batch in parts
            for index, address in batch.reply_addresses.items()
        },
        (lambda: [message for load in loaders for message in load()]) if loaders else None,
    )


class _EncodedBatch(msgspec.Struct, array_like=True, omit_defaults=True):
    """The wire format: a MessagePack array, so the order of the fields must not change."""

    ids: list[TextId]
    is_event: bytes
    features: EncodedRows
    labels: bytes
    times: bytes
    revisions: bytes
    flags: bytes = b""  # empty if all are 0


_decode_batch = msgspec.msgpack.Decoder(_EncodedBatch).decode


def serialize_batch(batch: MessageBatch) -> bytes:
    """Return the value of an entry's `columns` field."""
    encoded = _EncodedBatch(
        batch.ids,
        batch.is_event.astype(bool).tobytes(),
        encode_rows(batch.features),
        batch.labels.astype(np.uint8).tobytes(),
        batch.times.astype("<i8").tobytes(),
        batch.revisions.astype("<i4").tobytes(),
        batch.flags.astype(np.uint8).tobytes() if batch.flags.any() else b"",
    )
    return msgspec.msgpack.encode(encoded)


def deserialize_batch(data: bytes) -> MessageBatch:
    """Decode an entry's `columns` field, or raise MessageError."""
    try:
        encoded = _decode_batch(data)
        if not (message_count := len(encoded.ids)):
            raise ValueError("expected at least one message, got 0")
        is_event = np.frombuffer(encoded.is_event, "u1").reshape(message_count) != 0
        labels = np.frombuffer(encoded.labels, "u1").reshape(message_count)
        times = np.frombuffer(encoded.times, "<i8").reshape(message_count)
        revisions = np.frombuffer(encoded.revisions, "<i4").reshape(message_count)
        if (event_count := np.count_nonzero(is_event)) != encoded.features.row_count:
            raise ValueError(f"expected {event_count} feature rows, got {encoded.features.row_count}")
        if labels[index := labels.argmax()] > NULL_LABEL:
            raise ValueError(
                f"label code must be <= {NULL_LABEL}, got {labels[index]} at message index {index}"
            )
        if revisions[index := revisions.argmin()] < 0:
            raise ValueError(f"revision must be >= 0, got {revisions[index]} at message index {index}")
        flags = np.frombuffer(encoded.flags or bytes(message_count), "u1").reshape(message_count)
        if (has_both_actions := flags & (BLOCKED | ALLOWED) == BLOCKED | ALLOWED).any():
            raise ValueError(f"expected one action, got two at message index {has_both_actions.argmax()}")
        return MessageBatch(
            encoded.ids, is_event, decode_rows(encoded.features), labels, times, revisions, flags
        )
    except ValueError as error:
        raise MessageError(f"invalid binary columns: {error}") from None
