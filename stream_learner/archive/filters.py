"""The conditions that select archived events. This module does not import SQLAlchemy."""

import contextlib
import dataclasses
import reprlib
from typing import get_args

from stream_learner.errors import InvalidInput, MessageError
from stream_learner.messages.message import LABEL_CODES, NEGATIVE, NO_LABEL, POSITIVE, parse_time_ms
from stream_learner.messages.outputs import Action
from stream_learner.rules.parser import parse_rule

_LABEL_FILTERS = {value: code for value, code in LABEL_CODES.items() if code in (NEGATIVE, POSITIVE)}
_LABEL_FILTERS["none"] = NO_LABEL


@dataclasses.dataclass(frozen=True)
class EventFilter:
    """Selects the events that meet every condition that is set. Construction raises InvalidInput.

    `where` is a rule. `label` is true, false or "none". `since` (inclusive) and `until` (exclusive) limit
    the event time, in the format of a message's `t`.
    """

    where: str | None = None
    decision: str | None = None
    label: bool | str | None = None
    since: str | float | None = None
    until: str | float | None = None

    def __post_init__(self) -> None:
        if self.where:
            parse_rule(self.where)
        if self.decision:
            validate_action("decision", self.decision)
        if self.label not in (None, "") and self.label not in _LABEL_FILTERS:
            raise InvalidInput(f"`label` must be true, false or none, got {reprlib.repr(self.label)}")
        start_ms, end_ms = self.get_time_range()
        if start_ms > end_ms:
            raise InvalidInput(f"`since` must not be after `until`, got {self.since!r} and {self.until!r}")

    def get_label_code(self) -> int | None:
        return _LABEL_FILTERS.get(self.label)

    def get_time_range(self) -> tuple[int, int]:
        """Return `since` and `until` in milliseconds since 1970."""
        return _parse_bound("since", self.since, -(2**62)), _parse_bound("until", self.until, 2**62)


def validate_action(parameter: str, action: str) -> None:
    if action not in get_args(Action):
        raise InvalidInput(f"`{parameter}` must be allow, review or block, got {reprlib.repr(action)}")


def _parse_bound(parameter: str, value: str | float | None, default_ms: int) -> int:
    if value is None or value == "":
        return default_ms
    with contextlib.suppress(MessageError):
        return parse_time_ms(value)
    try:
        return parse_time_ms(float(value))  # a query string gives seconds as text
    except ValueError:
        expected = "ISO 8601 text or seconds since 1970"
        raise InvalidInput(f"`{parameter}` must be {expected}, got {reprlib.repr(value)}") from None


ALL_EVENTS = EventFilter()
