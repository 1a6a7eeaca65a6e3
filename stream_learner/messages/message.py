"""One input message: an event, a label or both."""

import contextlib
import datetime
import reprlib
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from stream_learner.errors import MessageError
from stream_learner.features.conversion import convert_to_json

MAX_MESSAGE_BYTES = 1_000_000
MAX_FEATURES = 10_000
MAX_ID_LENGTH = 256
MAX_NOTE_LENGTH = 10_000
MAX_FUTURE_MS = 300_000  # how far a message's time may be ahead of the Redis server's time
MIN_TIME_MS = -62_135_596_800_000  # the year 1
NO_TIME = -(2**63)  # the message has no `t`, so its arrival time applies

NEGATIVE, POSITIVE, NO_LABEL, NULL_LABEL = range(4)  # a null label closes an event without training on it
LABEL_VALUES: dict[int, Any] = {NEGATIVE: False, POSITIVE: True, NO_LABEL: UNSET, NULL_LABEL: None}
LABEL_CODES: dict[Any, int] = {
    **{value: code for code, value in LABEL_VALUES.items()},
    **dict.fromkeys(["1", "true", "True", "TRUE"], POSITIVE),
    **dict.fromkeys(["0", "false", "False", "FALSE"], NEGATIVE),
}
# The bits of a message's flags. HISTORICAL marks an event from a file: no caller acted on its decision.
VERDICT, BLOCKED, ALLOWED, HISTORICAL = 1, 2, 4, 8
ANNOTATED = 128  # the message has a source, a reviewer or a note
ACTION_FLAGS = {None: 0, "blocked": BLOCKED, "allowed": ALLOWED}
ACTION_NAMES: dict[int, Any] = {flag: action for action, flag in ACTION_FLAGS.items()}
VERDICT_SOURCE = "review"
EMPTY_MESSAGE_REASON = "a message needs `x` (an event), `y` (a label) or `action`"

TextId = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]


class Message(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """An event (`x`), a label (`y`), or both. A null label closes an event whose outcome cannot be known.

    `t` is the time: ISO 8601 text, or seconds since 1970. A label replaces one of a lower `revision`.
    A label whose `source` is "review" is an analyst's verdict. `action` is what the caller really did.
    """

    id: TextId | int | None = None
    x: Annotated[dict[str, Any], Meta(max_length=MAX_FEATURES)] | None = None
    y: bool | int | float | str | UnsetType | None = UNSET
    t: int | float | str | None = None
    revision: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    source: TextId | None = None
    reviewer: TextId | None = None
    note: Annotated[str, Meta(max_length=MAX_NOTE_LENGTH)] | None = None
    action: Literal["blocked", "allowed"] | None = None


class InvalidMessage(Message):
    """A placeholder for input that could not be parsed as a message."""

    text: str = ""
    reason: str = ""

    @classmethod
    def from_bytes(cls, data: bytes, reason: str) -> Self:
        return cls(text=data[:MAX_MESSAGE_BYTES].decode(errors="backslashreplace"), reason=reason)


class _MessageId(Struct):
    id: TextId | int


decode_message = msgspec.json.Decoder(Message).decode


def find_message_id(message: Message) -> str | None:
    """An invalid message can still have an id in its text, by which a user can look it up."""
    if isinstance(message, InvalidMessage) and message.id is None:
        with contextlib.suppress(ValueError, RecursionError):
            return str(msgspec.json.decode(message.text, type=_MessageId).id)
    return None if message.id is None else str(message.id)


def remove_values_from_reason(reason: str) -> str:
    """
    >>> remove_values_from_reason("feature 'amount' must be a number, got 'abc'")
    "feature 'amount' must be a number"
    """
    return reason.partition(", got ")[0]


def convert_message(fields: Any) -> Message:
    """Convert a dict of Python or NumPy values to a message, or raise MessageError."""
    try:
        return decode_message(convert_to_json(fields))
    except (ValueError, TypeError) as error:
        raise MessageError(str(error)) from None


def validate_message(message: Message) -> None:
    """Raise MessageError if the fields of a well-typed message are inconsistent."""
    if isinstance(message, InvalidMessage):
        raise MessageError(message.reason)
    if message.y is UNSET:
        if message.x is None and message.action is None:
            raise MessageError(EMPTY_MESSAGE_REASON)
        if message.revision:
            raise MessageError("`revision` requires `y`: an event's features cannot be revised")
        if message.source is not None:
            raise MessageError("`source` requires `y`: it says where a label came from")
    elif message.y not in LABEL_CODES:
        raise MessageError(f"`y` must be true, false, 1, 0 or null, got {reprlib.repr(message.y)}")
    if message.id is None:
        raise MessageError("`id` is required: it joins a label to its event, and makes a retry safe")
    if type(message.id) is int and len(str(message.id)) > MAX_ID_LENGTH:
        raise MessageError(f"`id` is longer than {MAX_ID_LENGTH} characters")


def parse_time_ms(t: float | str | None) -> int:
    """Convert a message's `t` to milliseconds since 1970. Text with no offset is in UTC.

    >>> parse_time_ms("1970-01-01T01:00:02+01:00"), parse_time_ms(2.5)
    (2000, 2500)
    """
    if t is None:
        return NO_TIME
    try:
        if isinstance(t, str):
            parsed = datetime.datetime.fromisoformat(t)
            t = parsed.replace(tzinfo=parsed.tzinfo or datetime.UTC).timestamp()
        return min(max(round(t * 1000), MIN_TIME_MS - 1), 2**62)  # fits int64, and stays out of range
    except ValueError, OverflowError:
        raise MessageError(
            f"`t` must be ISO 8601 text or seconds since 1970, got {reprlib.repr(t)}"
        ) from None
