"""Reads JSON Lines, and JSON documents that contain a table."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO, Any

import msgspec

from stream_learner.errors import FileError
from stream_learner.sources.blocks import Block, InputSource, batch_records, convert_record_batches
from stream_learner.sources.error_formatting import format_list

_MESSAGE_KEYS = {"id", "x", "y", "t", "revision"}


def read_json(file: IO[str], source: InputSource) -> Iterator[Block]:
    source.is_sparse = True
    first_lines = list(islice(filter(None, map(str.strip, iter(file.readline, ""))), 2))
    file.seek(0)
    records: Iterable[Any]
    if len(first_lines) == 2 and first_lines[0].endswith("}") and first_lines[1][0] in "{[":
        records = (_parse_json(line, number) for number, line in enumerate(file, 1) if not line.isspace())
    else:
        records = _extract_records(_parse_json(file.read(), 1), source)
    return convert_record_batches(map(_unwrap_messages, batch_records(records)))


def _parse_json(text: str, first_line: int) -> Any:
    try:
        return msgspec.json.decode(text)
    except ValueError:
        try:
            return json.loads(text.rstrip())  # accepts the bare NaN that `json.dumps` writes
        except json.JSONDecodeError as error:
            raise FileError(f"line {first_line + error.lineno - 1}: malformed JSON: {error.msg}") from None


def _extract_records(document: Any, source: InputSource) -> list[Any]:
    """Return the records of an array, of an object that wraps one, or of any `orient` of pandas' to_json."""
    match document:
        case list():
            return document
        case {"columns": [str(), *_] as names, "data": [list(), *_] as rows}:
            return [dict(zip(names, row, strict=False)) for row in rows]
        case {"schema": dict() as schema, "data": list() as rows}:
            source.left_out |= dict.fromkeys(schema.get("primaryKey", []), "pandas index")
            return rows
    if arrays := dict(_find_record_arrays(document, "")):
        if len(arrays) > 1:
            raise FileError(f"{format_list(arrays)} are all lists of records; keep only the list of events")
        return next(iter(arrays.values()))
    values = list(document.values())
    if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if not all(isinstance(value, dict) for value in values):
        return [document]
    has_more_keys = len(document) > len(values[0]) and not "".join(values[0]).isdigit()
    if has_more_keys or all(map(str.isdigit, document)):  # keyed by row, and not by column
        return values
    return [{name: column.get(row_key) for name, column in document.items()} for row_key in values[0]]


def _find_record_arrays(document: dict[str, Any], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _find_record_arrays(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield prefix + key, value


def _unwrap_messages(records: Sequence[Any]) -> Sequence[dict[str, Any]]:
    """If `records` are stream messages, move the features out of `x`, so that they keep their names."""
    if set(map(type, records)) != {dict}:
        invalid_record = next(record for record in records if not isinstance(record, dict))
        raise FileError(f"the row {json.dumps(invalid_record)[:60]} is not a JSON object")
    if not all(map(_MESSAGE_KEYS.issuperset, records)):
        return records
    events = [record for record in records if isinstance(record.get("x"), dict)]
    if 0 < len(events) < len(records):
        raise FileError(
            "the file contains both event messages and label messages; "
            "post them to a stream, or move the labels to a second file and pass it as --labels"
        )
    return [event.pop("x") | event for event in events] or records
