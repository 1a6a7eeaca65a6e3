"""Builds batches that match a stream's schema, and rejects the invalid messages in them."""

import dataclasses
import itertools

import numpy as np

from stream_learner.errors import MessageError
from stream_learner.features.conversion import ConversionErrors, align_columns
from stream_learner.features.schema import Schema
from stream_learner.messages.batch import MessageBatch, Rejections
from stream_learner.messages.message import (
    ACTION_FLAGS,
    ALLOWED,
    ANNOTATED,
    BLOCKED,
    EMPTY_MESSAGE_REASON,
    LABEL_CODES,
    MAX_FUTURE_MS,
    MIN_TIME_MS,
    NO_LABEL,
    NO_TIME,
    NULL_LABEL,
    VERDICT,
    VERDICT_SOURCE,
    Message,
    parse_time_ms,
    validate_message,
)
from stream_learner.messages.typed_decoder import TypedDecoder

_INVALID_LABEL = NULL_LABEL + 1
_TOO_EARLY = "`t` is before the year 1"
_TOO_LATE = (
    "`t` is more than five minutes in the future by the Redis server's clock: send seconds, not milliseconds"
)


def build_batch(messages: list[Message], decoder: TypedDecoder) -> MessageBatch:
    """Convert `messages` to columns. This removes the numeric features from each message's `x`."""
    raw_labels = [message.y for message in messages]
    labels = bytes(map(LABEL_CODES.get, raw_labels, itertools.repeat(_INVALID_LABEL)))
    is_event = np.frombuffer(bytes([message.x is not None for message in messages]), bool)
    revisions, flags = np.zeros(len(messages), np.int32), np.zeros(len(messages), np.uint8)
    times, rejections = np.empty(len(messages), np.int64), {}
    times.fill(NO_TIME)
    for index in [index for index, message in enumerate(messages) if message.t is not None]:
        try:
            times[index] = parse_time_ms(messages[index].t)
        except MessageError as error:
            rejections[index] = str(error)

    for index in _find_unusual_messages(messages, labels):
        message = messages[index]
        revisions[index] = message.revision
        flags[index] = ACTION_FLAGS[message.action] | VERDICT * (message.source == VERDICT_SOURCE)
        flags[index] |= ANNOTATED * bool(message.source or message.reviewer or message.note)
        try:
            validate_message(message)
        except MessageError as error:
            rejections[index] = str(error)

    features, errors = decoder.convert_features([message.x for message in messages if message.x is not None])
    if errors:
        rejections = _index_by_message(errors, is_event) | rejections
    ids = [str(message.id) for message in messages]
    return MessageBatch(
        ids,
        is_event,
        features,
        np.frombuffer(labels, np.uint8),
        times,
        revisions,
        flags,
        rejections=rejections,
    )


def _find_unusual_messages(messages: list[Message], labels: bytes) -> list[int]:
    """Return the indices of those that have optional fields or may be invalid. Validating all is slow."""
    return [
        index
        for index, message in enumerate(messages)
        if message.revision
        or message.source
        or message.action
        or message.reviewer
        or message.note
        or (labels[index] == _INVALID_LABEL or (message.x is None and labels[index] == NO_LABEL))
        or (type(message.id) is not str and (message.id is None or abs(int(message.id)) > 1e100))
    ]


def align_batch(batch: MessageBatch, schema: Schema) -> MessageBatch:
    """Return a copy of `batch` with the numeric columns of `schema`, and with invalid messages rejected."""
    features, errors = align_columns(batch.features, schema.numbers)
    has_action = batch.flags & (BLOCKED | ALLOWED) != 0
    empty_indices = np.flatnonzero(~batch.is_event & (batch.labels == NO_LABEL) & ~has_action).tolist()
    rejections = _index_by_message(errors, batch.is_event) | dict.fromkeys(
        empty_indices, EMPTY_MESSAGE_REASON
    )
    return dataclasses.replace(batch, features=features, rejections=rejections | batch.rejections)


def find_invalid_times(times: np.ndarray, now_ms: np.ndarray | int) -> Rejections:
    is_invalid = (times != NO_TIME) & ((times < MIN_TIME_MS) | (times > now_ms + MAX_FUTURE_MS))
    indices = is_invalid.nonzero()[0].tolist()
    return {index: _TOO_EARLY if times[index] < MIN_TIME_MS else _TOO_LATE for index in indices}


def _index_by_message(errors: ConversionErrors, is_event: np.ndarray) -> Rejections:
    message_indices = np.flatnonzero(is_event).tolist() if errors else []
    return {message_indices[row_index]: reason for row_index, reason in errors.items()}
