"""The checks that `feed` makes before it sends a row, because training cannot be undone."""

import contextlib
import time
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_learner.client.sync_client import Client
from stream_learner.errors import FileError, NotFound
from stream_learner.messages.message import MAX_FUTURE_MS
from stream_learner.messages.outputs import Document
from stream_learner.pipeline.watermark import FAR_FRACTION
from stream_learner.sources.columns.times import DAY_MS
from stream_learner.sources.dataset import Dataset
from stream_learner.sources.error_formatting import format_list
from stream_learner.sources.label_schedule import DEFAULT_DELAY_MS
from stream_learner.spec.model import Spec, load_spec

MAX_LATE_FRACTION = 0.05  # any export has a few rows from before its period
PROBE_COUNT = 20  # the ids that are looked up, to estimate how many rows the stream already has


class Overlap(NamedTuple):
    """How a file's events relate to those that a stream has already processed."""

    conflict: str | None = None  # set if too many new events are behind the stream's clock
    expired_count: int = 0  # the first rows of a resumed file, whose ids the stream no longer remembers


def check_not_in_future(time_ms: int | None) -> None:
    if time_ms is not None and time_ms > 1000 * time.time() + MAX_FUTURE_MS:
        raise FileError(
            f"the time {_format_time(time_ms)} is in the future, which a stream rejects; "
            "correct the time, or add the UTC offset if the times are local"
        )


def describe_removed_rules(plan: Document) -> str | None:
    rules = [*plan["removed_rules"], *(*rules for rules in plan["removed_voting_rules"].values())]
    if not rules:
        return None
    return (
        f"--spec would remove the stream's rules {format_list(rules, 20)}: add them to the file, "
        "omit --spec to keep the stream's spec, or pass --force to remove them"
    )


def find_overlap(client: Client, stream: str, dataset: Dataset) -> Overlap:
    """Compare the file's times with the times to which the stream's clock can still return."""
    metrics, spec = client.metrics(stream), load_spec(dataset.spec)
    if not dataset.has_times or dataset.labels_only or metrics["rewind_limit"] is None:
        return Overlap()
    events = pl.concat(block.select("id", "time") for block in dataset.iter_metadata())
    delay_ms = max(dataset.delay.milliseconds, dataset.find_latest_time() - events["time"][-1])
    late_count = int(events["time"].search_sorted(_compute_cutoff(metrics, spec, delay_ms), "left"))
    if not late_count:
        return Overlap()
    expired_count = int(events["time"].search_sorted(metrics["clock"] - spec.label_window_ms, "right"))
    indices = np.linspace(expired_count, max(expired_count, late_count - 1), PROBE_COUNT).astype(int)
    ids = events["id"].gather(np.unique(indices.clip(max=len(events) - 1)))
    known_fraction = sum(_has_event(client, stream, event_id) for event_id in ids) / len(ids)
    conflict = (
        f"{late_count:,} of the {len(events):,} rows, from {_format_time(events['time'][0])} on, are older "
        f"than the traffic of stream {stream!r}, whose clock cannot return to before "
        f"{_format_time(metrics['rewind_limit'])}, so they would not be learnt as in a replay: feed a new "
        "stream with --stream and move the traffic to it, or pass --force to send them as late events"
    )
    has_conflict = late_count * (1 - known_fraction) > MAX_LATE_FRACTION * len(events)
    return Overlap(conflict if has_conflict else None, expired_count if known_fraction > 0.5 else 0)


def _compute_cutoff(metrics: Document, spec: Spec, delay_ms: int) -> int:
    """Return the earliest time that continues the stream's events.

    The last labels of an earlier file put the clock ahead of its events, which must not bar the next file.
    """
    limit_ms, latest_event_ms = metrics["rewind_limit"], metrics["latest_event"]
    if latest_event_ms is None or latest_event_ms > limit_ms:  # that event's jump can still be undone
        latest_event_ms = limit_ms - max(delay_ms, DEFAULT_DELAY_MS)
    return int(latest_event_ms - min(DAY_MS, spec.settle_ms // FAR_FRACTION))


def _has_event(client: Client, stream: str, event_id: str) -> bool:
    with contextlib.suppress(NotFound):
        return client.event(stream, event_id)["predicted_at"] is not None  # an early label has no event yet
    return False


def _format_time(time_ms: int) -> str:
    return f"{np.datetime64(time_ms // 1000, 's')} UTC"
