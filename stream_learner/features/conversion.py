"""Converts the features that a producer sends, as dicts or as a frame, to FeatureRows.

A value means what its JSON encoding means, so an event has the same features however it is sent.
"""

import contextlib
import datetime
import itertools
import math
import numbers
import struct
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
lazy import polars as pl

from stream_learner.errors import FeatureError, MessageError
from stream_learner.features.rows import FeatureRows, NonNumericFeatures, build_rows
from stream_learner.features.values import (
    MAX_EXACT_INTEGER,
    PANDAS_MISSING_TYPES,
    FeatureName,
    convert_to_category,
    convert_to_number,
)

type ConversionErrors = dict[int, str]  # the first error of each invalid row, by row index

# Flattening repeats an object's name for each of its fields, so a small message could become very large.
MAX_FLATTENED_NAME_CHARACTERS = 1_000_000  # in all the names of one event
_MISSING_NUMBERS = itertools.repeat(math.nan)
_MAX_STORED_INTEGER = 2**63 - 1


def convert_to_json(value: Any) -> bytes:
    """Encode `value`, which may contain NumPy and pandas values. Raises TypeError for an unsupported type.

    >>> convert_to_json({"date": datetime.date(2024, 3, 1), "age": datetime.timedelta(minutes=1)})
    b'{"date":"2024-03-01","age":"PT60S"}'
    """
    return msgspec.json.encode(_normalize_value(value), enc_hook=_convert_unsupported)


def convert_frame(frame: Any, excluded_names: Collection[str] = ()) -> FeatureRows:
    """Return the features that the rows of a pandas or polars frame would have if they were sent as dicts."""
    numeric_columns, other_columns, has_nested_values = {}, {}, False
    for name, series in _iterate_columns(frame, "", excluded_names):
        if (floats := _convert_numeric_series(series)) is not None:
            numeric_columns[name] = floats
            continue
        try:
            values = series.to_list()
            if not set(map(type, values)) <= {str, bool, type(None)}:
                values = msgspec.json.decode(convert_to_json(list(map(_normalize_value, values))))
                has_nested_values |= _needs_flattening(values)
        except (ValueError, TypeError, RecursionError) as error:
            raise MessageError(f"column {name!r} cannot be encoded as JSON: {error}") from None
        other_columns[name] = values
    rows = build_rows(len(frame), numeric_columns, other_columns)
    if has_nested_values:
        try:
            rows.non_numeric = [_flatten_features(x, ()) for x in rows.non_numeric or ()]
        except FeatureError as error:
            raise MessageError(str(error)) from None
    return rows


def convert_dicts(
    xs: list[dict[FeatureName, Any]],
    numeric_names: Sequence[FeatureName],
    category_names: Collection[FeatureName] = (),
) -> tuple[FeatureRows, ConversionErrors]:
    """Convert decoded JSON objects. Pops `numeric_names` from `xs`, which then becomes `non_numeric`."""
    numeric_rows = [tuple(map(x.pop, numeric_names, _MISSING_NUMBERS)) for x in xs]
    return convert_tuples(numeric_rows, numeric_names, xs, category_names)


def convert_tuples(
    numeric_rows: list[tuple[Any, ...]],
    numeric_names: Sequence[FeatureName],
    non_numeric: list[NonNumericFeatures],
    category_names: Collection[FeatureName] = (),
) -> tuple[FeatureRows, ConversionErrors]:
    """Convert each row's values for `numeric_names`, and its other features. Invalid values become missing.

    `non_numeric` may be empty if no row has other features. Both lists may be modified.
    """
    errors: ConversionErrors = {}
    if _needs_flattening(_list_values(non_numeric)):
        scalar_names = {*numeric_names, *category_names}
        for index, x in enumerate(non_numeric):
            try:
                non_numeric[index] = flattened = _flatten_features(x, scalar_names)
                numeric_rows[index] = tuple(map(flattened.pop, numeric_names, numeric_rows[index]))
            except (FeatureError, RecursionError) as error:
                non_numeric[index], errors[index] = {}, str(error)

    def convert_number(index: int, name: FeatureName, value: Any) -> float:
        try:
            return convert_to_number(name, value)
        except FeatureError as error:
            with contextlib.suppress(msgspec.ValidationError):  # JSON encodes a duration as ISO 8601 text
                return msgspec.convert(value, datetime.timedelta).total_seconds()
            errors.setdefault(index, str(error))
            return math.nan

    pack_floats, packed_rows = struct.Struct(f"{len(numeric_names)}d").pack, []
    for index, values in enumerate(numeric_rows):
        try:
            packed_rows.append(pack_floats(*values))
        except struct.error:
            floats = [
                value if type(value) is float else convert_number(index, name, value)
                for name, value in zip(numeric_names, values, strict=True)
            ]
            packed_rows.append(pack_floats(*floats))
    matrix = np.frombuffer(bytearray().join(packed_rows)).reshape(len(numeric_rows), len(numeric_names))
    return FeatureRows(numeric_names, matrix, non_numeric if any(non_numeric) else None), errors


