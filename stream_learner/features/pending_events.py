"""The events that `Profiles` has transformed, and whose labels have not arrived."""

from collections import OrderedDict
from typing import Any

import msgspec

READS_PER_EVENT = 2  # a pipeline transforms an event once to predict it, and once to learn it


class PendingEvent(msgspec.Struct, gc=False):
    """Saved as a tuple, so the order of the fields must not change."""

    time_ms: int
    features: bytes  # float64, for all profiles
    sequence_number: int | None  # None if the profiles have not counted the event
    read_count: int = 0
    is_delayed: bool = False  # whether another event was transformed after this one

    @property
    def has_duplicates(self) -> bool:
        """Whether the reads suggest several events with this id, each of which will get a label."""
        return self.is_delayed and self.read_count > READS_PER_EVENT


class PendingEvents:
    """A bounded map from event id to pending event, which evicts in insertion order."""

    def __init__(self, max_count: int) -> None:
        self._max_count = max_count
        self._events = OrderedDict[int, PendingEvent]()
        # Of the counted events that were evicted: the minimum and maximum time, and the last sequence number.
        self._evicted: tuple[int, int, int] | None = None

    def get_event(self, event_id: int) -> PendingEvent | None:
        return self._events.get(event_id)

    def add_event(self, event_id: int, event: PendingEvent) -> None:
        if self._events:
            next(reversed(self._events.values())).is_delayed = True
        self._events[event_id] = event
        while len(self._events) > self._max_count:
            _, oldest = self._events.popitem(last=False)
            if oldest.sequence_number is not None:
                times_ms = oldest.time_ms, *(self._evicted or ())[:2]
                self._evicted = min(times_ms), max(times_ms), oldest.sequence_number

    def resolve_event(self, event_id: int) -> int | None:
        """Record that the event was learnt. Return its sequence number, or None if it was not counted."""
        if (event := self._events.get(event_id)) is None:
            return None
        sequence_number = event.sequence_number
        if event.has_duplicates:
            event.sequence_number, event.read_count = None, event.read_count - READS_PER_EVENT
        else:
            del self._events[event_id]
        return sequence_number

    def find_evicted_sequence_number(self, time_ms: int) -> int | None:
        """Return an estimate if an event at `time_ms` may have been counted and evicted, or else None."""
        if self._evicted is None:
            return None
        min_time_ms, max_time_ms, sequence_number = self._evicted
        return sequence_number if min_time_ms <= time_ms <= max_time_ms else None

    def dump_state(self) -> dict[str, Any]:
        events = {event_id: msgspec.structs.astuple(event) for event_id, event in self._events.items()}
        return {"events": events, "evicted": self._evicted}

    def load_state(self, state: dict[str, Any]) -> None:
        self._events = OrderedDict((key, PendingEvent(*fields)) for key, fields in state["events"].items())
        self._evicted = state["evicted"]
