"""A profile's state for one key: a row of floats, which is all zeros for a new key.

Times are in milliseconds. A *rank* is an event's sequence number plus one, so that 0 can mean no event.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_learner.jit import inline_function

RECENT_LABEL_COUNT = 8  # a key stores this many of its latest positives, and of its latest negatives
EXPIRY_COLUMN, LAYOUT_TAG_COLUMN = 0, 1  # the same in every layout


class StateColumns(NamedTuple):
    """Views of a state matrix. Rarely used columns come last, because trailing zeros are not stored."""

    expiry_time: np.ndarray
    layout_tag: np.ndarray
    first_rank: np.ndarray  # labels of earlier events are ignored
    last_event_time: np.ndarray
    counts: np.ndarray  # for each half-life, decayed to `last_event_time`
    weights: np.ndarray  # like `counts`, for each number and half-life, of the events that had the number
    means: np.ndarray
    last_labelled_time: np.ndarray  # the time of the latest event that has had a label
    negatives: np.ndarray  # for each half-life, decayed to `last_labelled_time`
    negative_ranks: np.ndarray  # in descending order
    positives: np.ndarray
    positive_ranks: np.ndarray
    positive_times: np.ndarray
    evicted_count: np.ndarray  # the positives of the current streak that are no longer in `positive_ranks`
    evicted_rank: np.ndarray  # of the earliest evicted positive
    evicted_time: np.ndarray


@inline_function
def get_state_width(half_life_count: int, number_count: int) -> int:
    """Return the number of columns in StateColumns. A profile's optional blocks follow them."""
    return 8 + (3 + 2 * number_count) * half_life_count + 3 * RECENT_LABEL_COUNT


@inline_function
def split_columns(states: np.ndarray, half_life_count: int, number_count: int) -> StateColumns:
    weights_start = 4 + half_life_count
    means_start = weights_start + number_count * half_life_count
    labels_start = means_start + number_count * half_life_count
    negative_ranks_start = labels_start + 1 + half_life_count
    positives_start = negative_ranks_start + RECENT_LABEL_COUNT
    positive_ranks_start = positives_start + half_life_count
    evicted_start = positive_ranks_start + 2 * RECENT_LABEL_COUNT
    return StateColumns(
        expiry_time=states[:, EXPIRY_COLUMN],
        layout_tag=states[:, LAYOUT_TAG_COLUMN],
        first_rank=states[:, 2],
        last_event_time=states[:, 3],
        counts=states[:, 4:weights_start],
        weights=states[:, weights_start:means_start],
        means=states[:, means_start:labels_start],
        last_labelled_time=states[:, labels_start],
        negatives=states[:, labels_start + 1 : negative_ranks_start],
        negative_ranks=states[:, negative_ranks_start:positives_start],
        positives=states[:, positives_start:positive_ranks_start],
        positive_ranks=states[:, positive_ranks_start:evicted_start:2],
        positive_times=states[:, positive_ranks_start + 1 : evicted_start : 2],
        evicted_count=states[:, evicted_start],
        evicted_rank=states[:, evicted_start + 1],
        evicted_time=states[:, evicted_start + 2],
    )


def decode_states(stored_states: Sequence[bytes | None], width: int) -> np.ndarray:
    """Return a row for each state, padded with zeros or truncated to `width` columns."""
    padded = np.array([state or b"" for state in stored_states], _get_row_type(width))
    return np.ndarray((len(padded), width), np.float64, padded)


def encode_states(states: np.ndarray) -> list[bytes]:
    """Return the bytes of each row. NumPy's string type strips the trailing zeros."""
    encoded: list[bytes] = np.frombuffer(states, _get_row_type(states.shape[1])).tolist()
    return encoded


def get_expiry_times(stored_states: Sequence[bytes | None]) -> np.ndarray:
    """Return the time after which each state is discarded. The states may belong to different profiles."""
    return decode_states(stored_states, EXPIRY_COLUMN + 1)[:, EXPIRY_COLUMN]


@functools.cache
def _get_row_type(width: int) -> np.dtype[np.bytes_]:
    return np.dtype(f"S{8 * width}")
