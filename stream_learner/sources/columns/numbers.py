"""Detects and parses a column of numbers."""

import dataclasses

import numpy as np
import polars as pl

from stream_learner.sources.blocks import convert_to_text
from stream_learner.sources.columns.number_formats import DECIMAL_MARKS, KNOWN_UNIT, parse_formatted_numbers
from stream_learner.sources.error_formatting import format_list, reject_cells

SAMPLE_SIZE = 4096
CODE_PATTERN = r"^ *(0[0-9]+|[0-9]{16,}) *$"  # digits that a conversion to float would lose
_SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?"]
MISSING_NUMBERS = ["na", "n/a", "nan", "null", "none", "\\n", "?", "-", ".", *_SPREADSHEET_ERRORS]
_INFINITIES, _BOOLEANS = {"inf": np.inf, "-inf": -np.inf}, {"true": 1.0, "false": 0.0}


def sample_values(column: pl.Series) -> pl.Series:
    """Return the first non-missing values as text. They determine the column's type."""
    sample = _drop_missing(convert_to_text(column.head(SAMPLE_SIZE)))
    return sample if len(sample) else _drop_missing(convert_to_text(column)).head(SAMPLE_SIZE)


def is_numeric(texts: pl.Series) -> bool:
    """Return whether most `texts` are numbers. An isolated word is then an error, and not a category."""
    if texts.str.contains(CODE_PATTERN).any() and not texts.str.contains("[.,]").any():
        return False
    is_number = texts.cast(pl.Float64, strict=False).is_not_null()
    if not is_number.all():
        has_cents = texts.str.contains(r"[0-9][.,][0-9]{2}\b")  # then any short word is accepted as a unit
        for decimal in DECIMAL_MARKS:
            values, units = parse_formatted_numbers(texts, decimal)
            is_number |= values.is_not_null() & ((units == "") | units.str.contains(KNOWN_UNIT) | has_cents)
    return 2 * is_number.sum() > len(texts) or 2 * texts.filter(is_number).n_unique() > texts.n_unique()


def detect_decimal(texts: pl.Series) -> str | None:
    """Return the decimal mark of most unambiguous values, or None. 1,5 is unambiguous, and 1,500 is not."""
    texts = texts.filter(texts.str.contains("[.,]")).unique(maintain_order=True).head(200)
    if texts.str.contains(r"^-?(0\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))$").sum() > len(texts) / 2:
        return "point"  # fast path for the common case
    point_count, comma_count = (_count_parsable(texts, decimal) for decimal in DECIMAL_MARKS)
    return None if point_count == comma_count else "point" if point_count > comma_count else "comma"


@dataclasses.dataclass
class NumberParser:
    decimal: str | None  # None until a value shows it; only values that do not depend on it parse until then
    is_declared: bool  # the spec or --number sets the type, so 007 is 7 and true is 1
    allows_mixed_units: bool
    units: list[str] = dataclasses.field(default_factory=list)  # seen so far
    has_unitless_values: bool = False

    def parse_column(self, column: pl.Series) -> pl.Series:
        code_reason = (
            f"{{}} looks like a code; pass --category {column.name} if so, or else --number {column.name}"
        )
        if column.dtype == pl.Float64 or column.dtype.is_integer():
            values = column.cast(pl.Float64)
            if column.dtype.is_integer() and not self.is_declared:
                reject_cells(column, values >= 1e15, code_reason)
            return values
        texts = column if column.dtype == pl.String else column.cast(pl.String)
        self.decimal = self.decimal or detect_decimal(texts)
        if self.decimal == "point" or column.dtype.is_numeric():
            values = texts.cast(pl.Float64, strict=False)
        else:
            replacements = {".": "!", ",": "." if self.decimal else "!"}  # "!" makes the cast fail
            values = texts.str.replace_many(replacements).cast(pl.Float64, strict=False)
        self.has_unitless_values |= values.count() > 0
        if values.null_count() > texts.null_count():  # regexes are slow, so only failed casts use them
            unparsed = convert_to_text(texts.set(values.is_not_null(), None))
            values = values.fill_null(self._parse_formatted(unparsed))
        integer_indices = np.flatnonzero(np.floor(array := values.to_numpy()) == array)
        if not self.is_declared and texts.gather(integer_indices).str.contains(CODE_PATTERN).any():
            reject_cells(texts, texts.str.contains(CODE_PATTERN), code_reason)
        return values

    def _parse_formatted(self, texts: pl.Series) -> pl.Series:
        distinct = _drop_missing(texts.unique(maintain_order=True))
        values, units = parse_formatted_numbers(distinct, self.decimal or "point")
        if self.decimal is None:
            values = values.set(values.ne_missing(parse_formatted_numbers(distinct, "comma")["value"]), None)
        keywords = _INFINITIES | _BOOLEANS if self.is_declared else _INFINITIES
        values = values.fill_null(distinct.str.to_lowercase().replace_strict(keywords, default=None))
        if values.has_nulls():
            invalid_text = distinct.filter(values.is_null())[0]
            reject_cells(texts, texts == invalid_text, self._describe_invalid(invalid_text, texts.name))
        for unit in units.drop_nulls().unique(maintain_order=True):
            if not unit:
                self.has_unitless_values = True
            elif unit not in self.units:
                self.units.append(unit)
            if reason := self._describe_unit_conflict(texts.name):
                reject_cells(texts, texts == distinct.filter(units == unit)[0], reason)
        return texts.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)

    def _describe_unit_conflict(self, column_name: str) -> str | None:
        """Only a currency may be omitted from some cells: 5k among unitless numbers is not 5."""
        units = format_list(self.units)
        if {unit.upper() for unit in self.units} in ({"D", "C"}, {"S", "H"}):
            return f"{{}} has the debit and credit signs {units}; write them as DR and CR, or as + and -"
        if self.allows_mixed_units:
            return None
        if len(self.units) > 1:
            remedy = f"convert them or, if they are the same unit, pass --number {column_name}"
            return f"{{}} mixes the currencies or units {units}; {remedy}"
        is_known = pl.Series(self.units, dtype=pl.String).str.contains(KNOWN_UNIT).all()
        if self.has_unitless_values and (self.units == ["%"] or not is_known):
            return f"{{}}: only some cells have {units}; write all of them in one unit"
        return None

    def _describe_invalid(self, text: str, column_name: str) -> str:
        valid_decimals = [decimal for decimal in DECIMAL_MARKS if _count_parsable(pl.Series([text]), decimal)]
        if valid_decimals and self.decimal is None:
            return "the decimal mark of {} is ambiguous; pass --decimal point or --decimal comma"
        if valid_decimals:
            return f"{{}} is not a number with a decimal {self.decimal}; write all of them with one mark"
        remedy = "" if self.is_declared else f" or, if the column holds codes, pass --category {column_name}"
        return f"{{}} is not a number; correct or empty it{remedy}"


def _drop_missing(texts: pl.Series) -> pl.Series:
    return texts.filter(texts.is_not_null() & ~texts.str.to_lowercase().is_in(MISSING_NUMBERS))


def _count_parsable(texts: pl.Series, decimal: str) -> int:
    return parse_formatted_numbers(texts, decimal)["value"].count()
