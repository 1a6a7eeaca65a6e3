"""Reads a stream's unprocessed input, without consuming it."""

from collections.abc import Iterator

from stream_learner.features.schema import Schema
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.decoder import decode_entries
from stream_learner.messages.entry import (
    TARGET_ENTRY_BYTES,
    TARGET_ENTRY_MESSAGES,
    InputEntry,
    count_entry_bytes,
)
from stream_learner.messages.typed_decoder import TypedDecoder
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import StreamKeys


def scan_backlog(connection: RedisConnection, keys: StreamKeys, schema: Schema) -> Iterator[MessageBatch]:
    """Yield the messages that are waiting when iteration starts, except any that are committed meanwhile."""
    with connection.use_client() as redis:
        last_entries = redis.xrevrange(keys.input, count=1)
    decoder, start, entry_count = TypedDecoder(schema), b"-", 1
    while last_entries:
        with connection.use_client() as redis:
            page = redis.xrange(keys.input, start, last_entries[0][0], entry_count)
        if not page:
            return
        entries = [
            InputEntry(
                entry_id, int(entry_id.split(b"-")[0]), fields.get(b"data"), columns=fields.get(b"columns")
            )
            for entry_id, fields in page
        ]
        yield from decode_entries(entries, decoder)
        fitting_count = 1 + len(entries) * TARGET_ENTRY_BYTES // (1 + count_entry_bytes(entries))
        start, entry_count = b"(" + entries[-1].id, min(2 * entry_count, fitting_count, TARGET_ENTRY_MESSAGES)
