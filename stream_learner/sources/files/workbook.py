"""Reads one sheet of an Excel or OpenDocument workbook."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from stream_learner.errors import FileError
from stream_learner.sources.blocks import Block, InputSource, batch_records, convert_to_text, flatten_values
from stream_learner.sources.error_formatting import format_list, quote_value
from stream_learner.sources.files.data_rows import extract_data_blocks, make_cell_names
from stream_learner.sources.files.header import MAX_HEAD_ROWS, Records, find_header, has_reserved_name
from stream_learner.sources.options import DataOptions


def read_workbook(path: Path, options: DataOptions, source: InputSource) -> Iterator[Block]:
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        rows = _select_sheet(workbook, options, source).iter_rows()
    except CalamineError as error:
        raise FileError(f"cannot read the workbook: {error}") from error
    head = list(islice(rows, MAX_HEAD_ROWS))
    data_start, header = find_header(_format_records(head), options)
    frames = (_build_frame(batch, len(header)) for batch in batch_records(chain(head[data_start:], rows)))
    return extract_data_blocks(header, frames, options, source)


def _select_sheet(workbook: CalamineWorkbook, options: DataOptions, source: InputSource) -> CalamineSheet:
    """Return `options.sheet`, or else the only visible sheet that has data and a reserved column."""
    if options.sheet not in (None, *workbook.sheet_names):
        sheet_names = format_list(workbook.sheet_names)
        raise FileError(f"there is no sheet {quote_value(options.sheet)}; the sheets are {sheet_names}")
    worksheets = (sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet)
    visible_names = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [options.sheet] if options.sheet else visible_names
    all_sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    sheets = {sheet.name: sheet for sheet in all_sheets if sheet.height > 1}
    if not sheets:
        raise FileError("there are no data rows")
    heads = {name: _format_records(sheet.to_python(nrows=MAX_HEAD_ROWS)) for name, sheet in sheets.items()}
    matches = [name for name in sheets if any(has_reserved_name(record, options) for record in heads[name])]
    matches = matches or list(sheets)
    if len(matches) > 1:
        raise FileError(f"the sheets {format_list(matches)} all contain data; choose one with --sheet")
    if len(sheets) > 1:
        source.notes.append(f"Read the sheet {quote_value(matches[0])}, of {format_list(sheets)}.")
    return sheets[matches[0]]


def _format_records(rows: Sequence[Sequence[object]]) -> Records:
    return [[str(cell).strip().removesuffix(".0") for cell in row] for row in rows]


def _build_frame(rows: Sequence[Sequence[object]], width: int) -> pl.DataFrame:
    columns = zip(make_cell_names(width), zip(*rows, strict=True), strict=False)
    return pl.DataFrame({name: convert_to_text(flatten_values(name, cells)[name]) for name, cells in columns})
