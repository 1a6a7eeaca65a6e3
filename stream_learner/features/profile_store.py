"""The key states of several profiles, in memory, updated one event at a time."""

import itertools
from typing import Any

import numpy as np

from stream_learner.features.aggregates.kernel import EVENT_UPDATE
from stream_learner.features.aggregates.state import get_expiry_times
from stream_learner.features.aggregates.sums import NO_LABEL
from stream_learner.features.profile_updater import ProfileUpdater
from stream_learner.features.profiles import Profile
from stream_learner.features.rows import FeatureRows

MIN_CLEANUP_INTERVAL = 1000  # events between scans for expired keys
_NO_TIME = -(2**62)


class ProfileStore:
    """Each method takes one event, as a single row and its time. Features are returned as float64 bytes."""

    def __init__(self, profiles: list[Profile], input_names: list[str]) -> None:
        output_names = [name for profile in profiles for name in profile.feature_names]
        layouts = {profile.tag: profile.layout for profile in profiles}
        self._updater = ProfileUpdater(profiles, input_names, output_names, layouts.__getitem__)
        self._feature_count = len(output_names)
        self._states: dict[str, bytes] = {}
        self._watermark_ms = self._last_time_ms = _NO_TIME
        self._event_count = self._next_cleanup = 0

    def compute_features(self, row: FeatureRows, time_ms: int) -> bytes:
        """Return the event's features, and change no state."""
        return self._apply_update(row, time_ms, None, NO_LABEL)[0]

    def add_event(self, row: FeatureRows, time_ms: int, label: int = NO_LABEL) -> tuple[bytes, int]:
        """Count the event. Return its features and its sequence number."""
        # The watermark follows the earlier of the last two times, so that one outlier expires no keys.
        self._watermark_ms = max(self._watermark_ms, min(time_ms, self._last_time_ms))
        self._last_time_ms = time_ms
        features, states = self._apply_update(row, time_ms, None, label)
        self._states |= states
        self._event_count += 1
        if self._event_count >= self._next_cleanup:
            is_active = get_expiry_times(list(self._states.values())) >= self._watermark_ms
            self._states = dict(itertools.compress(self._states.items(), is_active))
            self._next_cleanup = self._event_count + max(MIN_CLEANUP_INTERVAL, len(self._states))
        return features, self._event_count - 1

    def add_label(self, row: FeatureRows, time_ms: int, sequence_number: int, label: int) -> None:
        """Add the label of an event that `add_event` has counted."""
        self._states |= self._apply_update(row, time_ms, sequence_number, label)[1]

    def _apply_update(
        self, row: FeatureRows, time_ms: int, sequence_number: int | None, label: int
    ) -> tuple[bytes, dict[str, bytes]]:
        """Return the features and the changed states. `sequence_number` is None for a new event."""
        watermark_ms = time_ms if self._watermark_ms == _NO_TIME else self._watermark_ms
        is_new, output = sequence_number is None, np.empty((1, self._feature_count))
        number = self._event_count if is_new else sequence_number
        updates = np.array(
            [(0, time_ms, number, is_new, NO_LABEL, label, watermark_ms, watermark_ms)], EVENT_UPDATE
        )
        changes = self._updater.update_profiles(row, updates, output, self._get_states)
        return output.tobytes(), changes.states

    def _get_states(self, keys: list[str]) -> list[bytes | None]:
        return list(map(self._states.get, keys))

    def dump_state(self) -> dict[str, Any]:
        return {
            "states": dict(self._states),
            "watermark_ms": self._watermark_ms,
            "last_time_ms": self._last_time_ms,
            "event_count": self._event_count,
            "next_cleanup": self._next_cleanup,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self._states = state["states"]
        self._watermark_ms, self._last_time_ms = state["watermark_ms"], state["last_time_ms"]
        self._event_count, self._next_cleanup = state["event_count"], state["next_cleanup"]
