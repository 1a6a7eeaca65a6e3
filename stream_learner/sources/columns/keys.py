"""Checks a column of ids or profile keys for values that unrelated rows would share."""

import re

import polars as pl

from stream_learner.experts.grid_inference import ENTITY_NAME, ID_NAME
from stream_learner.features.values import MAX_EXACT_INTEGER, ROUNDED_NUMBER
from stream_learner.sources.blocks import convert_to_text
from stream_learner.sources.error_formatting import reject_cells

KEY_NAME = re.compile(f"{ID_NAME.pattern}|(?i:{ENTITY_NAME.pattern.removeprefix('(?i)')})")


def reject_rounded_keys(column: pl.Series) -> None:
    if column.dtype.is_float():
        is_rounded = column.fill_nan(None).abs() > (
            2**24 if column.dtype == pl.Float32 else MAX_EXACT_INTEGER
        )
    else:
        is_rounded = convert_to_text(column).str.contains(f"^(?:{ROUNDED_NUMBER})$")
    reject_cells(column, is_rounded, "{} has lost digits to rounding; export the column again, as text")


def reject_zero_placeholder(column: pl.Series) -> None:
    """Reject the key 0 if it is the most frequent, and does not look like the first of 0, 1, 2 and so on."""
    texts = convert_to_text(column).str.strip_suffix(".0")
    keys, counts = texts.alias("key").drop_nulls().value_counts(sort=True)
    is_top_key = len(keys) >= 8 and keys[0] == "0" and counts[0] >= 10
    if is_top_key and ("1" not in keys or (keys[1] != "1" and counts[0] >= 2 * counts[1])):
        reason = f"{{}} may mean no key; if so, empty those cells, and if not, pass --category {column.name}"
        reject_cells(texts, texts == "0", reason)
