"""Profiles as a River transformer."""

import copy
import datetime
import math
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import xxhash
from river import base

from stream_learner.errors import FeatureError, InvalidInput
from stream_learner.features.aggregates.sums import NO_LABEL
from stream_learner.features.pending_events import PendingEvent, PendingEvents
from stream_learner.features.profile_store import ProfileStore
from stream_learner.features.profiles import Profile
from stream_learner.features.rows import FeatureRows, NonNumericFeatures
from stream_learner.features.time_features import TIME_FEATURES, compute_time_features
from stream_learner.features.tracked_features import TrackedFeatures
from stream_learner.features.values import Features, convert_to_category, convert_to_number
from stream_learner.migrations.profiles import upgrade_transformer_state
from stream_learner.migrations.versions import FORMAT_VERSION


class _Event(NamedTuple):
    id: int
    time_ms: int
    row: FeatureRows


class Profiles(base.Transformer):
    """Replaces an event's keys and time with features computed from the earlier events of those keys.

    As in a stream, an event is counted when it is first transformed, and `learn_one` adds its label. Until
    then, transforming it again returns the same features, so a model learns from the features that it
    predicted with, however late the label is. `preview_one` changes no state. Missing features are omitted.

    Parameters
    ----------
    profiles
        Each as in a spec: `name`, `by`, and optionally its other keys, such as `numbers` and `half_lives`.
    time
        The feature that holds the event time: a datetime, or seconds since 1970.
    id
        The feature that holds the event id, which is removed like the keys. Without it, an event is
        identified by its time and the values that the profiles read.
    max_pending
        The most events whose features are retained until their labels arrive.

    Examples
    --------
    >>> card = {"name": "card", "by": ["card_id"], "numbers": ["amount"], "half_lives": ["1h"]}
    >>> profiles = Profiles([card], time="t")
    >>> profiles.learn_one({"t": 0, "card_id": "c1", "amount": 20}, False)
    >>> x = profiles.transform_one({"t": 3600, "card_id": "c1", "amount": 90})
    >>> x["card.count_1h"], x["card.amount_ratio_1h"], x["card.since_last"], x["time.hour"]
    (0.5, 4.5, 3600.0, 1)
    """

    def __init__(
        self,
        profiles: Sequence[Mapping[str, Any]],
        time: str,
        id: str | None = None,
        max_pending: int = 100_000,
    ) -> None:
        if not (isinstance(max_pending, int) and max_pending > 0):
            raise InvalidInput(f"`max_pending` must be an integer above 0, got {max_pending!r}")
        self.profiles, self.time, self.id, self.max_pending = list(profiles), time, id, max_pending
        try:
            definitions = [Profile(**profile) for profile in self.profiles]
        except TypeError as error:
            raise InvalidInput(f"a profile takes the keys of a spec's [[profiles]] table: {error}") from None
        names = [profile.name for profile in definitions]
        if len(set(names)) < len(names):
            raise InvalidInput(f"two profiles have the same name, {max(names, key=names.count)!r}")
        self._set_definitions(definitions)

    def _set_definitions(self, definitions: list[Profile]) -> None:
        """Reset all state."""
        self._definitions = definitions
        self._feature_names = [name for profile in definitions for name in profile.feature_names]
        self._categories = list(
            dict.fromkeys(name for profile in definitions for name in profile.category_inputs)
        )
        self._numbers = list(
            dict.fromkeys(name for profile in definitions for name in profile.numeric_inputs)
        )
        self._removed_names = {self.time, self.id, *(name for profile in definitions for name in profile.by)}
        self._store, self._pending = ProfileStore(definitions, self._numbers), PendingEvents(self.max_pending)
        self._last_learnt: tuple[int, int] | None = None  # the event's id and time
        self._lock = threading.Lock()

    @property
    def _supervised(self) -> bool:
        return True

    def transform_one(self, x: Features) -> dict[Any, Any]:
        event = self._convert_event(x)
        with self._lock:
            pending = self._pending.get_event(event.id) or self._add_pending_event(event)
            pending.read_count += 1
            features = TrackedFeatures(self._build_features(x, event, pending.features))
            features.event_id, features.max_pending = event.id, self.max_pending
            features.has_duplicates = pending.has_duplicates
        return features

    def preview_one(self, x: Features) -> dict[Any, Any]:
        """Return the features that `x` would have as a new event, and change no state."""
        event = self._convert_event(x)
        with self._lock:
            return self._build_features(x, event, self._store.compute_features(event.row, event.time_ms))

    def learn_one(self, x: Features, y: Any = None, **params: Any) -> None:
        """Add the label of `x`, if `y` is not None. Count `x` too, unless `transform_one` has done so."""
        if y is not None and y not in (False, True):
            raise InvalidInput(f"a label must be true or false (or 1 or 0), got {y!r}")
        event, label = self._convert_event(x), NO_LABEL if y is None else int(y)
        with self._lock:
            evicted_number = self._pending.find_evicted_sequence_number(event.time_ms)
            if (sequence_number := self._pending.resolve_event(event.id)) is not None:
                self._store.add_label(event.row, event.time_ms, sequence_number, label)
            elif evicted_number is not None:
                message = (
                    f"a label arrived after more than max_pending={self.max_pending} other events, so its "
                    "event's features were recomputed and include later events: increase `max_pending`"
                )
                warnings.warn(message, RuntimeWarning, stacklevel=2)
                self._store.add_label(event.row, event.time_ms, evicted_number, label)
            else:
                self._store.add_event(event.row, event.time_ms, label)
            self._last_learnt = event.id, event.time_ms

    def _add_pending_event(self, event: _Event) -> PendingEvent:
        if self._may_be_counted(event):
            pending = PendingEvent(
                event.time_ms, self._store.compute_features(event.row, event.time_ms), None
            )
        else:
            pending = PendingEvent(event.time_ms, *self._store.add_event(event.row, event.time_ms))
        self._pending.add_event(event.id, pending)
        return pending

    def _may_be_counted(self, event: _Event) -> bool:
        """Whether `event` may repeat one that is no longer pending, as when training data is scored."""
        if self._last_learnt is not None:
            last_id, last_time_ms = self._last_learnt
            if event.id == last_id or event.time_ms < last_time_ms:
                return True
        return self._pending.find_evicted_sequence_number(event.time_ms) is not None

    def _build_features(self, x: Features, event: _Event, profile_features: bytes) -> dict[Any, Any]:
        features = {name: value for name, value in x.items() if name not in self._removed_names}
        pairs = zip(self._feature_names, np.frombuffer(profile_features).tolist(), strict=True)
        features |= {name: value for name, value in pairs if not math.isnan(value)}
        time_columns = zip(TIME_FEATURES, compute_time_features(np.array([event.time_ms])), strict=True)
        return features | {name: int(column[0]) for name, column in time_columns}

    def _convert_event(self, x: Features) -> _Event:
        time_ms = self._convert_time_ms(x.get(self.time))
        numbers = [convert_to_number(name, x.get(name)) for name in self._numbers]
        categories: NonNumericFeatures = {
            name: convert_to_category(name, x.get(name)) for name in self._categories
        }
        given_id = None if self.id is None else convert_to_category(self.id, x.get(self.id))
        if self.id is not None and given_id is None:
            raise FeatureError(f"{self.id!r} must hold the event id, got {x.get(self.id)!r}")
        event_id = xxhash.xxh3_64_intdigest(repr(given_id or (time_ms, numbers, categories)).encode())
        return _Event(event_id, time_ms, FeatureRows(self._numbers, np.array([numbers]), [categories]))

    def _convert_time_ms(self, time: Any) -> int:
        if isinstance(time, datetime.datetime) and time == time:  # pandas' NaT is a datetime too
            time = time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()
        seconds = convert_to_number(self.time, time)
        if not abs(seconds) < 1e11:
            raise FeatureError(f"{self.time!r} must be a datetime or seconds since 1970, got {time!r}")
        return round(seconds * 1000)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {
                "format": FORMAT_VERSION,
                "profiles": self.profiles,
                "time": self.time,
                "id": self.id,
                "max_pending": self.max_pending,
                "definitions": self._definitions,
                "pending": self._pending.dump_state(),
                "last_learnt": self._last_learnt,
            } | self._store.dump_state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_transformer_state(state)
        self.profiles, self.time = list(state["profiles"]), state["time"]
        self.id, self.max_pending = state["id"], state["max_pending"]
        self._set_definitions(state["definitions"])
        self._store.load_state(state)
        self._pending.load_state(state["pending"])
        self._last_learnt = state["last_learnt"]

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """Return a copy, which has counted no events unless `include_attributes` is set."""
        clone = super().clone(new_params)
        if include_attributes:
            if (clone.profiles, clone.time, clone.id) != (self.profiles, self.time, self.id):
                raise InvalidInput(
                    f"with include_attributes, new_params can change only `max_pending`, got {new_params!r}"
                )
            clone.__setstate__(copy.deepcopy(self.__getstate__()) | {"max_pending": clone.max_pending})
        return clone

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"profiles": [{"name": "poll", "by": ["gallup"], "numbers": ["ipsos"]}], "time": "ordinal_date"}

    def _unit_test_skips(self) -> set[str]:
        return {
            # These remove or omit the event time, which is required.
            "check_disappearing_features",
            "check_emerging_features",
            "check_learn_one_constant",
            "check_radically_disappearing_features",
            # These train a transformer on a regression target, and a profile's labels are binary.
            "check_bounded_memory_growth",
            "check_clone_is_independent",
            "check_learn_one",
            "check_no_state_aliasing_with_input",
            "check_pickling",
            "check_predict_one_pure",
            "check_shuffle_features_no_impact",
            "check_transform_one",
        }
