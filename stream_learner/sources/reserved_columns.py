"""The columns that are not features: ids, labels, revisions, event times and label times."""

import polars as pl

from stream_learner.messages.message import MAX_ID_LENGTH
from stream_learner.sources.blocks import Columns, convert_to_text, make_null_column
from stream_learner.sources.columns.keys import reject_rounded_keys
from stream_learner.sources.columns.labels import LabelParser
from stream_learner.sources.columns.times import DAY_MS, TimeParser
from stream_learner.sources.error_formatting import reject_cells, set_display_name
from stream_learner.sources.options import DataOptions

METADATA_SCHEMA = pl.Schema({"id": pl.String, "label": pl.Boolean, "time": pl.Int64, "label_time": pl.Int64})


class ReservedColumns:
    """Scan all blocks before parsing any: the last row can determine how the first is parsed."""

    def __init__(self, options: DataOptions) -> None:
        self._names = options.reserved_columns
        self._label_parser = LabelParser(options)
        self._time_parsers = {role: TimeParser(options.time_format) for role in ("time", "label_time")}

    def scan_block(self, columns: Columns, row_numbers: pl.Series) -> pl.DataFrame:
        """Return the input of `parse_block`: the column `row`, and a column for each role."""
        scanned = {"row": row_numbers}
        for role, name in self._names.items():
            column = columns.get(name, make_null_column(len(row_numbers)))
            if column.dtype.is_nested():
                reject_cells(column, row_numbers > 0, "expected single values, got lists")
            if role == "id":
                reject_rounded_keys(column)
                if (column := convert_to_text(column)).str.contains(r"^-?[0-9]+(\.0+)?$").all():
                    column = column.str.replace(r"\.0+$", "")  # integers that were saved as floats
                reject_cells(
                    column,
                    column.is_in(["NULL", "null", "NaN", "nan", "None", "\\N"]),
                    "{} is not an id; every row needs one",
                )
            time_parser = self._time_parsers.get(role)
            scanned[role] = time_parser.scan_column(column) if time_parser else convert_to_text(column)
        if "label" in scanned:
            self._label_parser.scan_column(scanned["label"])
        return pl.DataFrame(scanned)

    def parse_block(self, scanned: pl.DataFrame) -> pl.DataFrame:
        """Return a frame of METADATA_SCHEMA. A role that no flag names is null."""
        parsed = METADATA_SCHEMA.to_frame().clear(len(scanned)).to_dict()
        raw = {role: set_display_name(scanned[role], name) for role, name in self._names.items()}
        if "id" in raw:
            parsed["id"] = validate_ids(raw["id"])
        if "label" in raw:
            parsed["label"] = self._label_parser.parse_column(raw["label"])
        if "time" in raw:
            parsed["time"] = self._time_parsers["time"].parse_column(raw["time"])
            reject_cells(raw["time"], parsed["time"].is_null(), "the time is empty; every row needs a --time")
        if "label_time" in raw:
            label_times = self._time_parsers["label_time"].parse_column(raw["label_time"])
            is_labelled = parsed["label"].is_not_null() | ("label" not in raw)
            reason = "the label has no --label-time; fill it in, or pass --delay and --ignore this column"
            reject_cells(raw["label_time"], is_labelled & label_times.is_null(), reason)
            parsed["label_time"] = align_label_dates(label_times.set(~is_labelled, None), parsed["time"])
            reason = "--label-time is earlier than the event's --time"
            reject_cells(raw["label_time"], parsed["label_time"] < parsed["time"], reason)
        return pl.DataFrame(parsed)


def validate_ids(ids: pl.Series) -> pl.Series:
    reject_cells(ids, ids.is_null(), "the id is empty; every row needs an id")
    reject_cells(ids, ids.str.len_chars() > MAX_ID_LENGTH, f"the id exceeds {MAX_ID_LENGTH} characters")
    return ids


def parse_revisions(column: pl.Series) -> pl.Series:
    texts = convert_to_text(column)
    revisions = texts.cast(pl.Int32, strict=False)
    reject_cells(texts, texts.is_not_null() & (revisions.fill_null(-1) < 0), "{} is not an integer >= 0")
    return revisions.fill_null(0)


def align_label_dates(label_times: pl.Series, event_times: pl.Series) -> pl.Series:
    """If all `label_times` are dates without a time, move those on their event's date to the event's time."""
    are_dates = ((label_times % DAY_MS == 0) & (label_times > 0)).all()
    is_same_day = (label_times == event_times - event_times % DAY_MS).fill_null(False)
    return event_times.zip_with(is_same_day, label_times) if are_dates else label_times
