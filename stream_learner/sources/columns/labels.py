"""Parses a label column. All of its values together determine which value is positive."""

import re
from collections import Counter

import polars as pl

from stream_learner.errors import FileError
from stream_learner.sources.error_formatting import format_list, quote_value, reject_cells
from stream_learner.sources.options import DataOptions

POSITIVE_VALUES = {"1", "true", "t", "yes", "y", "positive", "pos"}
NEGATIVE_VALUES = {"0", "-1", "false", "f", "no", "n", "negative", "neg"}
MISSING_LABELS = ["", "na", "n/a", "nan", "null", "\\n", "?", "-", "#n/a", "<na>"]
MAX_COUNTED_VALUES = 1000


class LabelParser:
    """Pass every block to `scan_column` before the first call of `parse_column`."""

    def __init__(self, options: DataOptions) -> None:
        self._column_name = quote_value(options.label)
        self._positive = None if options.positive is None else _normalize_label(options.positive)
        self._negatives = set(map(_normalize_label, options.negative))
        self._counts: Counter[str] = Counter()

    def scan_column(self, texts: pl.Series) -> None:
        if len(self._counts) < MAX_COUNTED_VALUES:
            counts = texts.alias("text").drop_nulls().value_counts()
            counts = counts.sort("count", "text", descending=[True, False])
            self._counts.update(dict(counts.head(MAX_COUNTED_VALUES).rows()))

    def parse_column(self, texts: pl.Series) -> pl.Series:
        classes = self._classify_values()
        normalized = {text: _normalize_label(text) for text in self._counts}
        labels = {text: classes[value] for text, value in normalized.items() if value in classes}
        known_values = format_list([value for value, label in classes.items() if label is not None])
        remedy = "correct it, or name the positive with --positive and each negative with --negative"
        reason = f"{{}} is a third label value, after {known_values}; {remedy}"
        reject_cells(texts, ~texts.is_in(list(labels)), reason)
        labels[""] = False if "" in self._negatives else None
        return texts.fill_null("").replace_strict(labels, return_dtype=pl.Boolean)

    def _classify_values(self) -> dict[str, bool | None]:
        """Map each accepted normalized value to its label, or to None if it marks a missing label."""
        counts: Counter[str] = Counter()
        for text, count in self._counts.items():
            counts[_normalize_label(text)] += count
        missing = dict.fromkeys(MISSING_LABELS + (["none"] if self._positive is None else []))
        declared = dict.fromkeys(self._negatives, False)
        if self._positive is not None:
            declared[self._positive] = True
        undeclared = [value for value, _ in counts.most_common() if value not in declared | missing]
        if self._positive is None:
            return missing | self._infer_classes(undeclared) | declared
        if self._positive not in counts and not set(undeclared) <= NEGATIVE_VALUES:
            remedy = "correct --positive or, if no row is positive, name each value with --negative"
            raise FileError(
                f"--positive {quote_value(self._positive)} is absent: {self._describe_values()}; {remedy}"
            )
        return missing | dict.fromkeys([] if self._negatives - {""} else undeclared[:1], False) | declared

    def _infer_classes(self, values: list[str]) -> dict[str, bool]:
        """Classify `values`, which are in descending order of frequency, without --positive."""
        top_values = set(values[:2])
        has_two_negatives = len(top_values & NEGATIVE_VALUES) == 2
        is_ambiguous = has_two_negatives or not top_values <= POSITIVE_VALUES | NEGATIVE_VALUES
        if is_ambiguous and not (self._negatives and len(values) == 1):
            raise FileError(f"{self._describe_values()}; name the positive value with --positive")
        positives = [value for value in values if value in POSITIVE_VALUES]
        positives = values if self._negatives and not positives else positives
        # If both 0 and -1 occur, one may be a third class, so only the more frequent is negative.
        negatives = [value for value in values if value in NEGATIVE_VALUES][:1]
        return dict.fromkeys(positives, True) | dict.fromkeys(negatives, False)

    def _describe_values(self) -> str:
        return f"column {self._column_name} contains {format_list(dict(self._counts.most_common()))}"


def _normalize_label(value: object) -> str:
    text = str(value).strip().strip("'\"").casefold()
    integer_match = re.fullmatch(r"\+?(-?\d+)(?:[.,]0+)?", text)
    return integer_match[1] if integer_match else {"true": "1", "false": "0"}.get(text, text)
