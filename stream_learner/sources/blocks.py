"""Blocks of named, unparsed columns: the common representation of all inputs."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import polars as pl

from stream_learner.errors import FileError

MAX_COLUMNS = 2000
MAX_BLOCK_ROWS, MAX_BLOCK_CELLS = 32_768, 2**21
MAX_RECORD_ROWS = 8192  # per block of Python objects, which use far more memory than columns

type Columns = dict[str, pl.Series]
type Block = tuple[pl.Series, Columns]  # the 1-based row numbers in the source, and the columns
type ProgressCallback = Callable[[int, int | None], None]  # the rows processed, and the total once known


@dataclasses.dataclass
class InputSource:
    """One file, frame or iterable. `left_out` and `notes` are complete once `blocks` is exhausted."""

    name: str = ""
    blocks: Iterable[Block] = ()
    compute_digest: Callable[[], str] = str
    is_sparse: bool = False  # any row may add a column
    allows_missing_features: bool = False  # as with messages, all rows may lack a feature of the spec
    default_decimal: str | None = "point"  # how to read 1.234 if no other value shows the decimal mark
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)  # the reason, by column name
    notes: list[str] = dataclasses.field(default_factory=list)


def compute_block_rows(column_count: int) -> int:
    """Return a row count at which a wide table's blocks use no more memory than a narrow table's."""
    return min(MAX_BLOCK_ROWS, MAX_BLOCK_CELLS // max(column_count, 1))


def check_column_count(names: Sized) -> None:
    if len(names) > MAX_COLUMNS:
        raise FileError(f"the table has {len(names)} columns, and the limit is {MAX_COLUMNS}")


def normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def convert_to_text(column: pl.Series) -> pl.Series:
    """Return stripped strings, with null for empty. The float 2.0 becomes "2", as the integer does."""
    if column.dtype.is_float():
        column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String).str.strip_chars().replace("", None)


def make_null_column(row_count: int) -> pl.Series:
    return pl.Series(dtype=pl.String).clear(row_count)


def slice_columns(columns: Columns, start: int, row_count: int) -> Columns:
    return {name: column.slice(start, row_count) for name, column in columns.items()}


def add_row_numbers(sized_blocks: Iterable[tuple[int, Columns]]) -> Iterator[Block]:
    start = 1
    for row_count, columns in sized_blocks:
        yield pl.int_range(start, start + row_count, eager=True), columns
        start += row_count


def batch_records[T](records: Iterable[T]) -> Iterator[Sequence[T]]:
    return itertools.batched(records, MAX_RECORD_ROWS, strict=False)


def convert_record_batches(batches: Iterable[Sequence[Mapping[Any, Any]]]) -> Iterator[Block]:
    return add_row_numbers((len(records), _extract_record_columns(records)) for records in batches)


def _extract_record_columns(records: Sequence[Mapping[Any, Any]]) -> Columns:
    names = dict.fromkeys(itertools.chain.from_iterable(records))
    check_column_count(names)
    columns: Columns = {}
    for name in names:
        columns |= flatten_values(str(name), [record.get(name) for record in records])
    return columns


def extract_frame_columns(frame: Any) -> Columns:
    """Return the columns of a pandas or polars frame, without the pandas index."""
    columns: Columns = {}
    for name, series in get_frame_series(frame).items():
        columns |= flatten_series(name, series)
    return columns


def get_frame_series(frame: Any) -> dict[str, Any]:
    if len(set(map(str, frame.columns))) < len(frame.columns):
        raise FileError("two of the frame's columns have the same name; rename one")
    return {str(name): frame[name] for name in frame.columns}


def flatten_values(name: str, values: Sequence[Any]) -> Columns:
    """Convert Python values to one column, and mappings to a column for each dotted name."""
    types = set(map(type, values)) - {type(None)}
    if any(issubclass(value_type, Mapping) for value_type in types):
        nested = _extract_record_columns([value if isinstance(value, Mapping) else {} for value in values])
        scalars = [None if isinstance(value, Mapping) else value for value in values]
        columns = flatten_values(name, scalars) if len(types) > 1 else {}
        return columns | {f"{name}.{key}": column for key, column in nested.items()}
    if any(issubclass(value_type, list | tuple | set | np.ndarray) for value_type in types):
        return {name: pl.Series([None] * len(values), dtype=pl.List(pl.Null))}
    if types == {float} or types == {str}:
        return {name: pl.Series(values, dtype=pl.Float64 if float in types else pl.String)}
    return {name: pl.Series([_format_scalar(value) for value in values], dtype=pl.String)}


def flatten_series(name: str, series: Any) -> Columns:
    """Convert a pandas or polars series to one column, and a struct to a column for each dotted name."""
    if not isinstance(series, pl.Series):
        return _flatten_pandas_series(name, series)
    series = series.alias("")
    if isinstance(series.dtype, pl.Struct):
        nested = extract_frame_columns(series.struct.unnest())
        return {f"{name}.{key}": column for key, column in nested.items()}
    if isinstance(series.dtype, pl.BaseExtension):
        return flatten_series(name, series.ext.storage())
    if isinstance(series.dtype, pl.Datetime):  # drop the zone, which polars may not know
        return {name: series.to_physical().cast(pl.Datetime(series.dtype.time_unit))}
    if series.dtype == pl.Object:
        return flatten_values(name, series.to_list())
    return {name: series.dt.total_seconds(fractional=True) if series.dtype == pl.Duration else series}


def _format_scalar(value: Any) -> str | None:
    if value is None or type(value).__name__ == "NAType" or value != value:
        return None
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def _flatten_pandas_series(name: str, series: Any) -> Columns:
    """Convert through NumPy, because `polars.from_pandas` requires pyarrow."""
    if getattr(series.dtype, "tz", None):
        series = series.dt.tz_convert(None)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiubMm":
        dtype = f"{series.dtype.kind}8[us]" if series.dtype.kind in "Mm" else series.dtype
        return flatten_series(name, pl.Series(series.to_numpy().astype(dtype, copy=False)))
    columns = flatten_values(name, series.to_numpy(object, na_value=None).tolist())
    if series.dtype.name == "category":
        return {name: convert_to_text(columns[name]).cast(pl.Categorical)}
    return columns