def align_columns(
    rows: FeatureRows, numeric_names: Sequence[FeatureName]
) -> tuple[FeatureRows, ConversionErrors]:
    """Return the same features with exactly `numeric_names` as numeric columns. `rows` is not modified."""
    if rows.numeric_names == numeric_names:
        return rows, {}
    errors: ConversionErrors = {}
    non_numeric, matrices = rows.non_numeric or [], [rows.numeric_values]
    indices, required_names = (
        {name: index for index, name in enumerate(rows.numeric_names)},
        set(numeric_names),
    )
    extra_names = [name for name in rows.numeric_names if name not in required_names]
    # Profiles add many numeric features that no row has, and searching every row for each one is slow.
    root_names = set(map(_get_root_name, set[FeatureName]().union(*non_numeric)))
    moved_names = [
        name for name in numeric_names if name not in indices and _get_root_name(name) in root_names
    ]
    if extra_names or moved_names or _needs_flattening(_list_values(non_numeric)):
        non_numeric = [dict(row) for row in non_numeric or [{}] * len(rows)]
        moved_rows, errors = convert_dicts(non_numeric, moved_names)
        matrices.append(moved_rows.numeric_values)
    if extra_names:
        extra_rows = rows.select_columns(extra_names).numeric_values.tolist()
        for row, values in zip(non_numeric, extra_rows, strict=True):
            row.update(
                [(name, value) for name, value in zip(extra_names, values, strict=True) if value == value]
            )
    matrix = np.hstack([*matrices, np.full((len(rows), 1), np.nan)])  # the last column is for absent features
    indices |= {name: index for index, name in enumerate(moved_names, len(indices))}
    matrix = matrix.take([indices.get(name, -1) for name in numeric_names], axis=1)
    return FeatureRows(numeric_names, matrix, non_numeric if any(non_numeric) else None), errors


def _normalize_value(value: Any) -> Any:
    """Return the built-in value that represents `value` in JSON."""
    if type(value) not in (float, int, str, bool):
        if isinstance(value, dict):
            return {key: _normalize_value(item) for key, item in value.items()}
        if type(value).__name__ in PANDAS_MISSING_TYPES:
            return None
        if isinstance(value, np.datetime64):
            return None if np.isnat(value) else str(value)
        if isinstance(value, datetime.date):
            return value.isoformat()
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, numbers.Number) and not isinstance(value, int):
            value = float(value)  # type: ignore[arg-type]
    if isinstance(value, float) and math.isinf(value):
        return repr(value)  # JSON has no infinity, and null would mean missing
    return value


def _convert_unsupported(value: Any) -> Any:
    """Convert a value that msgspec cannot encode to the built-in type that it corresponds to."""
    if type(value).__name__ in PANDAS_MISSING_TYPES:
        return None
    if type(value).__name__ in ("Interval", "Period"):  # from pandas
        return str(value)
    if isinstance(value, np.generic | np.ndarray) and not isinstance(builtin := value.tolist(), np.generic):
        return builtin
    if isinstance(value, datetime.timedelta):
        return datetime.timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, datetime.datetime):
        return datetime.datetime.combine(value.date(), value.timetz())
    raise TypeError(f"values of type {type(value).__name__} are not supported")


def _iterate_columns(frame: Any, prefix: str, excluded_names: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Yield each column's name and series. A polars struct yields its fields, with dotted names."""
    for column in frame.columns:
        if (name := f"{prefix}{column}") in excluded_names:
            continue
        series = frame[column]
        if isinstance(series.dtype, pl.Struct):
            yield from _iterate_columns(series.struct.unnest(), f"{name}.", excluded_names)
        else:
            yield name, series


def _convert_numeric_series(series: Any) -> np.ndarray | None:
    """Return `series` as float64, or None if it is not numeric or has an integer that would be rounded."""
    floats: np.ndarray
    if isinstance(series, pl.Series) and series.dtype.is_numeric():
        is_integer = series.dtype.is_integer()
        # Through text, a decimal rounds as `float` rounds it. A direct cast can differ in the last bit.
        floats = (series.cast(pl.String) if series.dtype.is_decimal() else series).cast(pl.Float64).to_numpy()
    elif not isinstance(series, pl.Series) and series.dtype.kind in "fiu":
        is_integer, floats = series.dtype.kind != "f", series.to_numpy(np.float64, na_value=np.nan)
    else:
        return None
    return None if is_integer and (np.abs(floats) > MAX_EXACT_INTEGER).any() else floats


def _get_root_name(name: FeatureName) -> str:
    return str(name).partition(".")[0]


def _list_values(xs: list[NonNumericFeatures]) -> list[Any]:
    return list(itertools.chain.from_iterable(map(dict.values, xs)))


def _needs_flattening(values: list[Any]) -> bool:
    """Return whether any value is a dict, a list or an integer that is too large to store."""
    value_types = set(map(type, values))
    if dict in value_types or list in value_types:
        return True
    return int in value_types and any(
        type(value) is int and abs(value) > _MAX_STORED_INTEGER for value in values
    )


def _flatten_features(x: dict[FeatureName, Any], scalar_names: Collection[FeatureName]) -> NonNumericFeatures:
    """Return `x` with dotted names for nested dicts, and JSON text for lists and very large integers.

    Raises FeatureError if one of `scalar_names` is a list or a dict, or if the names are too long.
    """
    flattened: NonNumericFeatures = {}
    character_count = 0
    for name, value in _iterate_nested_items(x, ""):
        if (character_count := character_count + len(name)) > MAX_FLATTENED_NAME_CHARACTERS:
            raise FeatureError(
                f"the dotted names of the nested features exceed {MAX_FLATTENED_NAME_CHARACTERS:,} "
                "characters in total: shorten the keys, or send fewer fields"
            )
        if name in scalar_names:
            convert_to_category(name, value)
        if type(value) is list or (type(value) is int and abs(value) > _MAX_STORED_INTEGER):
            flattened[name] = msgspec.json.encode(value).decode()
        elif not isinstance(value, dict):
            flattened[name] = value
    return flattened


def _iterate_nested_items(x: dict[FeatureName, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield each dotted name with its value, and after a dict, its items."""
    for key, value in x.items():
        yield (name := f"{prefix}{key}"), value
        if isinstance(value, dict):
            yield from _iterate_nested_items(value, f"{name}.")
