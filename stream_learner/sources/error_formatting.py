"""One-line error messages that name the file, the row, the column and the value."""

import contextlib
from collections.abc import Collection, Iterator
from itertools import islice

import polars as pl

from stream_learner.errors import FileError


class CellError(Exception):
    """An invalid value at `index` in a block. `add_error_location` converts it to a FileError."""

    def __init__(self, index: int, column_name: str, reason: str) -> None:
        self.index, self.column_name, self.reason = index, column_name, reason


def quote_value(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def format_list(values: Collection[str], max_count: int = 8) -> str:
    return ", ".join(map(quote_value, islice(values, max_count))) + ", ..." * (len(values) > max_count)


def set_display_name(column: pl.Series, name: str) -> pl.Series:
    """Rename `column` to the quoted `name`. The quotes also stop polars from reading ^a.*$ as a regex."""
    return column.alias(quote_value(name))


def reject_cells(column: pl.Series, invalid_mask: pl.Series, reason: str) -> None:
    """Raise CellError for the first invalid cell, if any. Its value replaces `{}` in `reason`."""
    if invalid_mask.any():
        index = invalid_mask.arg_true()[0]
        raise CellError(index, column.name, reason.replace("{}", quote_value(column[index]), 1))


@contextlib.contextmanager
def add_error_location(source_name: str, row_numbers: pl.Series | None = None) -> Iterator[None]:
    """Prefix a FileError with `source_name`, and a CellError with its row number and column too."""
    prefix = source_name and f"{source_name}: "
    try:
        yield
    except CellError as error:
        row_number = error.index + 1 if row_numbers is None else row_numbers[error.index]
        raise FileError(f"{prefix}row {row_number}, column {error.column_name}: {error.reason}") from None
    except FileError as error:
        raise FileError(f"{prefix}{error}") from None
