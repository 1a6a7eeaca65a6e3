"""Converts a producer's frame to messages."""

import uuid
from typing import Any

import numpy as np
import polars as pl

from stream_learner.errors import FileError, MessageError
from stream_learner.features.conversion import convert_frame
from stream_learner.features.rows import build_rows
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.message import (
    ACTION_FLAGS,
    LABEL_CODES,
    NO_LABEL,
    NO_TIME,
    NULL_LABEL,
    VERDICT,
    VERDICT_SOURCE,
)
from stream_learner.sources.blocks import convert_to_text, flatten_series, get_frame_series, make_null_column
from stream_learner.sources.columns.times import TimeParser
from stream_learner.sources.error_formatting import add_error_location, reject_cells, set_display_name
from stream_learner.sources.reserved_columns import parse_revisions, validate_ids

_DEFAULT_FIELDS, _OPTIONAL_FIELDS = ("id", "y", "t", "revision"), ("source", "action")
_LABEL_CODES_BY_TEXT = {text: code for text, code in LABEL_CODES.items() if isinstance(text, str)}


def convert_frame_to_batch(frame: Any, **column_names: str) -> MessageBatch:
    """Convert each row of a pandas or polars frame to a message. The keywords name the non-feature columns.

    `id`, `y`, `t` and `revision` default to the columns of those names, but `source` and `action` do not.
    If the frame has features, each row is an event, and a missing `y` means that its label is pending.
    Otherwise each row is a label or an action, and a row with neither closes its event, as a null label does.

    >>> batch = convert_frame_to_batch(pl.DataFrame({"id": [1, 2], "amount": [9.5, 20], "y": [True, None]}))
    >>> batch.ids, list(batch.features)
    (['1', '2'], [{'amount': 9.5}, {'amount': 20.0}])
    """
    if unknown_fields := column_names.keys() - {*_DEFAULT_FIELDS, *_OPTIONAL_FIELDS}:
        raise MessageError(f"`{min(unknown_fields)}` is not among {_DEFAULT_FIELDS + _OPTIONAL_FIELDS}")
    try:
        with add_error_location(""):
            return _build_batch(frame, {field: field for field in _DEFAULT_FIELDS} | column_names)
    except FileError as error:
        raise MessageError(str(error)) from None


def _build_batch(frame: Any, names_by_field: dict[str, str]) -> MessageBatch:
    feature_series, row_count = get_frame_series(frame), len(frame)
    fields = {}
    for field, name in names_by_field.items():
        if name in feature_series:
            column = flatten_series(name, feature_series.pop(name)).get(name)
            if column is None or column.dtype.is_nested():
                raise FileError(f"column {name!r} must contain single values, got nested values")
            fields[field] = set_display_name(column, name)
        elif name != field or field in _OPTIONAL_FIELDS:
            raise FileError(f"the frame has no column {name!r}")
    has_features = bool(feature_series)
    if not has_features and not ("id" in fields and {"y", "action"} & set(fields)):
        raise FileError("a frame needs features (for events), or the columns `id` and `y` (for labels)")
    fields = dict.fromkeys(_DEFAULT_FIELDS + _OPTIONAL_FIELDS, make_null_column(row_count)) | fields
    ids, labels, sources, actions = (
        convert_to_text(fields[field]) for field in ("id", "y", *_OPTIONAL_FIELDS)
    )
    if has_features and ids.has_nulls():
        suffixes = pl.int_range(row_count, eager=True).cast(pl.String).str.zfill(8)
        ids = ids.fill_null(uuid.uuid4().hex[:24] + suffixes)
    reject_cells(labels, ~labels.is_in(list(_LABEL_CODES_BY_TEXT)), "{} is not true, false, 1, 0 or missing")
    reject_cells(actions, ~actions.is_in(["blocked", "allowed"]), "{} is not blocked, allowed or missing")
    codes = labels.replace_strict(_LABEL_CODES_BY_TEXT, default=NO_LABEL, return_dtype=pl.UInt8)
    codes = codes if has_features else codes.set(labels.is_null() & actions.is_null(), NULL_LABEL)
    is_verdict = (sources.eq_missing(VERDICT_SOURCE) & (codes != NO_LABEL)).to_numpy()
    time_parser = TimeParser("s" if fields["t"].dtype.is_numeric() else None)
    return MessageBatch(
        validate_ids(ids).to_list(),
        np.full(row_count, has_features),
        convert_frame(frame, tuple(names_by_field.values())) if has_features else build_rows(0, {}, {}),
        codes.to_numpy(),
        time_parser.parse_column(time_parser.scan_column(fields["t"])).fill_null(NO_TIME).to_numpy(),
        parse_revisions(fields["revision"]).to_numpy(),
        actions.replace_strict(ACTION_FLAGS, return_dtype=pl.UInt8).to_numpy()
        | np.uint8(VERDICT) * is_verdict,
    )
