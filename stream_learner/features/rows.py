"""The features of many events: a matrix of the numeric features, and a dict of the others for each event."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, cast

import msgspec
import numpy as np

from stream_learner.features.values import FeatureName, Scalar

type NonNumericFeatures = dict[FeatureName, Scalar | None]
type ScalarColumns = Mapping[FeatureName, Sequence[Scalar | None]]


@dataclasses.dataclass(slots=True)
class FeatureRows:
    """One row for each event. Features that are not in `numeric_names` keep the type that they were sent in.

    >>> list(build_rows(2, {"amount": np.array([9.5, np.nan])}, {"country": ["FR", None]}))
    [{'amount': 9.5, 'country': 'FR'}, {}]
    """

    numeric_names: Sequence[FeatureName]
    numeric_values: np.ndarray  # float64, a column for each of `numeric_names`, with NaN for missing
    non_numeric: list[NonNumericFeatures] | None = None  # None if no row has any

    def take_rows(self, indices: np.ndarray | slice) -> FeatureRows:
        if isinstance(indices, slice):
            non_numeric = self.non_numeric and self.non_numeric[indices]
            return FeatureRows(self.numeric_names, self.numeric_values[indices], non_numeric)
        non_numeric = self.non_numeric and list(map(self.non_numeric.__getitem__, indices.tolist()))
        return FeatureRows(self.numeric_names, self.numeric_values.take(indices, axis=0), non_numeric or None)

    def select_columns(self, names: Sequence[FeatureName]) -> FeatureRows:
        """Return the rows with only `names` as numeric columns, in that order."""
        if names == self.numeric_names:
            return self
        indices = {name: index for index, name in enumerate(self.numeric_names)}
        matrix = self.numeric_values.take([indices[name] for name in names], axis=1)
        return FeatureRows(names, matrix, self.non_numeric)

    def copy(self) -> FeatureRows:
        """Copy `numeric_values`. The copy shares `non_numeric`."""
        return FeatureRows(self.numeric_names, self.numeric_values.copy(), self.non_numeric)

    def get_column(self, name: FeatureName) -> list[Any]:
        """Return the values of a non-numeric feature, with None for missing."""
        return [row.get(name) for row in self.non_numeric] if self.non_numeric else [None] * len(self)

    def __len__(self) -> int:
        return len(self.numeric_values)

    def __getitem__(self, index: int) -> dict[FeatureName, Any]:
        """Return one row's features, omitting the missing ones."""
        x = dict(zip(self.numeric_names, self.numeric_values[index].tolist(), strict=True))
        x |= self.non_numeric[index] if self.non_numeric else {}
        return {name: value for name, value in x.items() if value is not None and value == value}

    def __iter__(self) -> Iterator[dict[FeatureName, Any]]:
        return map(self.__getitem__, range(len(self)))


def build_rows(
    row_count: int, numeric_columns: Mapping[FeatureName, np.ndarray], non_numeric_columns: ScalarColumns
) -> FeatureRows:
    matrix = np.array(list(numeric_columns.values()), np.float64).reshape(len(numeric_columns), row_count).T
    non_numeric = transpose_columns(row_count, non_numeric_columns) if non_numeric_columns else None
    return FeatureRows(list(numeric_columns), np.ascontiguousarray(matrix), non_numeric)


def concat_rows(blocks: Sequence[FeatureRows]) -> FeatureRows:
    """Concatenate `blocks`, which must have the same `numeric_names`."""
    if len(blocks) == 1:
        return blocks[0]
    non_numeric = None
    if any(block.non_numeric for block in blocks):
        non_numeric = [row for block in blocks for row in block.non_numeric or [{}] * len(block)]
    matrix = np.concatenate([block.numeric_values for block in blocks])
    return FeatureRows(blocks[0].numeric_names, matrix, non_numeric)


def transpose_columns(row_count: int, columns: ScalarColumns) -> list[NonNumericFeatures]:
    """Return a dict for each row, omitting None values."""
    rows: list[NonNumericFeatures] = [{} for _ in range(row_count)]
    for name, values in columns.items():  # filling by column is faster than building each dict at once
        for row, value in zip(rows, values, strict=True):
            if value is not None:
                row[name] = value
    return rows


def factorize_values[Value](values: list[Value]) -> tuple[list[Value], np.ndarray]:
    """Return the distinct values, and each value's index among them.

    >>> factorize_values(["b", "b", "a", "b"])
    (['b', 'a'], array([0, 0, 1, 0]))
    """
    indices: dict[Value, int] = collections.defaultdict(itertools.count().__next__)
    codes = np.fromiter(map(indices.__getitem__, values), np.int64, len(values))
    return list(indices), codes


class EncodedRows(msgspec.Struct, array_like=True):
    """The wire and storage format of FeatureRows: an array, so the order of the fields must not change."""

    row_count: Annotated[int, msgspec.Meta(ge=0)]
    numeric_names: list[str | int]
    numeric_values: bytes  # little-endian float64, in row-major order
    non_numeric: list[dict[str, str | int | float | bool | None]] | None


def encode_rows(rows: FeatureRows) -> EncodedRows:
    numeric_bytes = rows.numeric_values.astype("<f8", copy=False).tobytes()
    return EncodedRows(len(rows), list(rows.numeric_names), numeric_bytes, rows.non_numeric)


def decode_rows(encoded: EncodedRows) -> FeatureRows:
    """Return the rows, or raise ValueError if the fields of `encoded` are inconsistent."""
    names, non_numeric = encoded.numeric_names, encoded.non_numeric or None
    if len(set(names)) < len(names):
        raise ValueError(f"numeric feature names must be unique, got {len(names) - len(set(names))} repeats")
    if non_numeric and len(non_numeric) != encoded.row_count:
        raise ValueError(f"expected {encoded.row_count} rows of non-numeric features, got {len(non_numeric)}")
    matrix = np.frombuffer(encoded.numeric_values, "<f8").reshape(encoded.row_count, len(names))
    return FeatureRows(names, matrix, cast("list[NonNumericFeatures] | None", non_numeric))
