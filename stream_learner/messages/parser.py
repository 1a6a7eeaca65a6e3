"""Parses JSON text into messages."""

import json

import msgspec

from stream_learner.errors import MessageError
from stream_learner.messages.message import (
    MAX_MESSAGE_BYTES,
    InvalidMessage,
    Message,
    convert_message,
    decode_message,
)

_MAX_REASON_LENGTH = 500
_decode_lines = msgspec.json.Decoder(Message).decode_lines
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


def parse_messages(data: bytes) -> list[Message]:
    """Parse one JSON object, a JSON array or JSON Lines. Each invalid item becomes an InvalidMessage."""
    try:
        if data.startswith(b"["):
            return [_parse_message(bytes(text)) for text in _decode_array(data)]
        lines_fit = len(data) <= MAX_MESSAGE_BYTES or max(map(len, data.split(b"\n"))) <= MAX_MESSAGE_BYTES
        if lines_fit and (messages := _decode_lines(data)):
            return messages
    except ValueError, RecursionError:
        pass
    messages = [_parse_message(text) for text in _split_messages(data)]
    return messages or [InvalidMessage(reason="the input contains no message")]


def _split_messages(data: bytes) -> list[bytes]:
    try:
        document = json.loads(data)
    except ValueError, RecursionError:
        return [line for line in data.split(b"\n") if line.strip()]
    return [json.dumps(item).encode() for item in document] if isinstance(document, list) else [data]


def _parse_message(text: bytes) -> Message:
    try:
        if len(text) > MAX_MESSAGE_BYTES:
            raise MessageError(f"the message is longer than {MAX_MESSAGE_BYTES:,} bytes")
        try:
            return decode_message(text)
        except ValueError:  # unlike msgspec, `json` accepts the NaN and Infinity that `json.dumps` writes
            return convert_message(json.loads(text))
    except json.JSONDecodeError as error:
        reason = f"the message is not JSON: {error.msg} at column {error.colno}"
    except RecursionError:
        reason = "the message is nested too deeply"
    except ValueError as error:
        reason = str(error)
    return InvalidMessage.from_bytes(
        text, reason.encode(errors="backslashreplace").decode()[:_MAX_REASON_LENGTH]
    )
