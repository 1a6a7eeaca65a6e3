"""The decisions and their outcomes, for each value of a feature and each period."""

import reprlib

import numpy as np
import polars as pl

from stream_learner.archive.event_chunk import EventChunk
from stream_learner.archive.feature_columns import get_part_name
from stream_learner.archive.filters import EventFilter
from stream_learner.archive.label_states import get_scored_masks
from stream_learner.archive.money import MoneyReader, compute_ratio
from stream_learner.archive.scan import AGGREGATION_BLOCKS, EventScan
from stream_learner.archive.stream_handle import StreamHandle
from stream_learner.errors import InvalidInput, LimitExceeded
from stream_learner.features.values import parse_category
from stream_learner.messages.message import NEGATIVE, POSITIVE
from stream_learner.messages.outputs import Document
from stream_learner.state.predictions import ACTIONS
from stream_learner.state.records import Decision

MAX_GROUPS = 1_000_000  # pairs of a value and a period, before the less frequent values are combined
MAX_SEGMENT_VALUES = 1000
MAX_SEGMENTS = 100_000
_PERIODS = {"day": "1d", "week": "1w", "month": "1mo"}
_KEYS = ("value", "period")
_AMOUNTS, _COSTS = ("amount", "missed_amount", "blocked_amount"), ("cost", "baseline_cost")


def compute_segments(
    handle: StreamHandle, by: str | None, period: str | None, event_filter: EventFilter, limit: int
) -> Document:
    """Return the segments of the `limit` most frequent values of `by`, then those of all other values."""
    by, period = by or None, period or None
    if period and period not in _PERIODS:
        raise InvalidInput(f"`period` must be day, week or month, got {reprlib.repr(period)}")
    if not 1 <= limit <= MAX_SEGMENT_VALUES:
        raise LimitExceeded(f"`limit` must be from 1 to {MAX_SEGMENT_VALUES:,}, got {limit:,}")
    scan, frames = EventScan(handle, event_filter), list[pl.DataFrame]()
    has_feature = by is None
    scan.require_aggregation_limit()
    with handle.begin_read() as session:
        money = MoneyReader(session.read_spec_records())
    for chunk, is_selected in scan.iterate_chunks(
        [*money.parts, *([get_part_name(by)] if by else [])], max_blocks=AGGREGATION_BLOCKS
    ):
        has_feature = has_feature or chunk.has_feature(by)
        frames.append(_build_frame(chunk, by, period, money).filter(is_selected).group_by(_KEYS).sum())
        if sum(map(len, frames[1:])) >= len(frames[0]):  # so that the total work is linear
            frames = [pl.concat(frames).group_by(_KEYS).sum()]
            _require_limit(len(frames[0]), MAX_GROUPS)
    if frames and not has_feature:
        raise InvalidInput(f"`by` must be a feature of the events, got {reprlib.repr(by)}, which none has")
    segments, other_count = _rank_segments(pl.concat(frames), limit) if frames else (pl.DataFrame(), 0)
    _require_limit(len(segments), MAX_SEGMENTS)
    documents = [_build_document(row, money) for row in segments.iter_rows(named=True)]
    return {"by": by, "period": period, "segments": documents, "other_values": other_count}


def _require_limit(segment_count: int, limit: int) -> None:
    if segment_count > limit:
        raise LimitExceeded(
            f"there are more than {limit:,} segments: choose a feature with fewer values, or fewer periods"
        )


def _build_frame(chunk: EventChunk, by: str | None, period: str | None, money: MoneyReader) -> pl.DataFrame:
    headers, cents = chunk.headers, money.read_cents(chunk)
    (is_negative, is_positive), is_flagged = get_scored_masks(chunk.states), headers["prediction"]
    is_reviewed, costs = headers["decision"] == Decision.REVIEW, money.read_costs(chunk, cents)
    is_missed, is_wrongly_blocked = is_positive & ~is_flagged, is_negative & is_flagged
    counts = {
        "events": np.ones(len(headers), bool),
        "blocked": np.equal(ACTIONS, "block")[headers["decision"]],
        "reviewed": is_reviewed,
        "labelled": is_negative | is_positive,
        "positives": is_positive,
        "true_positives": is_positive & is_flagged,
        "false_positives": is_wrongly_blocked,
        "false_negatives": is_missed,
    }
    texts, codes = chunk.get_texts(by) if by else ([None], np.zeros(len(headers), np.int64))
    times = pl.Series(np.ascontiguousarray(headers["time"])).cast(pl.Datetime("ms"))
    return pl.DataFrame(
        {
            "value": pl.Series(texts, dtype=pl.String).gather(codes),
            "period": times.dt.date().dt.truncate(_PERIODS[period]) if period else times.clear(len(times)),
            **{name: mask.astype(np.int64) for name, mask in counts.items()},
            "amount": cents.astype(float),
            "missed_amount": np.where(is_missed & ~is_reviewed, cents, 0.0),
            "blocked_amount": np.where(is_wrongly_blocked, cents, 0.0),
            "cost": np.select([is_missed, is_wrongly_blocked], [costs[:, POSITIVE], costs[:, NEGATIVE]]),
            "baseline_cost": np.where(is_positive, costs[:, POSITIVE], 0),
        }
    )


def _rank_segments(groups: pl.DataFrame, limit: int) -> tuple[pl.DataFrame, int]:
    """Return the segments in order, and the number of values that were combined."""
    values = (
        groups.group_by("value").agg(pl.col("events").sum()).sort("events", "value", descending=[True, False])
    )
    ranks = values.with_row_index("rank").select("value", pl.col("rank").clip(upper_bound=limit))
    is_other = pl.col("rank") == limit
    groups = groups.join(ranks, "value", nulls_equal=True)
    groups = groups.with_columns(value=pl.when(~is_other).then("value"), other=is_other)
    segments = groups.group_by("rank", *_KEYS, "other").sum().sort("rank", "period").drop("rank")
    return segments, max(len(values) - limit, 0)


def _build_document(row: Document, money: MoneyReader) -> Document:
    return row | {
        "value": row["value"] and parse_category(row["value"]),
        "period": row["period"] and row["period"].isoformat(),
        "precision": compute_ratio(row["true_positives"], row["true_positives"] + row["false_positives"]),
        "recall": compute_ratio(row["true_positives"], row["positives"]),
        **{name: row[name] / 100 if money.has_amounts else None for name in _AMOUNTS},
        **{name: round(row[name], 2) if money.has_costs else None for name in _COSTS},
    }
