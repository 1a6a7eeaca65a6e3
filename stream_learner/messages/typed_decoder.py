"""A fast path that decodes JSON into a struct of the stream's features, with the same results as dicts.

It takes less than half as long as building a dict for each event. Input that does not match uses dicts.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from stream_learner.features.conversion import ConversionErrors, convert_dicts, convert_tuples
from stream_learner.features.rows import FeatureRows, transpose_columns
from stream_learner.features.schema import Schema
from stream_learner.features.values import FeatureName
from stream_learner.messages.message import MAX_FEATURES, MAX_MESSAGE_BYTES, Message

MAX_EXTRA_FEATURES = 100  # struct fields that are not in the schema
MIN_TYPED_BYTES = 10_000  # for less input, the fast path does not repay its setup


class TypedDecoder:
    """Learns the names and the order of a stream's features from the events that were parsed as dicts."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self._non_numeric_names = schema, list(schema.categories)
        self._struct: _FeatureStruct | None = None  # until the first event

    def parse_texts(self, texts: Sequence[bytes | None]) -> list[list[Message]] | None:
        """Return each text's messages with a struct for `x`, or None unless all are matching JSON Lines."""
        sizes = [len(text or b"") for text in texts]
        if (
            not self._struct
            or sum(sizes) < MIN_TYPED_BYTES
            or max(sizes) > MAX_MESSAGE_BYTES
            or not all(sizes)
        ):
            return None
        try:
            parsed = list(map(self._struct.decode_lines, texts))
        except ValueError:
            return None
        return parsed if all(parsed) else None

    def convert_features(self, xs: list[Any]) -> tuple[FeatureRows, ConversionErrors]:
        """Convert the `x` of each event: either all dicts, or all structs from `parse_texts`."""
        if self._struct and xs and not isinstance(xs[0], dict):
            rows, errors = self._struct.convert_structs(xs)
            return rows.select_columns(self.schema.numbers), errors
        key_order = list(max(xs[:100], key=len, default=()))
        rows, errors = convert_dicts(xs, self.schema.numbers, self.schema.categories)
        if xs and (self._add_extra_features(rows) or not self._struct):
            self._struct = _FeatureStruct(self.schema.numbers, self._non_numeric_names, key_order)
        return rows, errors

    def _add_extra_features(self, rows: FeatureRows) -> bool:
        """Record the new feature names in `rows`, within the limit. Return whether any were recorded."""
        names = list(
            dict.fromkeys(itertools.chain(self._non_numeric_names, *(rows.non_numeric or ())[:1000]))
        )
        if not len(self._non_numeric_names) < len(names) <= len(self.schema.categories) + MAX_EXTRA_FEATURES:
            return False
        self._non_numeric_names = names
        return True


class _FeatureStruct:
    """A generated struct type. Its fields follow `key_order`, so msgspec need not search for each key."""

    def __init__(
        self,
        numeric_names: Sequence[FeatureName],
        non_numeric_names: Sequence[FeatureName],
        key_order: Sequence[FeatureName],
    ) -> None:
        ranks = {name: rank for rank, name in enumerate(key_order)}
        self._names = sorted(
            [*numeric_names, *non_numeric_names], key=lambda name: ranks.get(name, len(ranks))
        )
        self._numeric_indices = {name: index for index, name in enumerate(self._names)}
        self._non_numeric_indices = {name: self._numeric_indices.pop(name) for name in non_numeric_names}

    @functools.cached_property
    def decode_lines(self) -> Callable[[Any], list[Message]]:
        """Raises ValueError, like a failed decode, if the feature names cannot be the fields of a struct."""
        if len(self._names) > MAX_FEATURES or not all(isinstance(name, str) for name in self._names):
            raise ValueError(f"expected at most {MAX_FEATURES} feature names, all of them strings")
        numeric_field, scalar_field = (float | None, math.nan), (str | int | float | bool | None, None)
        json_names = {f"f{index}": name for index, name in enumerate(self._names)}
        fields: list[Any] = [
            (field, *(numeric_field if name in self._numeric_indices else scalar_field))
            for field, name in json_names.items()
        ]
        x_type = msgspec.defstruct("X", fields, rename=json_names, forbid_unknown_fields=True, gc=False)
        message_type = msgspec.defstruct("TypedMessage", [("x", x_type | None, None)], bases=(Message,))
        return msgspec.json.Decoder(message_type).decode_lines  # type: ignore[return-value]

    def convert_structs(self, xs: list[Any]) -> tuple[FeatureRows, ConversionErrors]:
        rows, non_numeric = list(map(msgspec.structs.astuple, xs)), []
        if self._non_numeric_indices:
            columns = {
                name: [row[index] for row in rows] for name, index in self._non_numeric_indices.items()
            }
            non_numeric = transpose_columns(len(rows), columns)
            rows = _select_items(rows, list(self._numeric_indices.values()))
        return convert_tuples(rows, list(self._numeric_indices), non_numeric)


def _select_items(rows: list[tuple[Any, ...]], indices: list[int]) -> list[tuple[Any, ...]]:
    if len(indices) > 1:  # for a single index, `itemgetter` does not return a tuple
        return list(map(operator.itemgetter(*indices), rows))
    return [(row[indices[0]],) for row in rows] if indices else [()] * len(rows)
