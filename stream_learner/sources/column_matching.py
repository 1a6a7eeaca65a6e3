"""Matches a table's columns with the names that the flags and the spec use."""

from collections.abc import Collection
from difflib import get_close_matches

import polars as pl

from stream_learner.errors import FileError
from stream_learner.sources.blocks import Columns, InputSource, check_column_count, normalize_name
from stream_learner.sources.columns.times import join_date_and_time
from stream_learner.sources.error_formatting import format_list, quote_value, set_display_name
from stream_learner.sources.options import DataOptions, RequiredColumns


def is_revision_column(name: str) -> bool:
    return normalize_name(name) == "revision"


class ColumnMatcher:
    """Tracks the columns of all blocks so far, and which of them are not features."""

    def __init__(self, options: DataOptions, required: RequiredColumns) -> None:
        self.spool_names: dict[str, str] = {}  # by column name
        self.left_out: dict[str, str] = {}
        self._required, self._flags = required, options.flags_by_column
        self._time_parts = {name: name.split(",") for name in (options.time, options.label_time) if name}
        self._required_by = dict.fromkeys(required.feature_types, "the spec") | self._flags
        self._non_features = {*options.ignore, *options.reserved_columns.values()}
        for name in self._non_features.intersection(required.feature_types):
            raise FileError(f"the spec uses {quote_value(name)}, which is passed to {self._flags[name]}")

    def register_columns(self, columns: Columns, source: InputSource) -> Columns:
        """Return `columns` under the names that the flags, the spec or earlier files use."""
        part_names = [part for parts in self._time_parts.values() for part in parts]
        renames = _match_names(
            columns, [*self.spool_names, *self._required_by, *self._required.date_names, *part_names]
        )
        columns = {renames.get(name, name): column for name, column in columns.items()}
        for name, parts in self._time_parts.items():
            if len(parts) == len(columns.keys() & parts) == 2:
                columns[name] = join_date_and_time(*map(columns.pop, parts))
        if not source.is_sparse:
            if self.spool_names and (unmatched := sorted(set(self.spool_names) ^ set(columns))):
                raise FileError(f"the columns differ from the previous files' in {format_list(unmatched)}")
            self.check_required(columns, source)
        for name, column in columns.items():
            self.spool_names.setdefault(name, f"x{len(self.spool_names)}")
            if name not in self._non_features and (reason := self._find_exclusion(name, column, source)):
                if name in self._required.feature_types:
                    raise FileError(f"the spec uses {quote_value(name)}, which cannot be a feature: {reason}")
                self.left_out[name] = reason
        return {name: set_display_name(column, name) for name, column in columns.items()}

    def is_feature(self, name: str) -> bool:
        return name not in self._non_features and name not in self.left_out

    def check_required(self, names: Collection[str], source: InputSource) -> None:
        """Raise FileError if `names` lack a required column. A table of labels needs no features."""
        check_column_count(names)
        labels_only = all(name in self._non_features or is_revision_column(name) for name in names)
        required_by = self._flags if labels_only or source.allows_missing_features else self._required_by
        computed_names = [feature for name, feature in self._required.date_names.items() if name in names]
        for name, referrer in required_by.items():
            if name not in names and name not in computed_names:
                hint = _suggest_column(name, names)
                raise FileError(f"{referrer} names {quote_value(name)}, which is not a column; {hint}")

    def describe_case_collisions(self) -> list[str]:
        first_names = {name.casefold(): name for name in reversed(self.spool_names)}
        return [
            f"{quote_value(first_name)} and {quote_value(name)} are read as two columns."
            for name in self.spool_names
            if (first_name := first_names[name.casefold()]) != name
        ]

    def _find_exclusion(self, name: str, column: pl.Series, source: InputSource) -> str | None:
        """Return the reason why `column` cannot be a feature, or None."""
        if column.dtype.is_nested():
            return "nested values"
        if column.dtype == pl.Binary:
            return "binary values"
        source_reason = None if name in self._required_by else source.left_out.get(name)
        return self._required.find_exclusion(name) or source_reason


def _match_names(names: Collection[str], expected_names: Collection[str]) -> dict[str, str]:
    """Map a name to an absent expected name, if it is the only one that differs just in case or spaces."""
    variants: dict[str, list[str]] = {}
    for name in names:
        variants.setdefault(normalize_name(name), []).append(name)
    renames = {}
    for expected_name in expected_names:
        matches = variants.get(normalize_name(expected_name), [])
        if len(matches) == 1 and matches[0] not in expected_names:
            renames[matches[0]] = expected_name
    return renames


def _suggest_column(missing_name: str, names: Collection[str]) -> str:
    by_normalized = {normalize_name(name): name for name in names}
    similar = get_close_matches(normalize_name(missing_name), by_normalized, n=1, cutoff=0.8)
    nested = [name for name in names if name.endswith(f".{missing_name}")]
    if candidates := nested or [by_normalized[key] for key in similar]:
        return f"did you mean {quote_value(candidates[0])}?"
    hint = "if these are values, pass --no-header and --label columnN"
    if len(names) == 1:
        hint = "if this is several names, its separator is not supported: use commas, semicolons or tabs"
    return f"the columns are {format_list(names, 40)} ({hint})"
