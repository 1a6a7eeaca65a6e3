"""The decayed counts, means and label sums that every profile has.

A key's sums are decayed to its latest event, so they do not depend on the order in which events arrive. An
older event reads them decayed by the distance between the two times.
"""

import numpy as np

from stream_learner.features.aggregates import streaks
from stream_learner.features.aggregates.blocks import compute_decay
from stream_learner.features.aggregates.state import StateColumns
from stream_learner.features.values import MAX_MAGNITUDE
from stream_learner.jit import inline_function

NEGATIVE, POSITIVE, NO_LABEL = range(3)
_ROUNDING_TOLERANCE = 1e-9  # the fraction of a weight that may remain in a sum after subtracting it


def list_feature_names(numbers: list[str], half_lives: list[str]) -> list[str]:
    """Return the feature names in the order in which `write_features` writes the values."""
    number_features = [f"{number}_{statistic}" for number in numbers for statistic in ("mean", "ratio")]
    decayed_features = ["count", *number_features, "positives", "positive_rate"]
    names = [f"{name}_{half_life}" for half_life in half_lives for name in decayed_features]
    return [*names, "since_last", "since_positive", "streak", "streak_age"]


@inline_function
def write_features(
    state: StateColumns, key: int, time: float, values: np.ndarray, half_lives: np.ndarray, output: np.ndarray
) -> None:
    idle_time, offset = abs(time - state.last_event_time[key]), 0
    label_age = idle_time + state.last_event_time[key] - state.last_labelled_time[key]
    for period in range(len(half_lives)):
        output[offset] = state.counts[key, period] * compute_decay(idle_time, half_lives[period])
        for number in range(len(values)):
            column = number * len(half_lives) + period
            mean = state.means[key, column] if state.weights[key, column] else np.nan
            output[offset + 1], output[offset + 2] = mean, values[number] / mean if mean else np.nan
            offset += 2
        positives, negatives = state.positives[key, period], state.negatives[key, period]
        output[offset + 1] = positives * compute_decay(label_age, half_lives[period]) if positives else 0.0
        output[offset + 2] = positives / (positives + negatives)
        offset += 3
    streak_length, streak_start_time = streaks.get_streak(state, key)
    output[offset] = idle_time / 1000 if state.first_rank[key] else np.nan
    output[offset + 1] = abs(time - streaks.get_last_positive_time(state, key)) / 1000
    output[offset + 2], output[offset + 3] = streak_length, abs(time - streak_start_time) / 1000


@inline_function
def add_event(state: StateColumns, key: int, time: float, values: np.ndarray, half_lives: np.ndarray) -> None:
    elapsed = time - state.last_event_time[key]
    for period in range(len(half_lives)):
        factor = compute_decay(abs(elapsed), half_lives[period])
        decay, event_weight = (factor, 1.0) if elapsed >= 0 else (1.0, factor)
        state.counts[key, period] = state.counts[key, period] * decay + event_weight
        for number in range(len(values)):
            column = number * len(half_lives) + period
            weight = state.weights[key, column] * decay
            value, mean = values[number], state.means[key, column]
            # Negative values are averaged only while there is no other, so that refunds do not cancel a mean.
            if abs(value) < MAX_MAGNITUDE and event_weight and (value >= 0 or mean < 0 or not weight):
                weight = 0.0 if mean < 0 <= value else weight
                state.means[key, column] = (mean * weight + value * event_weight) / (weight + event_weight)
                weight += event_weight
            state.weights[key, column] = weight
    state.last_event_time[key] = max(time, state.last_event_time[key])


@inline_function
def change_label(
    state: StateColumns,
    key: int,
    time: float,
    rank: float,
    old_label: int,
    new_label: int,
    half_lives: np.ndarray,
) -> None:
    has_labels = state.positive_ranks[key, 0] or state.negative_ranks[key, 0]
    latest_time = max(time, state.last_labelled_time[key]) if has_labels else time
    for period in range(len(half_lives)):
        decay = compute_decay(latest_time - state.last_labelled_time[key], half_lives[period])
        weight = compute_decay(latest_time - time, half_lives[period])
        for label, sums in ((NEGATIVE, state.negatives), (POSITIVE, state.positives)):
            total = sums[key, period] * decay + weight * (int(new_label == label) - int(old_label == label))
            sums[key, period] = 0.0 if old_label == label and total <= _ROUNDING_TOLERANCE * weight else total
    state.last_labelled_time[key] = latest_time
    if old_label == NEGATIVE:
        streaks.remove_negative(state, key, rank)
    elif old_label == POSITIVE:
        streaks.remove_positive(state, key, rank)
    if new_label == NEGATIVE:
        streaks.add_negative(state, key, rank)
    elif new_label == POSITIVE:
        streaks.add_positive(state, key, rank, time)
