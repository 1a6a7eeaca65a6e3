"""Extracts the data rows below a header, without blank rows, repeated headers, totals and footers."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from stream_learner.errors import FileError
from stream_learner.sources.blocks import Block, InputSource, check_column_count
from stream_learner.sources.error_formatting import quote_value
from stream_learner.sources.files.footers import MAX_FOOTER_ROWS, ends_with_footer, find_subtotals
from stream_learner.sources.options import DataOptions

ERROR_COLUMN = "error"  # says why a row is malformed; raised only if the row turns out to be data
_CELLS = pl.exclude(ERROR_COLUMN, "row")


def make_cell_names(width: int) -> list[str]:
    return [f"c{index}" for index in range(width)]


def extract_data_blocks(
    header: list[str], frames: Iterable[pl.DataFrame], options: DataOptions, source: InputSource
) -> Iterator[Block]:
    """Name the text columns of `frames`, which are `make_cell_names` and perhaps ERROR_COLUMN."""
    check_column_count(header)
    names = _make_unique_names(header, source)
    name_pairs = zip(names, header, strict=True)
    duplicates = {name: original for name, original in name_pairs if original not in ("", name)}
    copies: set[str] | None = None  # the duplicates that equal their original in the first block
    for frame in _filter_data_rows(header, frames, source):
        if error := frame[ERROR_COLUMN].drop_nulls().first():
            raise FileError(error)
        columns = dict(zip(names, frame, strict=False))
        equal_names = {name for name in duplicates if columns[name].equals(columns[duplicates[name]])}
        copies = equal_names if copies is None else copies
        for name, original in duplicates.items():
            if name not in equal_names and (name in copies or original in options.reserved_columns.values()):
                raise FileError(f"two columns are named {quote_value(original)} and differ; rename one")
            if name in copies or original in options.ignore:
                source.left_out[name] = f"duplicate of {quote_value(original)}"
        yield frame["row"], columns


def _make_unique_names(header: list[str], source: InputSource) -> list[str]:
    names: list[str] = []
    for column_number, header_name in enumerate(header, 1):
        name = header_name or f"column{column_number}"
        names.append(f"{name} (column {column_number})" if name in names else name)
        if re.fullmatch(r"|Unnamed: \d+", header_name):
            source.left_out[names[-1]] = "no name in the header"
    return names


def _filter_data_rows(
    header: list[str], frames: Iterable[pl.DataFrame], source: InputSource
) -> Iterator[pl.DataFrame]:
    """Yield the data rows, numbered in `row`. Each frame is buffered until it cannot contain the footer."""
    buffered: list[pl.DataFrame] = []
    next_row, has_all_rows = 1, True
    for frame in frames:
        if ERROR_COLUMN not in frame.columns:
            frame = frame.with_columns(pl.lit(None, pl.String).alias(ERROR_COLUMN))
        frame = _drop_blank_and_header_rows(header, frame)
        buffered.append(frame.with_columns(row=pl.int_range(next_row, next_row + len(frame))))
        next_row += len(frame)
        if len(buffered) > 1 and len(frame) > MAX_FOOTER_ROWS:
            yield _drop_subtotals(pl.concat(buffered[:-1]), source)
            buffered, has_all_rows = buffered[-1:], False
    if buffered:
        frame = pl.concat(buffered)
        for _ in range(min(MAX_FOOTER_ROWS, len(frame) - 1)):
            if not ends_with_footer(frame.select(_CELLS), has_all_rows=has_all_rows):
                break
            source.notes.append(_describe_dropped_rows(frame[-1]))
            frame = frame[:-1]
        yield _drop_subtotals(frame, source)


def _drop_blank_and_header_rows(header: list[str], frame: pl.DataFrame) -> pl.DataFrame:
    # For speed, the first cell selects the rows whose other cells are examined.
    is_candidate = frame[:, 0].fill_null("").str.strip_chars(" \t\ufeff-=+:").is_in(["", header[0]])
    if not is_candidate.any():
        return frame
    cells = [pl.col(name).fill_null("").str.strip_chars(" \t\ufeff") for name in make_cell_names(len(header))]
    is_blank = pl.all_horizontal(cell.str.contains("^[-=+:]*$") for cell in cells)
    is_header = pl.all_horizontal(cell == name for cell, name in zip(cells, header, strict=True))
    dropped_indices = frame.with_row_index().filter(is_candidate).filter(is_blank | is_header)["index"]
    return frame.filter(~pl.int_range(pl.len()).is_in(dropped_indices.to_list()))


def _drop_subtotals(frame: pl.DataFrame, source: InputSource) -> pl.DataFrame:
    is_subtotal = find_subtotals(frame.select(_CELLS))
    if not is_subtotal.any():
        return frame
    source.notes.append(_describe_dropped_rows(frame.filter(is_subtotal)))
    return frame.filter(~is_subtotal)


def _describe_dropped_rows(rows: pl.DataFrame) -> str:
    text = " ".join(filter(None, rows.select(_CELLS).row(0)))
    suffix = f", and {len(rows) - 1:,} more like it" if len(rows) > 1 else ""
    return f"Left out row {rows['row'][0]}, a total or a footer: {quote_value(text)}{suffix}."
