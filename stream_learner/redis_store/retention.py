"""Encodes the entries of the mistake and rejection logs, and keeps each log within its limits."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from stream_learner.messages.outputs import Mistake, Rejection

MAX_LOG_ENTRY_LINES = 250
MAX_LOG_ENTRY_BYTES = 100_000  # exceeded only by an entry of one line
SEGMENT_COUNT = 32  # in a full log

type LogLines = Sequence[Mistake] | Sequence[Rejection]
encode_json_lines = msgspec.json.Encoder().encode_lines


@dataclasses.dataclass(frozen=True)
class Retention:
    predictions_ms: int
    mistake_lines: int
    rejection_lines: int
    rejection_bytes: int


class LogSize(msgspec.Struct, array_like=True):
    """A log's size, as the first line number and the byte count of each segment."""

    segments: list[tuple[int, int]] = []

    def add_entry(self, first_line: int, byte_count: int, max_bytes: int) -> int:
        """Count a new entry. Return the oldest line number to keep, or 0 if nothing needs trimming."""
        if self.segments and self.segments[-1][1] < max_bytes // SEGMENT_COUNT:
            first_line, segment_bytes = self.segments.pop()
            byte_count += segment_bytes
        self.segments.append((first_line, byte_count))
        oldest_line = 0
        while len(self.segments) > 1 and sum(size for _, size in self.segments) > max_bytes:
            del self.segments[0]
            oldest_line = self.segments[0][0]
        return oldest_line


def build_xadd_arguments(
    lines: LogLines, max_lines: int, log_size: LogSize | None = None, max_bytes: int = 0
) -> Iterator[list[Any]]:
    """Yield the arguments of each XADD. An entry's id is its last line number, which indexes the pages."""
    for start in range(0, len(lines), MAX_LOG_ENTRY_LINES):
        for first_line, last_line, data in _encode_entries(lines[start : start + MAX_LOG_ENTRY_LINES]):
            oldest_line = log_size.add_entry(first_line, len(data), max_bytes) if log_size else 0
            yield ["MINID", max(last_line - max_lines + 1, oldest_line), f"{last_line}-0", "data", data]


def _encode_entries(lines: LogLines) -> Iterator[tuple[int, int, bytes]]:
    if len(data := encode_json_lines(lines)) <= MAX_LOG_ENTRY_BYTES or len(lines) == 1:
        yield lines[0].line, lines[-1].line, data
    else:
        del data
        yield from _encode_entries(lines[: len(lines) // 2])
        yield from _encode_entries(lines[len(lines) // 2 :])
