"""The selected events as polars frames, with one schema for all of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from stream_learner.archive.event_chunk import EventChunk
from stream_learner.archive.feature_columns import ValueType, decode_feature_types, get_part_name
from stream_learner.archive.label_states import get_known_labels
from stream_learner.archive.scan import EventScan
from stream_learner.errors import LimitExceeded
from stream_learner.features.values import MAX_EXACT_INTEGER
from stream_learner.messages.message import MAX_FEATURES, NO_LABEL, POSITIVE
from stream_learner.state.predictions import ACTIONS
from stream_learner.state.records import RISK_UNITS

MAX_FRAME_COLUMNS = 2 * MAX_FEATURES
_VALUES_PER_FRAME = 2000  # times the rows of a block
_EVENT_SCHEMA: dict[str, Any] = {
    "id": pl.String,
    "t": pl.Datetime("ms", "UTC"),
    "decision": pl.String,
    "risk": pl.Float64,
    "label": pl.Boolean,
}


class EventFrames:
    """Construction makes a first pass over `scan`, to find the columns and their types."""

    def __init__(self, scan: EventScan) -> None:
        self._scan, self.row_count = scan, 0  # the rows that have been read
        value_types, derived_names = defaultdict[str, set[ValueType]](set), set[str]()
        for chunk, is_selected in scan.iterate_chunks(["feature_types"]):
            fragments = chunk.fragments if is_selected.any() else ()
            for data in {fragment.decrypt_part("feature_types") for fragment in fragments}:
                for name, value_type, is_derived in decode_feature_types(data):
                    value_types[name].add(value_type)
                    if is_derived:
                        derived_names.add(name)
            if len(value_types) > MAX_FRAME_COLUMNS:
                raise LimitExceeded(
                    f"the events have more than {MAX_FRAME_COLUMNS:,} distinct features: select fewer events"
                )
        self.schema, self._feature_names = dict(_EVENT_SCHEMA), dict[str, str]()
        for name in sorted(value_types, key=lambda name: (name in derived_names, name)):
            column_name = name
            while column_name in self.schema or (column_name != name and column_name in value_types):
                column_name = f"x.{column_name}"
            self.schema[column_name], self._feature_names[column_name] = (
                _choose_dtype(value_types[name]),
                name,
            )

    def iterate_frames(self) -> Iterator[pl.DataFrame]:
        """Yield the events in the order of their receipt, in frames of bounded size."""
        parts = {"details", *map(get_part_name, self._feature_names.values())}
        max_blocks = max(min(_VALUES_PER_FRAME // len(self.schema), 64), 1)
        for chunk, is_selected in self._scan.iterate_chunks(parts, max_blocks=max_blocks):
            if len(indices := np.flatnonzero(is_selected)):
                self.row_count += len(indices)
                yield self._build_frame(chunk, indices[chunk.headers["position"][indices].argsort()])

    def _build_frame(self, chunk: EventChunk, indices: np.ndarray) -> pl.DataFrame:
        headers, labels = chunk.headers.take(indices), get_known_labels(chunk.states)[indices]
        columns = {
            "id": pl.Series(chunk.ids).gather(indices),
            "t": pl.Series(headers["time"].copy()).cast(_EVENT_SCHEMA["t"]),
            "decision": pl.Series(ACTIONS).gather(headers["decision"].astype(np.int64)),
            "risk": pl.Series(headers["risk"] / RISK_UNITS),
            "label": pl.Series(labels == POSITIVE).set(pl.Series(labels == NO_LABEL), None),
        }
        for column_name, name in self._feature_names.items():
            columns[column_name] = _convert_column(chunk.get_column(name), indices, self.schema[column_name])
        return pl.DataFrame(columns)


def _choose_dtype(value_types: set[ValueType]) -> Any:
    """An id that is too long for a float is text if other values of its feature have fractions."""
    if value_types == {"bool"}:
        return pl.Boolean
    if "str" in value_types or {"long", "float"} <= value_types:
        return pl.String
    return pl.Float64 if "float" in value_types else pl.Int64


def _convert_column(column: np.ndarray | list[Any], indices: np.ndarray, dtype: Any) -> pl.Series:
    if isinstance(column, np.ndarray) and dtype != pl.String:
        return pl.Series(column[indices], nan_to_null=True).cast(dtype, strict=False)
    values: Iterable[Any] = map(
        (column.tolist() if isinstance(column, np.ndarray) else column).__getitem__, indices.tolist()
    )
    if dtype == pl.String:
        values = (value if type(value) is str else _format_value(value) for value in values)
    elif dtype == pl.Int64:
        values = (int(value) if type(value) in (float, bool) else value for value in values)
    return pl.Series(list(values), dtype=dtype, strict=False)


def _format_value(value: Any) -> str | None:
    if value is None or value != value:
        return None
    is_integer = type(value) is float and abs(value) <= MAX_EXACT_INTEGER and value.is_integer()
    return str(value).lower() if type(value) is bool else str(int(value) if is_integer else value)
