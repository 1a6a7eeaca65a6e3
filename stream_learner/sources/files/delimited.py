"""Reads delimited text in chunks: with polars if each line is one complete row, and otherwise with `csv`."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO

import numpy as np
import polars as pl

from stream_learner.errors import FileError
from stream_learner.sources.blocks import Block, InputSource
from stream_learner.sources.files import header
from stream_learner.sources.files.data_rows import ERROR_COLUMN, extract_data_blocks, make_cell_names
from stream_learner.sources.options import DataOptions

SEPARATORS = ",;\t|^~\x01\x1f"
MAX_LINE_CHARACTERS = 2**21
CHUNK_CHARACTERS = 2**23


def read_delimited(file: IO[str], options: DataOptions, source: InputSource) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    head = file.read(2**20)
    candidates = {separator: _split_head(head, separator) for separator in SEPARATORS}
    separator = max(candidates, key=lambda separator: _score_split(candidates[separator], options))
    source.default_decimal = None if separator == ";" else "point"
    data_start, names = header.find_header(candidates[separator], options, is_quoted=head.startswith('"'))
    file.seek(0)
    reader = csv.reader(iter(file.readline, ""), delimiter=separator, skipinitialspace=True)
    list(islice(reader, data_start))  # advance `file` to the first data row
    frames = _read_chunks(file, separator, len(names), reader.line_num + 1)
    return extract_data_blocks(names, frames, options, source)


def _split_head(head: str, separator: str) -> header.Records:
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in record] for record in islice(reader, header.MAX_HEAD_ROWS)]


def _score_split(records: header.Records, options: DataOptions) -> tuple[bool, int, bool, int]:
    """The correct separator isolates a reserved column's name, and gives most rows the same width."""
    width = header.find_modal_width(records)
    has_name = any(len(record) > 1 and header.has_reserved_name(record, options) for record in records)
    regular_count = sum(len(record) == width > 1 for record in records)
    # 1,5;2,5 also splits evenly at commas, but the other separator implies that they are decimal marks.
    is_fully_split = not any(";" in cell or "\t" in cell for record in records for cell in record)
    return has_name, regular_count, is_fully_split, width


def _read_chunks(file: IO[str], separator: str, width: int, line_number: int) -> Iterator[pl.DataFrame]:
    while chunk := file.read(CHUNK_CHARACTERS):
        line_end = file.readline(MAX_LINE_CHARACTERS)
        data = (chunk + line_end).encode()
        line_count = _count_character(data, "\n") + (not data.endswith(b"\n"))
        if len(line_end) == MAX_LINE_CHARACTERS:
            last_line = line_number + line_count - 1
            raise FileError(f"line {last_line} is longer than {MAX_LINE_CHARACTERS:,} characters, the limit")
        frame = _parse_with_polars(data, line_count, separator, width)
        if frame is None:
            position, arguments = file.tell(), (chunk + line_end, file, line_number, separator, width)
            try:
                frame, line_count = _parse_with_csv(*arguments, escapes={})
            except FileError:  # MySQL, Spark and others escape a quote with a backslash
                file.seek(position)
                frame, line_count = _parse_with_csv(*arguments, escapes={'\\"': '""', "\\\\": "\\"})
        yield frame
        line_number += line_count


def _count_character(data: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _has_valid_quotes(data: bytes, separator: str) -> bool:
    """Check that quotes pair up, each at a cell's edge or next to a quote. polars does not check this."""
    if b'"' not in data:
        return True
    characters = np.frombuffer(data, np.uint8)
    indices = np.flatnonzero(characters == ord('"'))
    outer_neighbours = characters.take(np.concatenate([indices[::2] - 1, indices[1::2] + 1]), mode="clip")
    return len(indices) % 2 == 0 and bool(np.isin(outer_neighbours, list(f'{separator}\n"'.encode())).all())


def _parse_with_polars(data: bytes, line_count: int, separator: str, width: int) -> pl.DataFrame | None:
    """Return None unless each line is one well-formed row of `width` cells."""
    if not _has_valid_quotes(data, separator):
        return None
    try:
        schema = dict.fromkeys(make_cell_names(width), pl.String)
        # The extra line stops polars from taking the first bytes of a row for a compression header.
        frame = pl.read_csv(b"-\n" + data, skip_lines=1, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    if frame[:, -1].has_nulls():  # polars pads a short row with nulls
        quoted_count = sum(frame.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0))
        if _count_character(data, separator) - quoted_count != line_count * (width - 1):
            return None
    return frame if len(frame) == line_count else None


def _parse_with_csv(
    chunk: str, file: IO[str], first_line: int, separator: str, width: int, escapes: dict[str, str]
) -> tuple[pl.DataFrame, int]:
    """Return the rows and the number of lines consumed. A quoted value may continue into `file`."""
    lines = io.StringIO(chunk).readlines()
    padding = re.compile(rf'"(?<!"")((?:"")*) +(?={re.escape(separator)}|$)')  # spaces after a closing quote
    all_lines: Iterator[str] = chain(lines, iter(file.readline, ""))
    if escapes:
        all_lines = (re.sub(r'\\["\\]', lambda match: escapes[match[0]], line) for line in all_lines)
    stripped_lines = (padding.sub(r'"\1', line) for line in all_lines)
    reader = csv.reader(stripped_lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    while reader.line_num < len(lines):
        line_number, error = first_line + reader.line_num, None
        try:
            cells = next(reader)
        except csv.Error:
            remedy = "double each quote inside a value"
            raise FileError(f"line {line_number} has an unclosed or misplaced quote; {remedy}") from None
        if len(cells) < width or "".join(cells[width:]).strip():
            remedy = "; quote the values that contain the separator" if len(cells) > width else ""
            error = f"line {line_number}: expected {width} cells, got {len(cells)}{remedy}"
        rows.append([*cells[:width], *[""] * (width - len(cells)), error])
    schema = dict.fromkeys([*make_cell_names(width), ERROR_COLUMN], pl.String)
    return pl.DataFrame(rows, schema, orient="row"), reader.line_num
