"""Validates a producer's messages, and encodes them as the payloads of input entries."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from stream_learner.errors import MessageError
from stream_learner.features.schema import Schema
from stream_learner.messages.batch import MessageBatch, Rejections, serialize_batch
from stream_learner.messages.builder import align_batch, build_batch
from stream_learner.messages.decoder import get_max_batch_size
from stream_learner.messages.entry import TARGET_ENTRY_BYTES, group_lines
from stream_learner.messages.message import (
    MAX_MESSAGE_BYTES,
    InvalidMessage,
    Message,
    convert_message,
    find_message_id,
)
from stream_learner.messages.typed_decoder import TypedDecoder

MAX_BINARY_ENTRY_MESSAGES = 4000
MAX_REJECTED_IDS = 1000
_encode_json = msgspec.json.Encoder().encode

type TimeValidator = Callable[[Any], Rejections]  # takes a batch's `times`


class EncodedEntries(NamedTuple):
    field: str  # of each entry, which holds its messages
    payloads: list[tuple[bytes, int]]  # each entry's data and message count


def build_message(fields: Mapping[str, Any]) -> Message:
    """Convert a dict to a Message, or to an InvalidMessage. An event with no id gets a random one."""
    try:
        message = convert_message(fields)
    except MessageError as error:
        return InvalidMessage(reason=str(error))
    if message.id is None and message.x is not None:
        message.id = uuid.uuid4().hex
    return message


def encode_messages(
    messages: Sequence[Message], schema: Schema, validate_times: TimeValidator
) -> EncodedEntries:
    """Encode `messages` as JSON Lines. Raise MessageError, with its line, for the first invalid one."""
    lines = list(map(_encode_json, messages))
    if rejections := find_rejections(messages, lines, schema, validate_times):
        error = _make_rejection_error(rejections)
        rejected = [messages[min(rejections)], *messages[:MAX_REJECTED_IDS]]
        error.message_ids = list(filter(None, map(find_message_id, rejected)))
        raise error
    return encode_lines(lines)


def find_rejections(
    messages: Sequence[Message], lines: Sequence[bytes], schema: Schema, validate_times: TimeValidator
) -> Rejections:
    """Return the reasons for at least the first invalid message. `lines` are the encoded `messages`."""
    batch_size = get_max_batch_size(schema)
    for start in range(0, len(messages), batch_size):
        span = slice(start, start + batch_size)
        copies = [
            msgspec.structs.replace(message, x=message.x and dict(message.x)) for message in messages[span]
        ]
        batch = build_batch(copies, TypedDecoder(schema))  # this modifies each `x`
        for index in [index for index, line in enumerate(lines[span]) if len(line) > MAX_MESSAGE_BYTES]:
            batch.rejections.setdefault(index, f"the message is longer than {MAX_MESSAGE_BYTES:,} bytes")
        if rejections := validate_times(batch.times) | batch.rejections:
            return {start + index: reason for index, reason in rejections.items()}
    return {}


def encode_lines(lines: Sequence[bytes]) -> EncodedEntries:
    return EncodedEntries("data", [(b"\n".join(group), len(group)) for group in group_lines(lines)])


def encode_batch(batch: MessageBatch, schema: Schema, validate_times: TimeValidator) -> EncodedEntries:
    """Like `encode_messages`, in the binary encoding."""
    if rejections := validate_times(batch.times) | align_batch(batch, schema).rejections:
        raise _make_rejection_error(rejections)
    row_bytes = 8 * len(batch.features.numeric_names) + 100  # an estimate
    row_count = max(1, min(MAX_BINARY_ENTRY_MESSAGES, TARGET_ENTRY_BYTES // row_bytes))
    parts = (batch.slice_rows(start, start + row_count) for start in range(0, len(batch), row_count))
    return EncodedEntries("columns", [payload for part in parts for payload in _serialize_entries(part)])


def _serialize_entries(batch: MessageBatch) -> Iterator[tuple[bytes, int]]:
    """Halve `batch` until each part fits an entry."""
    if len(data := serialize_batch(batch)) <= TARGET_ENTRY_BYTES or len(batch) == 1:
        yield data, len(batch)
    else:
        yield from _serialize_entries(batch.slice_rows(0, len(batch) // 2))
        yield from _serialize_entries(batch.slice_rows(len(batch) // 2, len(batch)))


def _make_rejection_error(rejections: Rejections) -> MessageError:
    return MessageError(f"line {min(rejections) + 1}: {rejections[min(rejections)]}")
