"""Splits a large JSON text into chunks that can each be parsed alone, in bounded time and memory."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
from msgspec import UNSET

from stream_learner.messages.message import MAX_MESSAGE_BYTES, Message
from stream_learner.messages.parser import parse_messages

MAX_CHUNK_MESSAGES = 20_000
MAX_CHUNK_BYTES = MAX_MESSAGE_BYTES // 2
_ARRAY_START, _NON_SPACE = re.compile(rb"\s*\["), re.compile(rb"\S")
_DEPTH_CHANGES = np.zeros(256, np.int8)  # by byte value
_DEPTH_CHANGES[list(b"[{")], _DEPTH_CHANGES[list(b"]}")] = 1, -1


def needs_chunking(data: bytes) -> bool:
    """Return whether `data` may contain an oversized message, or too many messages for one chunk."""
    if len(data) <= 2 * MAX_CHUNK_MESSAGES:
        return False
    if len(data) > MAX_MESSAGE_BYTES:
        return True
    line_count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    return line_count + (len(data) // 2 if _ARRAY_START.match(data) else 0) > MAX_CHUNK_MESSAGES


def split_into_chunks(data: bytes) -> Iterator[bytes]:
    """Yield at least one chunk. An oversized message is its own chunk, truncated to just over the limit."""
    if not needs_chunking(data) or not _NON_SPACE.search(data):
        yield data
    elif boundaries := _find_array_boundaries(data):
        for start, stop in itertools.pairwise(boundaries):
            fits = stop - start - 1 <= MAX_MESSAGE_BYTES
            yield b"[" + data[start + 1 : stop] + b"]" if fits else _truncate_message(data, start + 1)
    else:
        yield from _split_lines(data)


def parse_until_invalid(data: bytes) -> list[Message]:
    """Parse input that is accepted atomically. Stop after the first chunk that is certainly invalid."""
    messages: list[Message] = []
    for chunk in split_into_chunks(data):
        messages += (parsed := parse_messages(chunk))
        if any(
            message.id is None or (message.x is None and message.y is UNSET and message.action is None)
            for message in parsed
        ):
            break
    return messages


def _split_lines(data: bytes) -> Iterator[bytes]:
    start = 0
    while match := _NON_SPACE.search(data, start):
        start, byte_count = match.start(), MAX_CHUNK_BYTES
        while data.count(b"\n", start, start + byte_count) > MAX_CHUNK_MESSAGES:
            byte_count //= 2
        stop = data.rfind(b"\n", start, start + byte_count)
        if stop < 0 and (stop := data.find(b"\n", start)) < 0:
            stop = len(data)
        yield data[start:stop] if stop - start <= MAX_MESSAGE_BYTES else _truncate_message(data, start)
        start = stop


def _truncate_message(data: bytes, start: int) -> bytes:
    """Return one line that exceeds the limit. Its suffix ensures that it is neither blank nor valid JSON."""
    return data[start : start + MAX_MESSAGE_BYTES].replace(b"\n", b" ") + b"..."


def _find_array_boundaries(data: bytes) -> list[int] | None:
    """Return the offsets of the outer brackets and of some top-level commas, or None if not one array."""
    if not (opening := _ARRAY_START.match(data)):
        return None
    boundaries, start, depth, starts_in_string = [opening.end() - 1], opening.end(), 0, False
    while start < len(data):
        # Mask the escapes. A trailing backslash extends the window over the byte that it escapes.
        window = data[start : start + MAX_CHUNK_BYTES // 2].replace(b"\\\\", b"..")
        window = (window + b"." if window.endswith(b"\\") else window).replace(b'\\"', b"..")
        characters = np.frombuffer(window, np.uint8)
        in_string = np.logical_xor.accumulate(characters == ord('"')) ^ starts_in_string
        depths = depth + np.cumsum(_DEPTH_CHANGES[characters] * ~in_string, dtype=np.int32)
        end = int(np.argmax(depths < 0)) if depths.min() < 0 else None
        commas = start + np.flatnonzero(((characters == ord(",")) & ~in_string & (depths == 0))[:end])
        boundaries += sorted({*commas[::MAX_CHUNK_MESSAGES].tolist(), *commas[-1:].tolist()})
        if end is not None:
            is_single_array = window[end] == ord("]") and not _NON_SPACE.search(data, start + end + 1)
            return [*boundaries, start + end] if is_single_array else None
        start, depth, starts_in_string = start + len(window), int(depths[-1]), bool(in_string[-1])
    return None
