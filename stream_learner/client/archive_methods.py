"""The methods of `Client` that query the archive.

`where` and `when` are rules. `label` is true, false or "none". `since` (inclusive) and `until` (exclusive)
limit the event time, in the format of a message's `t`.
"""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence

from stream_learner.client.base import ClientBase
from stream_learner.errors import ArchiveNotConfigured, ArchiveUnavailable, NotFound
from stream_learner.messages.outputs import Action, Document
lazy from stream_learner.archive.filters import EventFilter
lazy from stream_learner.archive.stream_archive import StreamArchive
lazy from stream_learner.suggestions.suggester import suggest_rules

logger = logging.getLogger(__name__)

EXPORT_WAIT_SECONDS = 20

type TimeBound = str | float | None
type LabelFilter = bool | str | None
_LABEL_FIELDS = ("predicted_at", "label", "revision", "is_verdict", "action")


class ArchiveMethods(ClientBase):
    def event(self, name: str, id: str | int) -> Document:
        """Return one event: its status from Redis, with the archive's fields, or the archive's row alone.

        If the database is down, return what Redis has, with the cause in `archive_error`.
        """
        if not self._archive.is_stream_archived(name):
            return super().event(name, id)
        try:
            live_event = super().event(name, id)
        except NotFound:
            with contextlib.suppress(ArchiveNotConfigured):
                if archived_event := self._find_archived_event(name, str(id), None):
                    return archived_event
            raise
        try:
            with self._archive.guard_lookup():
                archived_event = self._find_archived_event(name, str(id), live_event)
        except (ArchiveUnavailable, ArchiveNotConfigured) as error:
            return live_event | {"archive_error": str(error)}
        return _merge_events(live_event, archived_event) if archived_event else live_event

    def search_events(
        self,
        name: str,
        where: str | None = None,
        *,
        decision: Action | None = None,
        label: LabelFilter = None,
        since: TimeBound = None,
        until: TimeBound = None,
        before: str | None = None,
        limit: int = 50,
    ) -> Document:
        """Return a page of `events`, last received first. Pass its `next` as `before`, until that is None."""
        event_filter = EventFilter(where, decision, label, since, until)
        return self._archive.open_stream(name, wait=not before).search_events(
            event_filter, limit=limit, before=before
        )

    def list_related_events(
        self, name: str, id: str | int, features: Sequence[str] | None = None, *, limit: int = 10
    ) -> list[Document]:
        """Return the events that share each of `features` with this one: by default, the profiles' keys."""
        return self._archive.open_stream(name, wait=False).list_related(str(id), features, limit=limit)

    def export_events(
        self,
        name: str,
        path: str | os.PathLike[str],
        where: str | None = None,
        *,
        decision: Action | None = None,
        label: LabelFilter = None,
        since: TimeBound = None,
        until: TimeBound = None,
    ) -> int:
        """Write the events to a .csv or .parquet file, oldest first, and return the row count.

        First wait for the archive to receive all earlier input, and log a warning if it does not.
        """
        event_filter = EventFilter(where, decision, label, since, until)
        self._archive.open_stream(name, wait=False)  # raises before the wait, if there is no archive
        if not self._archive.wait_until_current(name, EXPORT_WAIT_SECONDS):
            logger.warning(
                "the export may lack the latest events and labels of stream %r: see `backlog` and "
                "`archive_lag` in its status",
                name,
            )
        return self._archive.open_stream(name, wait=False).export_file(os.fspath(path), event_filter)

    def stream_events_csv(
        self,
        name: str,
        where: str | None = None,
        *,
        decision: Action | None = None,
        label: LabelFilter = None,
        since: TimeBound = None,
        until: TimeBound = None,
        spreadsheet: bool = False,
    ) -> Iterator[bytes]:
        """Yield the events as chunks of CSV. With `spreadsheet`, ids such as 007 open as text."""
        event_filter = EventFilter(where, decision, label, since, until)
        yield from self._archive.open_stream(name).export_csv(event_filter, spreadsheet)

    def backtest_rule(
        self,
        name: str,
        when: str,
        then: Action = "block",
        *,
        since: TimeBound = None,
        until: TimeBound = None,
    ) -> Document:
        """Return what the decision rule would have done to the archived events, in counts and money."""
        event_filter = EventFilter(since=since, until=until)
        return self._archive.open_stream(name).backtest_rule(when, then, event_filter)

    def get_segments(
        self,
        name: str,
        by: str | None = None,
        period: str | None = None,
        *,
        where: str | None = None,
        since: TimeBound = None,
        until: TimeBound = None,
        limit: int = 50,
    ) -> Document:
        """Return the performance for the `limit` most frequent values of `by`, by day, week or month."""
        event_filter = EventFilter(where, since=since, until=until)
        return self._archive.open_stream(name).compute_segments(by, period, event_filter, limit=limit)

    def suggest_rules(self, name: str) -> Document:
        """Return the rules that would have saved most, each backtested on a period that did not choose it."""
        return suggest_rules(self._archive.open_stream(name))

    def get_archive_summary(self, name: str) -> Document:
        """Return the number of archived events, their time range and their feature names."""
        return self._archive.open_stream(name, wait=False).get_summary()

    def open_archive(self, name: str) -> StreamArchive:
        """Return the stream's archive, after waiting briefly for it to receive the latest commits."""
        return self._archive.open_stream(name)

    def _find_archived_event(self, name: str, event_id: str, live_event: Document | None) -> Document | None:
        """Wait for the outbox only if the archive's row is missing, or is behind `live_event`."""
        event = None
        for wait in (False, True):
            stream = self._archive.open_stream(name, wait=wait)
            try:
                event = stream.get_event(event_id)
            except NotFound:
                continue
            if not live_event or all(event[field] == live_event[field] for field in _LABEL_FIELDS):
                break
        return event


def _merge_events(live_event: Document, archived_event: Document) -> Document:
    if live_event["status"] == "early_label":  # a label that arrived after the event's record was deleted
        return archived_event
    if live_event["predicted_at"] != archived_event["predicted_at"]:  # an earlier event with the same id
        return live_event
    is_assumed = live_event["status"] == "assumed_negative"
    return archived_event | live_event | {"x": live_event["x"] or archived_event["x"], "assumed": is_assumed}
