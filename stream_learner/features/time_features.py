"""The features derived from an event's time."""

import numpy as np

TIME_FEATURES = ("time.hour", "time.weekday")
_HOUR_MS, _DAY_MS = 3_600_000, 86_400_000
_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday


def compute_time_features(times_ms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the hour and the weekday (Monday is 0) in UTC."""
    return times_ms // _HOUR_MS % 24, (times_ms // _DAY_MS + _EPOCH_WEEKDAY) % 7
