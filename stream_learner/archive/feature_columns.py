"""The features of a fragment as columns. A hash of a feature's name selects the part that stores it."""

import functools
import itertools
import zlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from stream_learner.archive.canonical_values import canonicalize_value
from stream_learner.archive.codec import (
    FAST_LEVEL,
    compress_object,
    decompress_object,
    join_byte_planes,
    split_byte_planes,
)
from stream_learner.archive.number_codes import decode_numbers, encode_numbers
from stream_learner.archive.tables import FEATURE_PARTS
from stream_learner.features.rows import FeatureRows, NonNumericFeatures, concat_rows
from stream_learner.features.values import MAX_EXACT_INTEGER, FeatureName

type ValueType = Literal["bool", "int", "long", "float", "str"]  # a float cannot hold a "long" integer
type TypedName = tuple[str, ValueType, bool]  # and whether the values of that type are derived
type SparseColumn = dict[int, Any]  # by row index

_MAX_DENSE_NAMES = 64  # with more non-numeric features than this, a column lists only the rows that have it
_FLOAT, _NO_EXCEPTIONS = np.dtype("<f8"), np.empty(0)
_decode_column = msgspec.msgpack.Decoder(list[Any] | dict[int, Any]).decode
_TYPES_DECODER = msgspec.msgpack.Decoder(list[TypedName])


class FeaturePart(msgspec.Struct, array_like=True):
    """Some features of each row. A name can occur in several fields, and the last with a value was served."""

    row_count: int
    non_numeric: dict[str, msgspec.Raw]  # each a list with None for missing, or a SparseColumn
    canonical_names: list[str]  # the columns of `non_numeric` whose texts are all in canonical form
    sent_names: list[str]
    derived_names: list[str]
    codes: memoryview  # int32 by column (`sent_names`, then `derived_names`), then byte, then row
    exceptions: memoryview  # float64 by byte, then index

    def get_numbers(self, name: str) -> np.ndarray | None:
        """Return the feature's numbers as served, with NaN for missing, or None if it has none."""
        values = None
        for first_index, names in ((0, self.sent_names), (len(self.sent_names), self.derived_names)):
            if name in names:
                codes = self.get_planes()[first_index + names.index(name)].T.copy().view("<i4")[:, 0]
                column = decode_numbers(codes, self.get_exceptions())
                values = column if values is None else np.where(np.isnan(column), values, column)
        return values

    def get_non_numeric(self, name: str) -> list[Any] | None:
        """Return the feature's other values, with None for missing, or None if it has none."""
        if name not in self.non_numeric:
            return None
        column = _decode_column(self.non_numeric[name])
        return column if isinstance(column, list) else list(map(column.get, range(self.row_count)))

    def has_feature(self, name: str) -> bool:
        return name in self.non_numeric or name in self.sent_names or name in self.derived_names

    def get_planes(self) -> np.ndarray:
        column_count = len(self.sent_names) + len(self.derived_names)
        return np.ndarray((column_count, 4, self.row_count), np.uint8, self.codes)

    def get_exceptions(self) -> np.ndarray:
        return join_byte_planes(self.exceptions, _FLOAT) if self.exceptions else _NO_EXCEPTIONS


_PART_DECODER = msgspec.msgpack.Decoder(FeaturePart)


@functools.lru_cache(20_000)
def get_part_name(feature_name: FeatureName) -> str:
    return FEATURE_PARTS[zlib.crc32(str(feature_name).encode(errors="surrogatepass")) % len(FEATURE_PARTS)]


def encode_features(sent: FeatureRows, derived: FeatureRows) -> dict[str, bytes]:
    """Return each feature part, and the part `feature_types`. Features that no row has are left out."""
    empty = memoryview(b"")
    parts = {name: FeaturePart(len(sent), {}, [], [], [], empty, empty) for name in FEATURE_PARTS}
    feature_types = _add_numbers(parts, sent, derived)
    for name, column in transpose_rows(sent.non_numeric or []).items():
        part, values = parts[get_part_name(name)], column if isinstance(column, list) else [*column.values()]
        part.non_numeric[name] = msgspec.Raw(msgspec.msgpack.encode(column))
        if (texts := [value for value in set(values) if type(value) is str]) == [
            *map(canonicalize_value, texts)
        ]:
            part.canonical_names.append(name)
        feature_types += [(name, value_type, False) for value_type in _list_value_types(values)]
    encoded_parts = {name: compress_object(part, FAST_LEVEL) for name, part in parts.items()}
    return encoded_parts | {"feature_types": compress_object(feature_types)}


