"""One entry of a stream's input, and the limits on its size."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

TARGET_ENTRY_MESSAGES = 1000
TARGET_ENTRY_BYTES = 4_000_000
MAX_ENTRY_BYTES = 64_000_000
MAX_COLUMNS_BYTES = TARGET_ENTRY_BYTES  # lower than for JSON, because a binary entry is decoded at once


class InputEntry(Struct, gc=False):
    """Messages as JSON (`data`) or binary (`columns`), a `spec`, a `command`, or a tick to advance time."""

    id: bytes
    arrival_time: int  # milliseconds since 1970
    data: bytes | None = None
    spec: bytes | None = None
    reply_address: bytes | None = None  # where a caller waits for the prediction
    extra_message_count: int = 0  # the messages after the first, as counted in the backlog
    unknown_fields: bytes | None = None  # the contents of an entry that has no recognized field
    columns: bytes | None = None
    command: bytes | None = None  # see commands.py


def count_entry_bytes(entries: Sequence[InputEntry]) -> int:
    return sum([len(entry.data or entry.columns or entry.spec or entry.command or b"") for entry in entries])


def group_lines[Line: (bytes, str)](lines: Sequence[Line]) -> Iterator[Sequence[Line]]:
    """Split `lines` into consecutive groups that each fit the target size of an entry."""
    group_size = max(1, min(TARGET_ENTRY_MESSAGES, TARGET_ENTRY_BYTES // max(map(len, lines), default=1)))
    return (lines[start : start + group_size] for start in range(0, len(lines), group_size))
