"""Finds the header among the first rows of delimited text or a worksheet."""

import re
from itertools import zip_longest
from statistics import mode

from stream_learner.errors import FileError
from stream_learner.sources.blocks import normalize_name
from stream_learner.sources.error_formatting import quote_value
from stream_learner.sources.options import DataOptions

MAX_HEAD_ROWS = 200
_NUMBER = re.compile(r"-?\d+(\.\d+)?")

type Records = list[list[str]]


def find_header(records: Records, options: DataOptions, *, is_quoted: bool = False) -> tuple[int, list[str]]:
    """Return the index of the first data record, and the column names, some of which may be empty."""
    if not any(map(any, records)):
        raise FileError("the file is empty")
    if options.no_header:
        return 0, [f"column{index + 1}" for index in range(find_modal_width(records))]
    data_start = _find_header_index(records, options) + 1
    header, body = records[data_start - 1], list(filter(any, records[data_start:]))
    if _has_row_names(header, body, is_quoted):
        return data_start, ["", *header]
    # A spreadsheet pads every row with separators, up to the last column that was ever edited.
    used_columns = [any(cells) for cells in zip_longest(header, *body)][: len(header)]
    return data_start, header[: max(index for index, is_used in enumerate(used_columns) if is_used) + 1]


def find_modal_width(records: Records) -> int:
    """Return the most frequent cell count. It counts from the end, so that title rows lose a tie."""
    return mode([len(record) for record in reversed(records) if any(record)] or [0])


def has_reserved_name(record: list[str], options: DataOptions) -> bool:
    reserved_names = set(map(normalize_name, options.reserved_columns.values()))
    return not reserved_names.isdisjoint(map(normalize_name, record))


def _find_header_index(records: Records, options: DataOptions) -> int:
    """Find the first record with too many values to be a title, preferring one with a reserved name."""
    width = find_modal_width(records)
    max_values = max(sum(map(bool, record[:width])) for record in records)
    min_values = (max_values + (max_values > 2)) / 2
    full_indices = [index for index, record in enumerate(records) if sum(map(bool, record)) >= min_values]
    candidates = [*full_indices, *range(full_indices[0])]
    index = next((index for index in candidates if has_reserved_name(records[index], options)), candidates[0])
    header, body = records[index], records[index + 1 :]
    if index <= candidates[0] or options.label not in header:
        return index
    name_recurs = any(has_reserved_name(record, options) and record != header for record in body)
    if name_recurs or any(map(_NUMBER.fullmatch, header)):
        label = quote_value(options.label)
        raise FileError(f"{label} is a value, not a column name; check --label, or pass --no-header")
    return index


def _has_row_names(header: list[str], body: Records, is_quoted: bool) -> bool:
    """Detect R's format: each row starts with its name, and the header has no cell for that column."""
    if find_modal_width(body) != len(header) + 1 or not any(any(record[len(header) :]) for record in body):
        return False
    row_names = [record[0] for record in body]
    are_row_numbers = row_names == [str(index + 1) for index in range(len(body))]
    are_unique = len(set(row_names)) == len(row_names)
    return (are_row_numbers and min(map(len, body)) > len(header)) or (is_quoted and are_unique)
