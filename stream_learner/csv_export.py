"""CSV output that is safe to open in a spreadsheet: no text value can run as a formula."""

import csv
import re
from collections.abc import Iterable
from typing import Any, TextIO

# The only letters that a spreadsheet accepts in a number, a date or a boolean.
_LITERAL_TOKENS = re.compile(
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*|true|false|[ap]m|(?<=[\d.])[et]", re.IGNORECASE
)
_SMALL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,10}")
_SIGNED_NUMBER = re.compile(
    r"[-+][0-9]+(\.[0-9]+)?"
)  # a spreadsheet reads it as a value, and not as a formula


def write_rows(file: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    """Write `rows` with all text quoted, so that no value splits in a locale whose separator is `;`."""
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(escape_formula, row) for row in rows)


def force_text(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would reformat it as a number or a date.

    >>> [force_text(text) for text in ("007", "1E5", "MAR1", "42", "t1", "order-7")]
    ["'007", "'1E5", "'MAR1", '42', 't1', 'order-7']
    """
    is_safe = _SMALL_INTEGER.fullmatch(text) or any(map(str.isalpha, _LITERAL_TOKENS.sub("", text)))
    return text if is_safe else f"'{text}"


def escape_formula(value: Any) -> Any:
    if isinstance(value, str) and (value[:1].isspace() or value.startswith(("=", "+", "-", "@"))):
        return value if _SIGNED_NUMBER.fullmatch(value) else f"'{value}"
    return value