def _add_numbers(parts: dict[str, FeaturePart], sent: FeatureRows, derived: FeatureRows) -> list[TypedName]:
    names, sent_count = [*sent.numeric_names, *derived.numeric_names], len(sent.numeric_names)
    columns = np.vstack([sent.numeric_values.T, derived.numeric_values.T])
    part_indices, feature_types = defaultdict[str, list[int]](list), list[TypedName]()
    for index in np.flatnonzero(~np.isnan(columns).all(axis=1)).tolist():
        name, is_derived = str(names[index]), index >= sent_count
        part = parts[part_name := get_part_name(name)]
        (part.derived_names if is_derived else part.sent_names).append(name)
        part_indices[part_name].append(index)
        is_integer = not is_derived and _are_exact_integers(columns[index])
        feature_types.append((name, "int" if is_integer else "float", is_derived))
    for part_name, indices in part_indices.items():
        codes, exceptions = encode_numbers(columns[indices])
        code_bytes = codes.astype("<i4", "C").view(np.uint8).reshape(len(indices), len(sent), 4)
        parts[part_name].codes = memoryview(code_bytes.transpose(0, 2, 1).tobytes())
        parts[part_name].exceptions = memoryview(split_byte_planes(exceptions.astype(_FLOAT)))
    return feature_types


def _list_value_types(values: Collection[Any]) -> list[Any]:
    type_names = {value_type.__name__ for value_type in set(map(type, values))} - {"NoneType"}
    if "float" in type_names and _are_exact_integers(np.array([x for x in values if type(x) is float])):
        type_names = type_names - {"float"} | {"int"}  # a frame's integers arrive as floats
    if "int" in type_names and any(
        type(value) is int and abs(value) > MAX_EXACT_INTEGER for value in set(values)
    ):
        type_names.add("long")
    return sorted(type_names)


def _are_exact_integers(values: np.ndarray) -> bool:
    """Missing values are ignored."""
    return not ((np.ceil(values) > values) | (np.abs(values) > MAX_EXACT_INTEGER)).any()


def decode_part(data: bytes) -> FeaturePart:
    return decompress_object(data, _PART_DECODER)


def decode_feature_types(data: bytes) -> list[TypedName]:
    return decompress_object(data, _TYPES_DECODER)


def take_features(parts: Sequence[FeaturePart], indices: np.ndarray) -> tuple[FeatureRows, FeatureRows]:
    """Return the sent and the derived features of the rows at `indices`."""
    codes = np.concatenate([part.get_planes().take(indices, axis=2) for part in parts]).transpose(2, 0, 1)
    codes = codes.copy().view("<i4")[:, :, 0]
    matrix, start = decode_numbers(codes, _NO_EXCEPTIONS), 0
    sent_columns, derived_columns = list[int](), list[int]()
    for part in parts:
        middle = start + len(part.sent_names)
        stop = middle + len(part.derived_names)
        if part.exceptions:
            matrix[:, start:stop] = decode_numbers(codes[:, start:stop], part.get_exceptions())
        sent_columns += range(start, middle)
        derived_columns += range(middle, start := stop)
    sent = FeatureRows([name for part in parts for name in part.sent_names], matrix[:, sent_columns])
    derived = FeatureRows([name for part in parts for name in part.derived_names], matrix[:, derived_columns])
    rows: dict[int, NonNumericFeatures] = {index: {} for index in indices.tolist()}
    for name, data in itertools.chain.from_iterable(part.non_numeric.items() for part in parts):
        column = _decode_column(data)
        for index in rows if isinstance(column, list) else column.keys() & rows.keys():
            if (value := column[index]) is not None:
                rows[index][name] = value
    sent.non_numeric = list(rows.values()) if any(rows.values()) else None
    return sent, derived


def transpose_rows(rows: list[NonNumericFeatures]) -> dict[str, list[Any] | SparseColumn]:
    """Return a column for each feature. Together they are at most linear in the size of `rows`."""
    names = set[str]().union(*rows)
    if len(names) <= _MAX_DENSE_NAMES:
        return {name: [row.get(name) for row in rows] for name in sorted(names)}
    columns: dict[str, SparseColumn] = {name: {} for name in names}
    for index, row in enumerate(rows):
        for name, value in row.items():
            columns[name][index] = value
    return {
        name: list(column.values()) if len(column) == len(rows) else column
        for name, column in columns.items()
    }


def merge_rows(blocks: Sequence[FeatureRows]) -> FeatureRows:
    """Concatenate `blocks`, whose numeric features can differ."""
    if all(block.numeric_names == blocks[0].numeric_names for block in blocks):
        return concat_rows(blocks)
    names = list(dict.fromkeys(name for block in blocks for name in block.numeric_names))
    column_indices, aligned = {name: index for index, name in enumerate(names)}, []
    for block in blocks:
        matrix = np.full((len(block), len(names)), np.nan)
        matrix[:, [column_indices[name] for name in block.numeric_names]] = block.numeric_values
        aligned.append(FeatureRows(names, matrix, block.non_numeric))
    return concat_rows(aligned)
