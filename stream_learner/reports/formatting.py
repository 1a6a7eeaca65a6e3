"""Formats numbers, times and log entries for display."""

import datetime
import json
import math

from stream_learner.csv_export import force_text
from stream_learner.durations import parse_duration_ms
from stream_learner.messages.outputs import Document

MISSING = "–"
DAY_MS = 86_400_000
_DURATION_UNITS = {"days": DAY_MS, "h": 3_600_000, "min": 60_000, "s": 1000}
_UNIX_EPOCH = datetime.datetime(1970, 1, 1)


def compute_ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None


def format_integer(number: float | None) -> str:
    return MISSING if number is None else f"{round(number):,}"


def format_amount(amount: float | None) -> str:
    """Format a count or a sum of money. Only an amount below 100 shows its fraction.

    >>> list(map(format_amount, [12345.6, 7.0, 7.126, 0.00123, None]))
    ['12,346', '7', '7.13', '0.0012', '–']
    """
    if amount is None or abs(amount) >= 100 or amount == int(amount):
        return format_integer(amount)
    return f"{amount:.2f}" if abs(amount) >= 0.1 else f"{amount:.2g}"


def format_money(amount: float | None) -> str:
    """Format one payment's amount, with its cents.

    >>> list(map(format_money, [1234.5, 0.0004, None]))
    ['1,234.50', '0.0004', '–']
    """
    if amount is None:
        return MISSING
    return f"{amount:.2g}" if 0 < abs(amount) < 0.01 else f"{amount:,.2f}"


def format_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def format_bound(bound: float | None, unit: str = "mistakes") -> str:
    """A bound on mistakes is rounded down, since they are integers. One on cost is rounded as the cost is."""
    return format_amount(bound if bound is None or unit == "cost" else math.floor(bound))


def format_percent(fraction: float | None) -> str:
    if fraction is None:
        return MISSING
    return f"{fraction:.2%}" if 0.00005 <= fraction < 0.01 else f"{fraction:.1%}"


def format_count(count: float, noun: str) -> str:
    return f"{format_integer(count)} {noun}{'' if count == 1 else 's'}"


def format_loss(unit: str, loss: float) -> str:
    """
    >>> format_loss("mistakes", 1), format_loss("cost", 1200)
    ('1 mistake', 'a cost of 1,200')
    """
    return f"a cost of {format_amount(loss)}" if unit == "cost" else format_count(loss, "mistake")


def format_duration(duration_ms: float) -> str:
    """
    >>> format_duration(90_000), format_duration(2**30)
    ('1.5 min', '12 days')
    """
    for unit, unit_ms in _DURATION_UNITS.items():
        if (amount := duration_ms / unit_ms) >= 1:
            return f"{amount:.1f} {unit}" if amount < 10 else f"{amount:,.0f} {unit}"
    return f"{duration_ms:.0f} ms"


def format_duration_limit(duration_ms: int) -> str:
    """Round `duration_ms` up, to a duration in the syntax of a spec.

    >>> format_duration_limit(2**30), format_duration_limit(2**20), format_duration_limit(1024)
    ('13d', '18m', '1024ms')
    """
    unit = next(
        (unit for unit in ("d", "h", "m", "s") if duration_ms >= 2 * parse_duration_ms(f"1{unit}")), "ms"
    )
    return f"{math.ceil(duration_ms / parse_duration_ms(f'1{unit}'))}{unit}"


def format_timestamp(timestamp_ms: int) -> str:
    """Return the date and time in UTC, with no offset."""
    return (_UNIX_EPOCH + datetime.timedelta(milliseconds=timestamp_ms)).isoformat(" ", "milliseconds")


def format_feature_value(value: object, is_derived: bool = False) -> str:
    """Format a value as it was sent. A float that `is_derived`, as from a profile, is rounded.

    >>> values = -1.3598071336738, 123456.789, 4000123412341234.0, None, True
    >>> list(map(format_feature_value, values))
    ['-1.3598071336738', '123456.789', '4000123412341234', '–', 'true']
    >>> [format_feature_value(value, is_derived=True) for value in values[:3]]
    ['-1.35981', '123456.79', '4000123412341234']
    """
    match value:
        case None:
            return MISSING
        case bool():
            return str(value).lower()
        case float() if value.is_integer() and abs(value) < 1e17:
            return f"{value:.0f}"
        case float() if is_derived:
            return f"{value:.2f}" if 1000 <= abs(value) < 1e17 else f"{value:.6g}"
    return str(value)


def format_mistake_row(mistake: Document, for_spreadsheet: bool = False) -> Document:
    """Convert a mistake log entry to a CSV row. An assumed negative had no label, so no `labelled_at`."""
    return mistake | {
        "id": force_text(mistake["id"]) if for_spreadsheet else mistake["id"],
        "predicted_at": format_timestamp(mistake["predicted_at"]),
        "labelled_at": None if mistake["assumed"] else format_timestamp(mistake["labelled_at"]),
    }
