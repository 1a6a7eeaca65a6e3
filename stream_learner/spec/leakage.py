"""Finds the columns that were filled in after the outcome was known. Live events do not have their values.

Predicting the label is not enough: a good feature does that too. The column must do so by being present or
absent, or else its name or its values must describe an outcome.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import polars as pl

MIN_POSITIVES = 5
MIN_PRECISION = 0.7  # some disputes, for example, turn out not to be fraud
MIN_LIKELIHOOD_RATIO = 30
_FILLED, _EMPTY, _OUTCOME = "is filled in", "is empty", "records an outcome"
_MIN_RECALLS = {_FILLED: 0.25, _OUTCOME: 0.25, _EMPTY: 0.9}  # fraudsters do omit optional fields
_EMPTY_TEXTS = ["?", "-", "na", "n/a", "nan", "none", "null", "\\n"]
_OUTCOME_TEXT = r"(?i)charged?[\W_]?back|disput|fraud|writ(e|ten)[\W_]?off"
_OUTCOME_NAME = re.compile(rf"{_OUTCOME_TEXT}|refund|revers|recover|resolution|outcome|(^|[\W_])(cbk?|loss)")
_HISTORY_NAME = re.compile(r"(?i)prior|prev|past|hist|score|rate|risk")  # known before the event


def find_leaking_columns(blocks: Iterable[tuple[np.ndarray, Mapping[str, pl.Series]]]) -> dict[str, str]:
    """Return the evidence against each leaking column. A block is labels and columns.

    A label is 1 or 0, or any other number if it is unknown.
    """
    totals = np.zeros(2, np.int64)  # positives and negatives
    counts: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(2, np.int64))
    for labels, columns in blocks:
        class_masks = np.array([labels == 1, labels == 0])
        totals += class_masks.sum(axis=1)
        for name, column in columns.items():
            for condition, mask in _compute_masks(name, column):
                if mask.any():
                    counts[name, condition] += np.count_nonzero(class_masks & mask, axis=1)
    counts |= {(name, _FILLED): totals - counts[name, kind] for name, kind in counts if kind == _EMPTY}
    positive_count, negative_count = totals.tolist()
    return {
        name: f"it {condition} for {positives:,} of {positive_count:,} positives and {negatives:,} of "
        f"{negative_count:,} other rows, so it seems to be set after the outcome is known"
        for (name, condition), (positives, negatives) in counts.items()
        if positives >= max(MIN_POSITIVES, _MIN_RECALLS[condition] * positive_count)
        and positives >= MIN_PRECISION * (positives + negatives)
        and positives * negative_count >= MIN_LIKELIHOOD_RATIO * (negatives + 1) * positive_count
    }


def _compute_masks(name: str, column: pl.Series) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the conditions that can reveal a label, each with the rows of `column` that satisfy it."""
    if is_text := column.dtype == pl.String:
        yield _EMPTY, column.str.to_lowercase().is_in(_EMPTY_TEXTS).fill_null(True).to_numpy()
    else:
        yield _EMPTY, np.isnan(column.to_numpy())
    if _OUTCOME_NAME.search(name) and not _HISTORY_NAME.search(name):
        yield _OUTCOME, column.ne_missing(column.mode().sort()[0]).to_numpy()
    elif is_text:
        yield _OUTCOME, column.str.contains(_OUTCOME_TEXT).fill_null(False).to_numpy()
