"""Infers the default spec's `unlabelled` and `settle` from all the labels of a dataset."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_learner.errors import FileError

DEFAULT_SETTLE = "30d"
_UNIT_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000}
_LABEL_NAME = re.compile(r"(?i)y|class|target|(.*[\W_])?(is.?)?(label|fraud(ulent)?|chargeback)(.?flag)?")
_MAX_SETTLE_MS = 120 * _UNIT_MS["d"]  # the default spec's label window


class LabelCounts(NamedTuple):
    """Event counts, by each event's latest label."""

    positive: int
    negative: int
    unlabelled: int

    def __str__(self) -> str:
        labelled = f"{self.positive:,} are positive and {self.negative:,} negative"
        return f"{self.unlabelled:,} of {sum(self):,} rows have no label, {labelled}"


def check_labels_optional(feature_names: Iterable[str], *, for_replay: bool) -> None:
    """Raise FileError if data with no label column needs one, or seems to have one among its features."""
    if name := next(filter(_LABEL_NAME.fullmatch, feature_names), None):
        raise FileError(f"{name!r} looks like the label; pass --label {name!r}, or else --ignore {name!r}")
    if for_replay:
        raise FileError("name the label column with --label, or a label file with --labels")


def summarize_labels(
    label_blocks: Iterable[pl.DataFrame], event_count: int, default_delay_ms: int
) -> tuple[LabelCounts, np.ndarray]:
    """Return the label counts, and the delay in milliseconds of each event's first positive label."""
    positive_count, labelled_count, delays_ms = 0, 0, []
    for labels in label_blocks:
        latest = labels.sort("revision", maintain_order=True).unique("row_index", keep="last")
        positive_count += int(latest["label"].sum())
        labelled_count += len(latest)
        positives = labels.filter("label").unique("row_index", keep="first")
        delays_ms.append((positives["label_time"] - positives["time"]).fill_null(default_delay_ms).to_numpy())
    counts = LabelCounts(positive_count, labelled_count - positive_count, event_count - labelled_count)
    return counts, np.concatenate(delays_ms)


def infer_unlabelled(counts: LabelCounts) -> str:
    if counts.unlabelled in (0, sum(counts)) or (counts.negative and 2 * counts.unlabelled <= sum(counts)):
        return "drop"
    if counts.positive > counts.negative:
        return "negative"
    raise FileError(f"{counts}; pass --unlabelled negative if no label means negative, or --unlabelled drop")


def infer_settle(delays_ms: np.ndarray) -> str | None:
    """Return the 80th percentile of `delays_ms` as a duration, rounded up by at most 5%, or None if it is 0.

    >>> infer_settle(np.array([1, 2, 3, 4, 50]) * 86_400_000), infer_settle(np.array([0, 0]))
    ('4d', None)
    """
    percentile = int(np.quantile(delays_ms, 0.8, method="inverted_cdf")) if len(delays_ms) else 0
    return format_duration(min(percentile, _MAX_SETTLE_MS)) if percentile else None


def format_duration(duration_ms: int) -> str:
    units = (unit for unit, ms in _UNIT_MS.items() if duration_ms % ms == 0 or duration_ms >= 20 * ms)
    unit = next(units, "s")
    return f"{math.ceil(duration_ms / _UNIT_MS[unit])}{unit}"
