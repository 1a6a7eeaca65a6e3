"""Every operation on one stream's archive. docs/archive.md describes the documents that they return."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from stream_learner.archive import erasure, input_log, retention, reviews, search, tables, writer
from stream_learner.archive.canonical_values import canonicalize_value
from stream_learner.archive.entries import ArchiveEntry, Command, SpecRecord
from stream_learner.archive.feature_columns import decode_feature_types
from stream_learner.archive.filters import ALL_EVENTS, EventFilter
from stream_learner.archive.rule_backtest import backtest_rule
from stream_learner.archive.scan import EventScan
from stream_learner.archive.stream_handle import StreamHandle
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.outputs import Document
lazy from stream_learner.archive.export import export_file, iterate_csv, validate_export_path
lazy from stream_learner.archive.frames import EventFrames
lazy from stream_learner.archive.segments import compute_segments

SUMMARY_BLOCKS = 16  # the latest blocks, whose features the summary lists


class StreamArchive:
    """A stream that has no rows reads as empty. A database error is raised as ArchiveUnavailable."""

    def __init__(self, handle: StreamHandle) -> None:
        self.handle = handle

    def write_entries(self, name: str, entries: Sequence[ArchiveEntry]) -> None:
        """Write the entries that follow the stored cursor, in one transaction. `name` is informative."""
        with self.handle.begin_write(name) as session:
            if session.exists:
                writer.write_entries(session, entries)

    def get_cursor(self) -> tuple[int, int]:
        """Return the cursor of the last entry that was written, or (0, 0)."""
        with self.handle.begin_read() as session:
            return session.progress.cursor

    def delete_rows(self) -> None:
        retention.delete_stream(self.handle)

    def erase_value(self, feature: str, value: Any, token: str) -> int:
        return erasure.erase_value(self.handle, feature, value, token)

    def get_erased_count(self, token: str) -> int | None:
        """Return the result of the erasure `token`, or None until it is complete."""
        with self.handle.begin_read() as session:
            return erasure.read_erased_count(session, token, is_purged=True)

    def find_events(self, feature: str, value: Any) -> list[tuple[str, int]]:
        """Return the id and the sequence number (or -1) of each event that `erase` would erase."""
        with self.handle.begin_read() as session:
            events = (
                erasure.find_events(session, feature, text) if (text := canonicalize_value(value)) else ()
            )
            return [(key, session.progress.get_sequence_number(position)) for position, key in sorted(events)]

    def get_event(self, event_id: str) -> Document:
        return search.get_event(self.handle, event_id)

    def search_events(
        self,
        event_filter: EventFilter = ALL_EVENTS,
        *,
        limit: int = 50,
        before: str | None = None,
        timeout: float = search.SEARCH_TIMEOUT_SECONDS,
    ) -> Document:
        return search.search_events(self.handle, event_filter, limit, before, timeout)

    def list_related(
        self, event_id: str, features: Sequence[str] | None = None, *, limit: int = 10
    ) -> list[Document]:
        return search.list_related_events(self.handle, event_id, features, limit)

    def list_reviews(self, *, limit: int = 50, before: str | None = None) -> Document:
        return reviews.list_reviews(self.handle, limit, before)

    def backtest_rule(self, when: str, then: str, event_filter: EventFilter = ALL_EVENTS) -> Document:
        return backtest_rule(self.handle, when, then, event_filter)

    def compute_segments(
        self,
        by: str | None = None,
        period: str | None = None,
        event_filter: EventFilter = ALL_EVENTS,
        *,
        limit: int = 50,
    ) -> Document:
        return compute_segments(self.handle, by, period, event_filter, limit)

    def export_csv(
        self, event_filter: EventFilter = ALL_EVENTS, for_spreadsheet: bool = False
    ) -> Iterator[bytes]:
        """Raise for invalid arguments now, and return the file's content in pieces."""
        return iterate_csv(EventFrames(EventScan(self.handle, event_filter)), for_spreadsheet)

    def export_file(self, path: Path | str, event_filter: EventFilter = ALL_EVENTS) -> int:
        """Write a CSV or Parquet file, as the suffix of `path` says, and return its number of rows."""
        validate_export_path(path := Path(path))
        return export_file(EventFrames(EventScan(self.handle, event_filter)), path)

    def read_input(self) -> Iterator[MessageBatch | Command]:
        return input_log.read_input(self.handle)

    def get_spec_records(self) -> dict[int, SpecRecord]:
        with self.handle.begin_read() as session:
            return session.read_spec_records()

    def get_summary(self) -> Document:
        """Return the number of events, their first and last times, and the features of the latest ones."""
        columns, function = tables.events.c, sa.func
        query = sa.select(
            function.sum(columns.row_count), function.min(columns.first_time), function.max(columns.last_time)
        )
        with self.handle.begin_read() as session:
            totals = session.connection.execute(query.where(columns.stream_id == session.stream_id)).one()
            blocks = session.events.list_blocks(limit=SUMMARY_BLOCKS, reverse=True)
            fragments = session.events.read_fragments(blocks, ["feature_types"])
        types = [
            item for part in fragments for item in decode_feature_types(part.decrypt_part("feature_types"))
        ]
        return {
            "events": int(totals[0] or 0),
            "first_time": totals[1],
            "last_time": totals[2],
            "is_complete": session.progress.is_complete,
            "features": sorted({name for name, _, _ in types}),
        }
