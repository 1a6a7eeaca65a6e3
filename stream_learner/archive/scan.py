"""Reads the events that a filter selects, a few blocks at a time. No transaction spans two reads."""

import time
from collections.abc import Collection, Iterator

import numpy as np
import sqlalchemy as sa

from stream_learner.archive import tables
from stream_learner.archive.block_store import MAX_QUERY_BLOCKS
from stream_learner.archive.codec import select_items
from stream_learner.archive.event_chunk import EventChunk
from stream_learner.archive.feature_columns import get_part_name
from stream_learner.archive.filters import EventFilter
from stream_learner.archive.label_states import get_known_labels
from stream_learner.archive.progress import BLOCK_ROWS
from stream_learner.archive.stream_handle import StreamHandle, StreamSession
from stream_learner.archive.value_hashes import NOT_INDEXED
from stream_learner.errors import LimitExceeded
from stream_learner.rules import parser
from stream_learner.rules.references import find_feature_names
from stream_learner.state.predictions import ACTIONS
from stream_learner.state.records import RISK_UNITS
lazy from stream_learner.pipeline.rule_evaluation import RuleEvaluator

MAX_AGGREGATED_EVENTS = 100_000_000  # of one backtest or one table of segments
AGGREGATION_BLOCKS = 160  # of one chunk. Each of its distinct values is converted only once.
CHUNK_BYTES = 16_000_000  # as stored
MAX_INDEXED_VALUES = 1000  # a rule with a longer list is answered by a scan
MAX_INDEXED_CONDITIONS = 16  # of one conjunction
_columns = tables.events.c


