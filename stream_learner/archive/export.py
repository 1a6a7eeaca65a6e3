"""Exports events as CSV or Parquet, in memory that does not grow with their number."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from stream_learner.archive.frames import EventFrames
from stream_learner.csv_export import escape_formula, force_text, write_rows
from stream_learner.errors import InvalidInput

PARQUET_ROW_GROUP_VALUES = 4_000_000
EXPORT_SUFFIXES = (".csv", ".parquet")


def validate_export_path(path: Path) -> None:
    if path.suffix.lower() not in EXPORT_SUFFIXES:
        raise InvalidInput(f"the output file must end in .csv or .parquet, got {path.name!r}")


def iterate_csv(frames: EventFrames, for_spreadsheet: bool = False) -> Iterator[bytes]:
    """No text runs as a formula. `for_spreadsheet` also keeps a text such as 007 from being reformatted."""
    write_rows(header := io.StringIO(), [frames.schema])
    yield header.getvalue().encode("utf-8-sig" if for_spreadsheet else "utf-8")
    for frame in frames.iterate_frames():
        texts = [_escape_texts(column, for_spreadsheet) for column in frame.select(pl.col(pl.String))]
        frame.with_columns(texts).write_csv(
            output := io.BytesIO(),
            include_header=False,
            line_terminator="\r\n",
            quote_style="non_numeric",
            datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ",
        )
        yield output.getvalue()


def export_file(frames: EventFrames, path: Path) -> int:
    """Replace `path` once the export is complete, and return the number of rows."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with temporary_path.open("wb") as file:
            if path.suffix.lower() == ".csv":
                file.writelines(iterate_csv(frames))
            else:
                _write_parquet(frames, file)
        temporary_path.replace(path)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        temporary_path.unlink(missing_ok=True)
    return frames.row_count


def _write_parquet(frames: EventFrames, file: io.BufferedWriter) -> None:
    errors: list[Exception] = []

    def iterate_frames(*_: Any) -> Iterator[pl.DataFrame]:
        try:
            yield from frames.iterate_frames()
        except Exception as error:  # polars would replace its type
            errors.append(error)

    row_group_size = PARQUET_ROW_GROUP_VALUES // len(frames.schema)
    register_io_source(iterate_frames, schema=frames.schema).sink_parquet(file, row_group_size=row_group_size)
    if errors:
        raise errors[0]


def _escape_texts(column: pl.Series, for_spreadsheet: bool) -> pl.Series:
    texts = column.drop_nulls().unique().to_list()
    escaped = map(escape_formula, map(force_text, texts) if for_spreadsheet else texts)
    replacements = {old: new for old, new in zip(texts, escaped, strict=True) if old != new}
    return column.replace(replacements) if replacements else column
