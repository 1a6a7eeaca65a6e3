"""Parses a table's feature columns, and infers each column's type from its first values."""

import polars as pl

from stream_learner.sources.blocks import Columns, convert_to_text
from stream_learner.sources.columns.keys import KEY_NAME, reject_rounded_keys, reject_zero_placeholder
from stream_learner.sources.columns.numbers import NumberParser, detect_decimal, is_numeric, sample_values
from stream_learner.sources.columns.times import TimeParser
from stream_learner.sources.error_formatting import CellError, format_list, quote_value
from stream_learner.sources.options import DataOptions, RequiredColumns

_NUMERIC_DATE, _NAMED_DATE = r"\d{1,4}[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d{2,4}", r"[a-z]{3,9} +\d\d?,? \d{2,4}"
_DATE_PATTERN = rf"(?i)^(\w+,? )?({_NUMERIC_DATE}|{_NAMED_DATE})([ T:,]|$)"


class FeatureParser:
    """A column's type comes from the spec, or else from the flags, or else from its values.

    A category keeps its text, so that it means what it would mean in a message. A date becomes ISO 8601 text.
    """

    def __init__(self, options: DataOptions, required: RequiredColumns, left_out: dict[str, str]) -> None:
        self._options, self._required, self._left_out = options, required, left_out
        categories = dict.fromkeys([*options.category, *options.key], "category")
        self._declared_types = categories | dict.fromkeys(options.number, "number")
        self._declared_types |= dict.fromkeys(required.date_names, "date") | dict(required.feature_types)
        self._types: dict[str, str] = {}
        self._typed_names: set[str] = set()  # other columns have had no value, and stay text until they do
        self._parsers: dict[str, NumberParser | TimeParser] = {}

    def get_feature_types(self) -> dict[str, str]:
        return {name: self._types[name] for name in self._types if name not in self._left_out}

    def parse_block(self, columns: Columns, default_decimal: str | None) -> Columns:
        untyped = {name: column for name, column in columns.items() if name not in self._typed_names}
        self._create_parsers(untyped, default_decimal)
        return {name: self._parse_column(name, column) for name, column in columns.items()}

    def describe_units(self) -> list[str]:
        return [
            f"Read {quote_value(name)} as numbers, without {format_list(parser.units)}."
            for name, parser in self._parsers.items()
            if isinstance(parser, NumberParser) and parser.units
        ]

    def _parse_column(self, name: str, column: pl.Series) -> pl.Series:
        options, is_named_key = self._options, name in self._options.key or KEY_NAME.search(name)
        is_spec_key = name in self._required.profile_keys
        if is_spec_key or (is_named_key and not self._required.feature_types):
            reject_rounded_keys(column)
            if is_named_key and (is_spec_key or options.key or options.time) and name not in options.category:
                reject_zero_placeholder(column)
        if not isinstance(parser := self._parsers.get(name), TimeParser):
            return parser.parse_column(column) if parser else convert_to_text(column)
        try:
            return parser.parse_column(parser.scan_column(column)).cast(pl.Datetime("ms")).cast(pl.String)
        except CellError as error:
            if name in self._declared_types:
                raise
            self._left_out[name] = error.reason
            return column

    def _create_parsers(self, columns: Columns, default_decimal: str | None) -> None:
        options, samples = self._options, {name: sample_values(column) for name, column in columns.items()}
        for name, sample in samples.items():
            self._types[name] = self._declared_types.get(name) or _infer_type(columns[name], sample)
            if len(sample) or name in self._declared_types:
                self._typed_names.add(name)
            if self._types[name] == "date":
                self._parsers[name] = TimeParser(options.time_format)
        decimals = {name: detect_decimal(samples[name]) for name in columns if self._types[name] == "number"}
        distinct_decimals = set(decimals.values()) - {None}
        table_decimal = distinct_decimals.pop() if len(distinct_decimals) == 1 else None
        for name, decimal in decimals.items():
            decimal = options.decimal or decimal
            decimal = decimal or _inherit_decimal(samples[name], table_decimal, default_decimal)
            self._parsers[name] = NumberParser(decimal, name in self._declared_types, name in options.number)


def _infer_type(column: pl.Series, sample: pl.Series) -> str:
    if column.dtype in (pl.Categorical, pl.Enum):
        return "category"
    if is_numeric(sample):
        return "number"
    return "date" if 2 * sample.str.contains(_DATE_PATTERN).sum() > len(sample) else "category"


def _inherit_decimal(sample: pl.Series, table_decimal: str | None, default_decimal: str | None) -> str | None:
    """Return the decimal mark for an ambiguous column: that of the other columns, or else of the format."""
    if table_decimal == "comma" and default_decimal == "point" and sample.str.contains(r"\.").any():
        return None  # "1,2" in another column may be a list, which must not turn 1.234 into 1234
    return table_decimal or (None if sample.str.contains(",").any() else default_decimal)
