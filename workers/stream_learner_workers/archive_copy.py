"""Copies one stream's outbox to the archive, in order."""

import hashlib
import logging
import socket
from collections.abc import Generator, Iterator

import msgspec
from sqlalchemy import make_url

from stream_learner.archive.entries import Annotation, ArchiveEntry, Command, SpecRecord, build_entry
from stream_learner.archive.stream_archive import StreamArchive
from stream_learner.archive.writer import write_entries
from stream_learner.errors import Conflict
from stream_learner.features.values import FeatureName
from stream_learner.messages.commands import Erasure, decode_command
from stream_learner.redis_store.aof_rewrites import request_aof_rewrite
from stream_learner.redis_store.outbox_reader import Cursor, OutboxReader, StoredEntry
from stream_learner.redis_store.spec_store import StreamTables
from stream_learner.state.outbox_entry import OutboxEntry, decode_outbox_entry, unpack_batch
from stream_learner_workers.outbox_merging import merge_entries
lazy from stream_learner_workers.archive_backfill import read_backfill

MAX_TRANSACTION_ENTRIES, MAX_TRANSACTION_BYTES = 5000, 16_000_000

logger = logging.getLogger(__name__)


def compute_database_id(archive_url: str) -> str:
    """Return a digest of where the database is. It does not depend on the password."""
    url = make_url(archive_url)
    host = socket.gethostname() if url.get_backend_name() == "sqlite" else url.host or url.query.get("host")
    return hashlib.sha256(repr((host, url.port, url.database)).encode()).hexdigest()[:16]


def copy_outbox(reader: OutboxReader, stream: StreamArchive, database_id: str) -> Iterator[bool]:
    """Copy entries until the outbox is empty. Yield True between transactions."""
    while True:
        entries, has_more = reader.read_entries(MAX_TRANSACTION_ENTRIES, MAX_TRANSACTION_BYTES)
        if not entries:
            return
        has_erasure = yield from _write_entries(reader, stream, entries)
        if stream.get_cursor() < entries[-1].cursor:
            # The archive was deleted. If the stream exists, Redis was restored from an earlier backup.
            reader.replace_archive_id()
            return
        if reader.error:
            logger.info("the archive of stream %s has resumed", reader.stream_name)
        is_acknowledged = reader.acknowledge_entries(entries, database_id)
        if has_erasure:  # only now is the value out of the outbox
            request_aof_rewrite(reader.connection)
        if not (is_acknowledged and has_more):
            return
        yield True


def _write_entries(
    reader: OutboxReader, stream: StreamArchive, entries: list[StoredEntry]
) -> Generator[bool, None, bool]:
    """Return whether the entries had an erasure."""
    name, database_cursor, unwritten = reader.stream_name, stream.get_cursor(), list[ArchiveEntry]()
    if has_gap := database_cursor < reader.cursor:
        logger.warning(
            "the database lacks entries of stream %s that were archived: it is new or restored", name
        )
    numeric_names = StreamTables(reader.connection, name).read_state().spec.numeric_features
    decoded_entries = [(cursor, decode_outbox_entry(data)) for cursor, data in entries]
    for cursor, entry in merge_entries(item for item in decoded_entries if item[0] > database_cursor):
        if has_gap or (entry.is_start and entry.earlier_events):
            database_cursor = _write_at_cursor(stream, name, unwritten, database_cursor)
            has_gap, unwritten = False, []
            for page in read_backfill(reader.connection, name, entry.earlier_events):
                stream.write_entries(name, [page])
                yield True
        if erasure := _find_erasure(entry):
            database_cursor = _write_at_cursor(stream, name, unwritten, database_cursor)
            stream.erase_value(erasure.feature, erasure.value, erasure.token)
            unwritten, entry = [], msgspec.structs.replace(entry, command=None)
        unwritten.append(_convert_entry(cursor, entry, numeric_names))
    _write_at_cursor(stream, name, unwritten, database_cursor)
    return any(_find_erasure(entry) for _, entry in decoded_entries)


def _write_at_cursor(stream: StreamArchive, name: str, entries: list[ArchiveEntry], cursor: Cursor) -> Cursor:
    """Return the new cursor. Raise Conflict if it has moved, as a merged entry could then overlap it."""
    with stream.handle.begin_write(name) as session:
        if session.exists:
            if session.progress.cursor != cursor:
                raise Conflict(f"expected the archive's cursor to be {cursor}, got {session.progress.cursor}")
            write_entries(session, entries)
        return session.progress.cursor


def _find_erasure(entry: OutboxEntry) -> Erasure | None:
    command = entry.command and decode_command(entry.command[0])
    return command if isinstance(command, Erasure) else None


def _convert_entry(cursor: Cursor, entry: OutboxEntry, numeric_names: list[FeatureName]) -> ArchiveEntry:
    converted = ArchiveEntry(cursor)
    if entry.batch:
        converted = build_entry(cursor, unpack_batch(entry.batch, numeric_names))
        assert converted.messages
        for index, texts in entry.batch.annotations.items():
            converted.messages.annotations[index] = Annotation(*texts)
    if entry.command:
        data, arrival_time = entry.command
        converted.command = Command(msgspec.to_builtins(decode_command(data)), arrival_time)
    if spec := entry.spec:
        converted.versions = [
            SpecRecord(spec.version, spec.state, msgspec.json.decode(spec.document), spec.submitted_version)
        ]
    return converted
