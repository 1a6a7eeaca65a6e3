"""Aligns a pandas Series of labels or weights with the rows of a pandas frame."""

import reprlib
from typing import Any

import narwhals.stable.v2 as nw

from stream_learner.errors import InvalidInput


def align_series(parameter: str, values: Any, frame: Any) -> Any:
    """Return `values` in the order of the rows of `frame`. `parameter` names `values` in an error.

    Values are matched by index if both indexes have the same unique entries. Otherwise they are matched by
    position, provided that the indexes are equal or that one is the default, which identifies no rows.
    """
    if not (nw.dependencies.is_pandas_series(values) and nw.dependencies.is_pandas_dataframe(frame)):
        return values
    index, frame_index = values.index, frame.index
    if len(index) != len(frame_index) or index.equals(frame_index):
        return values  # the caller reports a wrong length
    if not (index.is_unique and frame_index.is_unique):
        repeated = (
            index[index.duplicated()] if frame_index.is_unique else frame_index[frame_index.duplicated()]
        )
        cause = f"{_format_first_entry(repeated)} is repeated"
    elif (positions := index.get_indexer(frame_index)).min() < 0:
        cause = f"{parameter} has no entry {_format_first_entry(frame_index[positions < 0])}"
    else:
        return values.iloc[positions]
    default_index = nw.dependencies.get_pandas().RangeIndex(len(index))
    if index.equals(default_index) or frame_index.equals(default_index):
        return values
    raise InvalidInput(
        f"the index of {parameter} cannot be aligned with the index of X: {cause}. "
        f"To match rows by position, pass {parameter}.to_numpy()"
    )


def _format_first_entry(index: Any) -> str:
    return reprlib.repr(index[:1].tolist()[0])
