"""Commands: input entries that change a stream in order with its messages. Their names are stored."""

import itertools
import reprlib
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from stream_learner.durations import parse_duration_ms
from stream_learner.errors import FeatureError, InvalidInput, LimitExceeded, MessageError
from stream_learner.features.values import MAX_EXACT_INTEGER, convert_to_category, normalize_category
from stream_learner.spec.model import MAX_AUTHOR_LENGTH, validate_author, validate_name

MAX_LIST_SIZE = 1_000_000
MAX_COMMAND_VALUES = 5000  # a larger change is split, so that the events between its parts do not wait long
MAX_ERASED_EVENTS = 100_000  # that the sender of an erasure lists
MAX_VALUE_LENGTH = 320  # characters, as of an email address

type _Name = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}\Z")]
type _Values = Annotated[
    list[Annotated[str, Meta(min_length=1, max_length=MAX_VALUE_LENGTH)]], Meta(max_length=MAX_COMMAND_VALUES)
]


class ListChange(Struct, tag="list_change", omit_defaults=True):
    """Creates the list if necessary, removes `remove`, and adds `add`. Values are in canonical form."""

    list_name: _Name = msgspec.field(name="list")
    add: _Values = []
    remove: _Values = []
    ttl_ms: Annotated[int, Meta(ge=1, le=10**17)] | None = None
    author: Annotated[str, Meta(max_length=MAX_AUTHOR_LENGTH)] | None = None


class ListDeletion(Struct, tag="list_deletion"):
    """Removes a bounded number of a list's values, and the list itself once it is empty."""

    list_name: _Name = msgspec.field(name="list")


class RejectedEvent(Struct, tag="rejected_event"):
    """Stands in for an invalid request for a prediction, so that it is counted and logged with no values."""

    id: str
    reason: str


class Erasure(Struct, tag="erasure", omit_defaults=True):
    """One step of an erasure. Each step's commit appends the next to the input: see engine/erasure."""

    token: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    feature: str
    value: str  # canonical text, with any card number masked
    # The id and sequence number of each event to erase. The sender can list those that it knows of.
    events: list[tuple[str, int]] = []
    phase: Annotated[int, Meta(ge=0)] = 0
    cursor: list[Annotated[int, Meta(ge=0)]] = []  # within the phase
    event_count: int = 0  # of the stream, at the first step. Later events are kept.
    erased_count: int = 0  # in earlier passes
    is_truncated: bool = False  # `events` is full, so another pass follows

    @property
    def is_first_step(self) -> bool:
        return not self.phase


Command = ListChange | ListDeletion | RejectedEvent | Erasure
encode_command = msgspec.msgpack.Encoder().encode
_decoder = msgspec.msgpack.Decoder(Command)


def decode_command(data: bytes) -> Command:
    try:
        command: Command = _decoder.decode(data)
    except (ValueError, RecursionError) as error:
        raise MessageError(f"invalid command: {error}") from None
    return command


def convert_to_list_value(value: Any) -> str | None:
    """Return the canonical text of `value` in a list, or None if it is missing.

    >>> [convert_to_list_value(value) for value in (4111, 4111.0, " 4111 ", "4111.0", "007", "")]
    ['4111', '4111', '4111', '4111', '007', None]
    """
    return (text := convert_to_category("", value)) and normalize_category(text)


def build_list_changes(
    list_name: str, add: Iterable[Any], remove: Iterable[Any], ttl: str | None, author: str | None
) -> list[ListChange]:
    """Validate a change, and split it into at least one command. The removals come first."""
    validate_name(list_name, "list")
    added, removed = _convert_values("add", add), _convert_values("remove", remove)
    if common_values := added.keys() & removed.keys():
        raise InvalidInput(f"`add` and `remove` both contain {min(common_values)!r}")
    ttl_ms, author = None if ttl is None else _parse_ttl_ms(ttl), validate_author(author)
    items = [*((value, False) for value in removed), *((value, True) for value in added)]
    return [
        ListChange(
            list_name,
            [value for value, is_added in part if is_added],
            [value for value, is_added in part if not is_added],
            ttl_ms,
            author,
        )
        for part in list(itertools.batched(items, MAX_COMMAND_VALUES, strict=False)) or [()]
    ]


def _parse_ttl_ms(ttl: str) -> int:
    try:
        if (ttl_ms := parse_duration_ms(str(ttl))) < 1:
            raise InvalidInput(f"expected at least 1ms, got {ttl!r}")
    except InvalidInput as error:
        raise InvalidInput(f"ttl: {error}") from None
    return ttl_ms


def _convert_values(parameter: str, values: Iterable[Any]) -> dict[str, None]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidInput(f"`{parameter}` must be a list of values, got {reprlib.repr(values)}")
    if len(values := list(itertools.islice(values, MAX_LIST_SIZE + 1))) > MAX_LIST_SIZE:
        raise LimitExceeded(f"`{parameter}` must have at most {MAX_LIST_SIZE:,} values")
    texts: dict[str, None] = {}
    for index, value in enumerate(values):
        try:
            texts[_convert_value(value)] = None
        except InvalidInput as error:
            raise type(error)(f"{parameter}[{index}]: {error}, got {reprlib.repr(value)}") from None
    return texts


def _convert_value(value: Any) -> str:
    if isinstance(value, float) and abs(value) > MAX_EXACT_INTEGER:
        raise InvalidInput("a float of this size has lost digits: expected a string or an integer")
    try:
        text = convert_to_list_value(value)
        (text or "").encode()
    except FeatureError, UnicodeEncodeError:
        raise InvalidInput("expected a valid string, a number or a boolean") from None
    if text is None:
        raise InvalidInput("a missing value never matches: expected a string or a number")
    if len(text) > MAX_VALUE_LENGTH:
        raise LimitExceeded(f"expected at most {MAX_VALUE_LENGTH} characters")
    return text
