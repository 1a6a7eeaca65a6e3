"""Puts historical events and their delayed labels in arrival order, for both `replay` and `feed`."""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_learner.durations import parse_duration_ms
from stream_learner.errors import InvalidInput
from stream_learner.features.rows import FeatureRows, build_rows
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.message import HISTORICAL, NO_LABEL, NO_TIME
from stream_learner.sources.blocks import MAX_BLOCK_ROWS
from stream_learner.sources.options import DataOptions
from stream_learner.sources.reserved_columns import METADATA_SCHEMA

# `row_index` and `time` are those of the label's event, and null if the event is not in the data.
LABEL_SCHEMA = pl.Schema(METADATA_SCHEMA | {"row_index": pl.Int64(), "revision": pl.Int32()})
DEFAULT_DELAY_MS = 7 * 86_400_000
_END = 2**62  # greater than any time or row index


class LabelDelay(NamedTuple):
    rows: int = 0
    milliseconds: int = 0


class EventBlock(NamedTuple):
    events: pl.DataFrame  # `id`, `time` and `row_index`
    features: FeatureRows
    labels: pl.DataFrame  # LABEL_SCHEMA


def parse_delay(value: int | str) -> LabelDelay:
    text = str(value).strip()
    try:
        if text.isdecimal():
            return LabelDelay(rows=min(int(text), 2**60))
        return LabelDelay(milliseconds=parse_duration_ms(text))
    except ValueError:
        expected = "a number of rows or a duration such as 7d"
        raise InvalidInput(f"--delay must be {expected}, got {text[:80]!r}") from None


def check_delay(delay: LabelDelay, options: DataOptions, *, requires_event_times: bool) -> None:
    has_label_times = options.label_time is not None
    if has_label_times and any(delay):
        raise InvalidInput("pass either --delay or --label-time, not both")
    if requires_event_times and options.time is None and (delay.milliseconds or has_label_times):
        flag = "--label-time" if has_label_times else "a duration in --delay"
        raise InvalidInput(f"{flag} requires event times; name their column with --time")


def schedule_messages(
    blocks: Iterable[EventBlock], delay: LabelDelay, unmatched_labels: pl.DataFrame
) -> Iterator[MessageBatch]:
    """Yield a batch for each block, and then the remaining labels. `unmatched_labels` have no event.

    A label is `due` at a time or, if `delay` is in rows or there are no times, at a row index. It precedes
    the first later event that has reached `due`, or shares a message with its own event if that event has.
    """
    now_ms = time.time_ns() // 1_000_000
    pending = unmatched_labels.with_columns(pl.col("row_index").fill_null(_END))
    pending = pending.with_columns(due=pl.col("label_time").fill_null(_END))
    events, features = METADATA_SCHEMA.to_frame(), build_rows(0, {}, {})
    for events, features, labels in blocks:
        by_time = not (delay.rows or events["time"].has_nulls())
        axis, start = "time" if by_time else "row_index", events["row_index"][0]
        if by_time:
            labels = _add_due_times(labels, delay, now_ms)
        else:
            labels = labels.with_columns(due=pl.col("row_index") + (delay.rows + 1 if delay.rows else 0))
        is_first = labels["row_index"].is_first_distinct() & (labels["revision"] == 0)
        is_inline = is_first & (labels["due"] <= labels[axis])
        inline = labels.filter(is_inline)
        inline_codes = np.full(len(events), NO_LABEL, np.uint8)
        inline_codes[inline["row_index"].to_numpy() - start] = inline["label"].to_numpy()

        pending = pl.concat([pending, labels.filter(~is_inline)])
        is_due = pending["due"] <= events[axis][-1] + (0 if by_time else 1)
        due = pending.filter(is_due).sort("due", "row_index", maintain_order=True)
        pending = pending.filter(~is_due)
        min_indices = np.where(due["row_index"] == _END, 0, due["row_index"].to_numpy() - start + 1)
        insert_indices = events[axis].to_numpy().searchsorted(due["due"].to_numpy()).clip(min=min_indices)
        previous_times = events["time"].gather(np.maximum(insert_indices - 1, 0))
        due = due.with_columns(pl.col("label_time").fill_null(previous_times))
        yield _interleave_labels(EventBlock(events, features, due), inline_codes, insert_indices)

    pending = pending.sort("due", "row_index", maintain_order=True)
    pending = pending.with_columns(pl.col("label_time").fill_null(pl.lit(events["time"].last(), pl.Int64)))
    for labels in pending.iter_slices(MAX_BLOCK_ROWS):
        block = EventBlock(events.clear(), features.take_rows(slice(0)), labels)
        yield _interleave_labels(block, np.empty(0, np.uint8), np.zeros(len(labels), int))


def _add_due_times(labels: pl.DataFrame, delay: LabelDelay, now_ms: int) -> pl.DataFrame:
    due = pl.coalesce("label_time", pl.col("time") + delay.milliseconds)
    # Only a simulated time is capped at `now_ms`. The stream rejects a real time that is in the future.
    simulated_time = pl.max_horizontal("time", pl.min_horizontal(due, now_ms))
    return labels.with_columns(due=due, label_time=pl.coalesce("label_time", simulated_time))


def _interleave_labels(
    block: EventBlock, inline_codes: np.ndarray, insert_indices: np.ndarray
) -> MessageBatch:
    """Insert each label of `block` before the event at its index in `insert_indices`."""
    events, features, labels = block
    order = np.argsort(np.concatenate([2 * np.arange(len(events)) + 1, 2 * insert_indices]), kind="stable")
    return MessageBatch(
        pl.concat([events["id"], labels["id"]]).gather(order).to_list(),
        order < len(events),
        features,
        np.concatenate([inline_codes, labels["label"].to_numpy().astype(np.uint8)])[order],
        pl.concat([events["time"], labels["label_time"]]).fill_null(NO_TIME).to_numpy()[order],
        np.concatenate([np.zeros(len(events), np.int32), labels["revision"].to_numpy()])[order],
        np.where(order < len(events), np.uint8(HISTORICAL), np.uint8(0)),
    )
