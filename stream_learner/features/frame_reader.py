"""A vectorized fast path for `Schema.encode_row`, which reads a pandas or polars frame."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from stream_learner.errors import InvalidInput
from stream_learner.features.schema import Schema
from stream_learner.features.values import FeatureName, Features, convert_to_number

_NUMERIC_KINDS = "fiub"  # NumPy's dtype kinds
_CACHED_LAYOUTS = 16  # successive frames usually have the same columns

# A matrix, and the index in it of each of the schema's columns, or None if it has exactly those columns.
type EncodedColumns = tuple[np.ndarray, np.ndarray | None]


class FrameReader:
    """Encodes all rows of a frame at once, and builds a row's dict only on demand."""

    def __init__(self, frame: Any) -> None:
        self._is_pandas = nw.dependencies.is_pandas_dataframe(frame)
        if not (self._is_pandas or nw.dependencies.is_polars_dataframe(frame)):
            raise InvalidInput(f"expected a pandas or polars frame, got {type(frame).__name__}")
        self._frame: Any = frame
        self._names = tuple(frame.columns.tolist() if self._is_pandas else frame.columns)
        self.column_indices, self._row_count = _index_columns(self._names), len(frame)

    @functools.cached_property
    def narwhals_frame(self) -> nw.DataFrame[Any]:
        """Built on demand, because it takes longer than learning from 1,000 numeric rows."""
        return nw.from_native(self._frame, eager_only=True)  # type: ignore[no-any-return]

    def build_series(self, values: np.ndarray) -> Any:
        """Return `values` as a series of the frame's library, with the frame's index."""
        if self._is_pandas:
            return nw.dependencies.get_pandas().Series(values, self._frame.index, copy=False)
        return nw.dependencies.get_polars().Series(values)

    def __len__(self) -> int:
        return self._row_count

    def __getitem__(self, index: int) -> Features:
        row = self._frame.iloc[index].tolist() if self._is_pandas else self._frame.row(index)
        return dict(zip(self._names, row, strict=True))

    def __iter__(self) -> Iterator[Features]:
        return self.narwhals_frame.iter_rows(named=True)

    def encode_rows(self, schema: Schema) -> np.ndarray:
        """Return the matrix of encoded rows, in column-major order like the frame."""
        return _select_columns(*self.encode_columns(schema))

    def encode_columns(self, schema: Schema) -> EncodedColumns:
        """Like `encode_rows`, but a pandas frame of floats is not copied."""
        numeric_names, indices = _find_numeric_columns(self._names, schema)
        numbers = self._read_numbers(numeric_names, indices)
        if len(numeric_names) == schema.width:
            return numbers
        matrix = np.full((len(self), schema.width), np.nan, order="F")
        matrix[:, [schema.column_indices[name] for name in numeric_names]] = _select_columns(*numbers)
        schema.encode_categories(matrix, self._get_column)
        return matrix, None

    def _get_column(self, name: FeatureName) -> list[Any]:
        return self._frame[name].to_list() if name in self.column_indices else [None] * len(self)

    def _read_numbers(self, names: list[FeatureName], indices: np.ndarray) -> EncodedColumns:
        if not names:
            return np.empty((len(self), 0)), None
        block, columns = (
            self._read_pandas_block(indices) if self._is_pandas else (self._read_polars_block(names), None)
        )
        if block is not None and block.dtype.kind in _NUMERIC_KINDS:
            return block.astype(np.float64, copy=False), columns
        return np.array([self._read_numeric_column(name) for name in names]).T, None

    def _read_pandas_block(self, indices: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Return the columns as one array, or None if pandas would cast missing categoricals to integers."""
        frame = self._frame
        if len(indices) == len(self._names) or len(set(frame.dtypes.tolist())) == 1:
            if (block := frame.to_numpy()).dtype == np.float64:
                return block, indices
            block = block[:, indices]  # NumPy selects columns faster than pandas
        else:  # one text column would convert every number to an object
            block = frame.take(indices, axis=1).to_numpy()
        if block.dtype.kind != "f" and "category" in map(str, set(frame.dtypes.array[indices])):
            return None, None
        return np.asarray(block), None

    def _read_polars_block(self, names: list[FeatureName]) -> np.ndarray | None:
        """Return the columns as one array, or None if they need conversion value by value."""
        selected = self._frame[names]
        return None if any(map(_needs_conversion, set(selected.dtypes))) else np.asarray(selected.to_numpy())

    def _read_numeric_column(self, name: FeatureName) -> np.ndarray:
        series = self._frame[name]
        if self._is_pandas or not _needs_conversion(series.dtype):
            values: np.ndarray = series.to_numpy()
            if values.ndim == 1 and values.dtype.kind in _NUMERIC_KINDS:
                return values.astype(np.float64, copy=False)
        return np.array([convert_to_number(name, value) for value in self._get_column(name)], np.float64)


def _select_columns(matrix: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
    return matrix if columns is None else matrix[:, columns]


@functools.lru_cache(maxsize=_CACHED_LAYOUTS)
def _index_columns(names: tuple[FeatureName, ...]) -> dict[FeatureName, int]:
    column_indices = dict(zip(names, itertools.count(), strict=False))
    if len(column_indices) < len(names):
        raise InvalidInput(f"two frame columns have the same name, {max(names, key=names.count)!r}")
    return column_indices


@functools.lru_cache(maxsize=_CACHED_LAYOUTS)
def _find_numeric_columns(
    names: tuple[FeatureName, ...], schema: Schema
) -> tuple[list[FeatureName], np.ndarray]:
    """Return the numbers of `schema` that are among `names`, and their indices there."""
    column_indices = _index_columns(names)
    numeric_names = [name for name in schema.numbers if name in column_indices]
    return numeric_names, np.array([column_indices[name] for name in numeric_names], np.intp)


def _needs_conversion(polars_dtype: Any) -> bool:
    """Polars' `to_numpy` casts times and structs to numbers, and fails on 128-bit integers."""
    return bool(
        polars_dtype.is_temporal() or polars_dtype.is_nested() or str(polars_dtype).endswith("Int128")
    )
