"""Applies events and labels to their keys' states, and computes each event's profile features."""

from typing import Any, NamedTuple

import numpy as np

from stream_learner.features.aggregates import sums
from stream_learner.features.aggregates.blocks import HISTORY_CODE, LOCATION_CODE, NO_KEY
from stream_learner.features.aggregates.distinct_values import count_value
from stream_learner.features.aggregates.locations import add_location
from stream_learner.features.aggregates.number_history import add_number
from stream_learner.features.aggregates.state import split_columns
from stream_learner.features.rounding import round_to_digits
from stream_learner.jit import compile_kernel, inline_function

# An update may predict its event, and may then change its label.
EVENT_UPDATE = np.dtype(
    [
        ("row_index", "i8"),  # of the event's features
        ("time_ms", "i8"),  # the time of the event, not of the update
        ("sequence_number", "i8"),  # the event's position in the stream
        ("is_prediction", "?"),
        ("old_label", "u1"),  # NEGATIVE, POSITIVE or NO_LABEL
        ("new_label", "u1"),
        ("watermark_ms", "i8"),  # the stream's event time at the update
        ("timer_time_ms", "i8"),  # advances with the watermark, but never decreases; expiry times use it
    ],
    align=True,
)
# The inputs are columns of the numbers, or for distinct values a row of the categories.
BLOCK_PLAN = np.dtype(
    [(name, "i8") for name in ("code", "first_input", "last_input", "state_start", "feature_start")]
)


class ProfilePlan(NamedTuple):
    """A profile's constants, and its columns in the kernel's input and output."""

    tag: float
    half_lives: np.ndarray
    idle_timeout_ms: float
    number_columns: np.ndarray
    blocks: np.ndarray  # of BLOCK_PLAN
    # A row for each selected feature: its output column, its index in `features`, that of its denominator
    # or -1, and its significant digits or 0.
    selections: np.ndarray
    values: np.ndarray  # scratch space for one event's numbers
    features: np.ndarray  # scratch space for one event's features: those of the sums, then each block's


@compile_kernel(allocates=False)
def apply_updates(
    plan: ProfilePlan,
    states: np.ndarray,
    updates: np.ndarray,
    categories: np.ndarray,
    numbers: np.ndarray,
    output: np.ndarray,
) -> None:
    """Update `states`, and write each prediction's features to its row of `output`.

    `categories` has a column for each update: its row in `states`, then the hashes of its distinct values.
    """
    half_lives, values, words = plan.half_lives, plan.values, states.view(np.int64)
    state = split_columns(states, len(half_lives), len(values))
    for index in range(len(updates)):
        update, key = updates[index], categories[0, index]
        time, rank, row = float(update.time_ms), update.sequence_number + 1.0, numbers[update.row_index]
        if update.is_prediction:
            for column in range(len(plan.features)):
                plan.features[column] = np.nan
            if key != NO_KEY:
                lead = max(0.0, time - update.watermark_ms)
                timer_time = update.timer_time_ms + lead
                is_ahead = state.last_event_time[key] > update.watermark_ms + lead + plan.idle_timeout_ms
                if not state.first_rank[key] or state.expiry_time[key] < timer_time or is_ahead:
                    for column in range(states.shape[1]):
                        states[key, column] = 0
                    state.last_event_time[key], state.expiry_time[key] = time, timer_time
                for number in range(len(values)):
                    values[number] = row[plan.number_columns[number]]
                sums.write_features(state, key, time, values, half_lives, plan.features)
                sums.add_event(state, key, time, values, half_lives)
                _update_blocks(plan, states[key], words[key], update, row, categories[:, index])
                state.first_rank[key], state.layout_tag[key] = state.first_rank[key] or rank, plan.tag
                state.expiry_time[key] = max(state.expiry_time[key], timer_time + plan.idle_timeout_ms)
            _select_features(plan, output[update.row_index])
        if key != NO_KEY and update.old_label != update.new_label and 0 < state.first_rank[key] <= rank:
            sums.change_label(state, key, time, rank, update.old_label, update.new_label, half_lives)


@inline_function
def _update_blocks(
    plan: ProfilePlan, state: np.ndarray, words: np.ndarray, update: Any, row: np.ndarray, hashes: np.ndarray
) -> None:
    for index in range(len(plan.blocks)):
        block, time = plan.blocks[index], update.time_ms
        columns, output = state[block.state_start :], plan.features[block.feature_start :]
        if block.code == HISTORY_CODE:
            add_number(columns, float(time), row[block.first_input], plan.half_lives, output)
        elif block.code == LOCATION_CODE:
            add_location(columns, time, row[block.first_input], row[block.last_input], output)
        else:
            block_words = words[block.state_start :]
            count_value(columns, block_words, time, hashes[block.first_input], plan.half_lives, output)


@inline_function
def _select_features(plan: ProfilePlan, output: np.ndarray) -> None:
    for index in range(len(plan.selections)):
        value, denominator_index = plan.features[plan.selections[index, 1]], plan.selections[index, 2]
        if denominator_index >= 0:
            value = value / plan.features[denominator_index] if plan.features[denominator_index] else np.nan
        digits = plan.selections[index, 3]
        output[plan.selections[index, 0]] = round_to_digits(value, digits) if digits else value
