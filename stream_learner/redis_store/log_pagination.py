"""Reads pages of the mistake and rejection logs, newest first. An entry's id is its last line number."""

import time
from collections.abc import Iterator, Mapping

import msgspec

from stream_learner.messages.outputs import Document
from stream_learner.redis_store.connection import RedisConnection

SEARCH_TIMEOUT_SECONDS = 5.0
MAX_READ_BYTES = 1_000_000
MAX_READ_ENTRIES = 1000

decode_json_lines = msgspec.json.Decoder().decode_lines


def read_page(
    connection: RedisConnection,
    key: str,
    filters: Mapping[str, object],
    before: int | None,
    limit: int,
    timeout: float = SEARCH_TIMEOUT_SECONDS,
) -> tuple[list[Document], int | None]:
    """Return the lines that match `filters`, and the next page's `before`. A timeout shortens the page."""
    expected = {name: value for name, value in filters.items() if value not in (None, "")}
    # The lines were written by the same encoder, so a substring test excludes most without decoding.
    patterns = [msgspec.json.encode({name: value})[1:-1] for name, value in expected.items()]
    matches: list[Document] = []
    deadline = time.monotonic() + timeout
    for index, (last_line, data) in enumerate(_iter_entries(connection, key, before)):
        if index and time.monotonic() > deadline:
            return matches, last_line + 1
        for pattern in patterns:
            data = (
                b"\n".join([text for text in data.split(b"\n") if pattern in text])
                if pattern in data
                else b""
            )
        for line in reversed(decode_json_lines(data)):
            if (before is None or line["line"] < before) and expected.items() <= line.items():
                if len(matches) == limit:
                    return matches, matches[-1]["line"]
                matches.append(line)
    return matches, None


def _iter_entries(connection: RedisConnection, key: str, before: int | None) -> Iterator[tuple[int, bytes]]:
    """Yield each entry's last line number and data, backwards from the entry that holds line `before - 1`."""
    count = 1
    with connection.use_client() as redis:
        entries = (before and redis.xrange(key, before - 1, count=1)) or redis.xrevrange(key, count=1)
    while entries:
        yield from ((int(entry_id.partition(b"-")[0]), fields[b"data"]) for entry_id, fields in entries)
        max_entry_bytes = max(len(fields[b"data"]) for _, fields in entries)
        count = max(1, min(4 * count, MAX_READ_BYTES // max_entry_bytes, MAX_READ_ENTRIES))
        with connection.use_client() as redis:
            entries = redis.xrevrange(key, b"(" + entries[-1][0], count=count)