class RuleMatcher:
    """Evaluates `rule` on chunks, with the meaning that it would have in the stream's latest spec."""

    def __init__(self, handle: StreamHandle, rule: str) -> None:
        assert handle.live_tables is not None, "a query with a rule needs the `tables` of `open_stream`"
        self.rule = handle.live_tables.masker.mask_rule(rule)  # as the archived values were masked
        self._evaluator = RuleEvaluator(self.rule, handle.live_tables, time.time_ns() // 1_000_000)
        self.parts = set(map(get_part_name, self._evaluator.feature_names))
        self.computed_features = self._evaluator.computed_features
        self.stored_features = [
            name for name in find_feature_names(self.rule) if name not in self.computed_features
        ]

    def match_events(self, chunk: EventChunk, is_selected: np.ndarray) -> np.ndarray:
        """Return where the rule fires, among the selected events."""
        is_matched = is_selected.copy()
        for name, texts in self._evaluator.required_values.items():  # much faster than the rule itself
            is_matched &= chunk.match_texts(str(name), texts)
        if len(indices := np.flatnonzero(is_matched)):
            columns = {name: chunk.get_column(name) for name in self._evaluator.feature_names}
            if len(indices) < len(is_matched):
                columns = {
                    name: column[indices] if isinstance(column, np.ndarray) else select_items(column, indices)
                    for name, column in columns.items()
                }
            risks, times = chunk.headers["risk"][indices] / RISK_UNITS, chunk.headers["time"][indices]
            is_matched[indices] = self._evaluator.evaluate_columns(columns, risks, times)
        return is_matched

    def find_candidate_blocks(self, session: StreamSession) -> np.ndarray | None:
        """Return sorted blocks that hold every event that matches, or None if the index cannot tell."""
        unindexed_names = {*self.computed_features, *session.progress.derived_names}
        return _find_candidate_blocks(session, parser.parse_rule(self.rule), unindexed_names)


class EventScan:
    """The events that `event_filter` selects, among those that were archived when the scan was created."""

    def __init__(self, handle: StreamHandle, event_filter: EventFilter) -> None:
        self._handle, self._filter = handle, event_filter
        self._matcher = RuleMatcher(handle, event_filter.where) if event_filter.where else None
        self._start_ms, self._end_ms = event_filter.get_time_range()
        self._overlaps_period = sa.and_(
            _columns.last_time >= self._start_ms, _columns.first_time < self._end_ms
        )
        self.start_position = 0
        with handle.begin_read() as session:
            self.end_position = max(session.progress.next_position, session.progress.backfill_end)
            self._candidates = self._matcher.find_candidate_blocks(session) if self._matcher else None

    def require_aggregation_limit(self) -> None:
        if self._candidates is not None and len(self._candidates) * BLOCK_ROWS <= MAX_AGGREGATED_EVENTS:
            return
        with self._handle.begin_read() as session:
            query = sa.select(sa.func.sum(_columns.row_count)).where(_columns.stream_id == session.stream_id)
            event_count = int(session.connection.scalar(query.where(self._overlaps_period)) or 0)
        if event_count > MAX_AGGREGATED_EVENTS:
            raise LimitExceeded(
                f"the period has about {event_count:,} events, and the limit is {MAX_AGGREGATED_EVENTS:,}: "
                "shorten it with `since` and `until`"
            )

    def iterate_chunks(
        self,
        parts: Collection[str] = (),
        *,
        reverse: bool = False,
        max_blocks: int = MAX_QUERY_BLOCKS,
        reads_states: bool = True,
    ) -> Iterator[tuple[EventChunk, np.ndarray]]:
        """Yield chunks in the order of their positions, each with a mask of the selected events.

        A chunk has `parts`, besides those of the filter. The first is small, and gives the size of a block.
        """
        parts = sorted({"headers", *parts, *(self._matcher.parts if self._matcher else ())})
        start, stop = self.start_position // BLOCK_ROWS, -(-self.end_position // BLOCK_ROWS)
        block_count = 2
        while True:
            with self._handle.begin_read() as session:
                blocks = self._list_blocks(session, start, stop, min(block_count, max_blocks), reverse)
                fragments = session.events.read_fragments(blocks, parts) if blocks else []
                chunk = EventChunk(session, fragments, reads_states=reads_states) if fragments else None
            if not blocks:
                return
            if chunk:
                yield chunk, self._select_events(chunk)
            start, stop = (start, blocks[-1]) if reverse else (blocks[-1] + 1, stop)
            byte_count = sum(len(data) for fragment in fragments for data in fragment.columns.values())
            block_count = max(CHUNK_BYTES * len(blocks) // max(byte_count, 1), 1)

    def _list_blocks(
        self, session: StreamSession, start: int, stop: int, limit: int, reverse: bool
    ) -> list[int]:
        if self._candidates is None:
            conditions = _columns.block >= start, _columns.block < stop, self._overlaps_period
            return session.events.list_blocks(*conditions, limit=limit, reverse=reverse)
        blocks = self._candidates[slice(*self._candidates.searchsorted([start, stop]))]
        return list((blocks[::-1] if reverse else blocks)[:limit].tolist())

    def _select_events(self, chunk: EventChunk) -> np.ndarray:
        headers, event_filter = chunk.headers, self._filter
        is_selected = (headers["time"] >= self._start_ms) & (headers["time"] < self._end_ms)
        is_selected &= (headers["position"] >= self.start_position) & (
            headers["position"] < self.end_position
        )
        if event_filter.decision:
            is_selected &= np.equal(ACTIONS, event_filter.decision)[headers["decision"]]
        if (label := event_filter.get_label_code()) is not None:
            is_selected &= get_known_labels(chunk.states) == label
        return self._matcher.match_events(chunk, is_selected) if self._matcher else np.asarray(is_selected)


def _find_candidate_blocks(
    session: StreamSession, condition: parser.Condition, unindexed_names: set[str]
) -> np.ndarray | None:
    match condition:
        case parser.Membership(parser.Feature(name), values) if len(values) <= MAX_INDEXED_VALUES:
            hashes = session.hasher.hash_values(name, values)
            if name not in unindexed_names and NOT_INDEXED not in hashes:
                return np.array(session.events.index.find_blocks(hashes), np.int64)
        case parser.And(operands):
            candidates = (
                _find_candidate_blocks(session, item, unindexed_names)
                for item in operands[:MAX_INDEXED_CONDITIONS]
            )
            return min((blocks for blocks in candidates if blocks is not None), key=len, default=None)
    return None
