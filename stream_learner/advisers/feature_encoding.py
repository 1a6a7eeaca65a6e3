"""Encodes rows as the columns that a model reads: finite numbers or NaN, and 0/1 indicators."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stream_learner.experts.grid import Grid
from stream_learner.features.schema import Schema
from stream_learner.features.values import MAX_MAGNITUDE, FeatureName, Features, convert_to_category
from stream_learner.jit import compile_kernel, get_entry_point
from stream_learner.jit_tuples import STRIDED_MATRIX, PackedTuple
from stream_learner.rules.parser import format_feature_reference

OUTLIER_SPANS = 10  # a number is an outlier if it is this many spans beyond its outermost thresholds
MAX_BLOCK_VALUES = 2**15  # so that a block fits in the CPU cache

type FeaturePair = Sequence[FeatureName]


class _Encoding(NamedTuple):
    source_indices: np.ndarray  # the schema's column for each encoded column
    ranges: np.ndarray  # for each number, the result of `_compute_inlier_range`
    codes: np.ndarray  # for each indicator
    right_indices: np.ndarray  # for each pair


class FeatureEncoder:
    """Encodes a grid's numbers, an indicator `name == value` for each category value, and one for each pair.

    One outlier would inflate a scaler's variance permanently. With `compress_outliers`, outliers grow only
    logarithmically, which preserves the order of a heavy tail. The encoding is stateless.
    """

    def __init__(
        self, grid: Grid, schema: Schema, pairs: Sequence[FeaturePair] = (), *, compress_outliers: bool
    ) -> None:
        indicators = [(name, value) for name, values in grid.values.items() for value in values]
        grid_features = [*grid.cuts, *(name for name, _ in indicators)]
        pair_rules = [format_pair_rule(pair) for pair in pairs]
        self.column_names = [*grid.cuts, *(_format_indicator(*item) for item in indicators), *pair_rules]
        self.column_features = grid_features + pair_rules
        source_names = grid_features + [left for left, _ in pairs]
        ranges = [
            _compute_inlier_range(thresholds) if compress_outliers else (-MAX_MAGNITUDE, MAX_MAGNITUDE, 1)
            for thresholds in grid.cuts.values()
        ]
        codes = [schema.category_codes[convert_to_category(name, value) or ""] for name, value in indicators]
        encoding = _Encoding(
            np.array([schema.column_indices[name] for name in source_names], np.int64),
            np.array(ranges, float).reshape(-1, 3),
            np.array(codes),
            np.array([schema.column_indices[right] for _, right in pairs], np.int64),
        )
        self._encoding = PackedTuple(encoding)
        self._block_size = max(MAX_BLOCK_VALUES // max(len(self.column_names), 1), 1)

    def encode_blocks(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield successive slices of `rows`, each with its encoded columns."""
        for start in range(0, len(rows), self._block_size):
            block = slice(start, start + self._block_size)
            block_rows = np.asarray(rows[block], np.float64)
            encoded = np.empty((len(block_rows), len(self.column_names)))
            encode_rows = get_entry_point(_encode_rows, self._encoding, STRIDED_MATRIX, encoded)
            encode_rows(self._encoding, block_rows, encoded)
            yield block, encoded

    def encode_dicts(self, rows: np.ndarray) -> Iterator[Features]:
        """Yield each row as the dict that a River model takes, without its missing values."""
        for _, encoded in self.encode_blocks(rows):
            missing_mask = np.isnan(encoded).any(axis=1)
            for values, has_missing in zip(encoded.tolist(), missing_mask.tolist(), strict=True):
                items = zip(self.column_names, values, strict=False)
                yield {name: value for name, value in items if value == value} if has_missing else dict(items)


def format_pair_rule(pair: FeaturePair, operator: str = "==") -> str:
    return f" {operator} ".join(map(format_feature_reference, pair))


def find_name_indices(names: Sequence[FeatureName], all_names: Sequence[FeatureName]) -> np.ndarray:
    """Return the index of each name in `all_names`, or `len(all_names)` if it is absent."""
    index_by_name = {name: index for index, name in enumerate(all_names)}
    return np.array([index_by_name.get(name, len(all_names)) for name in names], np.int64)


def reorder_columns(
    matrix: np.ndarray, old_names: Sequence[FeatureName], new_names: Sequence[FeatureName], fill_value: float
) -> np.ndarray:
    """Return a copy of `matrix` with the columns `new_names`. An added column is set to `fill_value`."""
    padded = np.hstack([matrix, np.full((len(matrix), 1), fill_value, matrix.dtype)])
    return padded.take(find_name_indices(new_names, old_names), axis=1)


def _format_indicator(name: FeatureName, value: object) -> str:
    """Saved models identify columns by these names, so they cannot use the rules' dotted form."""
    reference = f"x[{name!r}]" if "." in str(name) else format_feature_reference(name)
    return f"{reference} == {value!r}"


def _compute_inlier_range(thresholds: Sequence[float]) -> tuple[float, float, float]:
    """Return the lowest and highest numbers that are not compressed, and the span of `thresholds`."""
    thresholds = [threshold for threshold in thresholds if abs(threshold) < MAX_MAGNITUDE] or [0]
    span = max(thresholds[-1] - thresholds[0] or abs(thresholds[0]) or 1, 1e-100)
    return thresholds[0] - OUTLIER_SPANS * span, thresholds[-1] + OUTLIER_SPANS * span, span


@compile_kernel(allocates=False)
def _encode_rows(encoding: _Encoding, rows: np.ndarray, encoded: np.ndarray) -> None:
    source_indices, ranges = encoding.source_indices, encoding.ranges
    codes, right_indices = encoding.codes, encoding.right_indices
    first_indicator, first_pair = len(ranges), len(ranges) + len(codes)
    for row in range(len(rows)):
        for column in range(first_indicator):
            value, low, high = rows[row, source_indices[column]], ranges[column, 0], ranges[column, 1]
            if not abs(value) < MAX_MAGNITUDE:
                value = math.nan
            elif not low <= value <= high:
                limit, span = high if value > high else low, ranges[column, 2]
                value = limit + math.copysign(span * math.log1p(abs(value - limit) / span), value - limit)
            encoded[row, column] = value
        for column in range(first_indicator, first_pair):
            encoded[row, column] = rows[row, source_indices[column]] == codes[column - first_indicator]
        for column in range(first_pair, len(source_indices)):
            left, right = rows[row, source_indices[column]], rows[row, right_indices[column - first_pair]]
            encoded[row, column] = math.nan if math.isnan(left) or math.isnan(right) else left == right
