"""Selects a fraction of events for review: those whose risk is among the highest of recent events.

With costs, an event's expected saving replaces its risk: the risk times the cost of a false negative.

It keeps the highest risks of a sliding window that holds about REVIEWS_PER_WINDOW reviews. An event is
selected if few of those risks exceed its own. The limit rises with the review credit, so the review rate
holds when the risks drift, and the result depends only on the events.
"""

from typing import Any

import numpy as np

from stream_learner.jit import compile_kernel, inline_function
from stream_learner.state.decision_state import DecisionState
from stream_learner.state.records import RISK_UNITS

REVIEWS_PER_WINDOW = 20
MAX_DEFICIT = 4  # reviews stop at a credit of -MAX_DEFICIT, and the credit is capped at 2 * MAX_DEFICIT
TOP_RISK = np.dtype([("rank", "<i8"), ("expires_at", "<i8")])  # `expires_at` is a sequence number
TOP_RISK_COUNT = 3 * REVIEWS_PER_WINDOW
_NO_COSTS = np.empty(0)


@inline_function
def hash_to_unit_interval(sequence_number: int) -> float:
    """Return evenly distributed values in [0, 1], by Fibonacci hashing."""
    return float((np.uint64(sequence_number) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) / 2.0**64)


def select_reviews(
    headers: np.ndarray,
    is_eligible: np.ndarray,
    rate: float,
    state: DecisionState,
    false_negative_costs: np.ndarray | None = None,
) -> np.ndarray:
    """Return a mask of the events to review. A hash of the sequence number breaks ties in risk."""
    top_risks = np.frombuffer(bytearray(state.top_risks or TOP_RISK_COUNT * TOP_RISK.itemsize), TOP_RISK)
    is_selected, costs = (
        np.zeros(len(headers), bool),
        _NO_COSTS if false_negative_costs is None else false_negative_costs,
    )
    state.review_credit = _select_events(
        headers, costs, is_eligible, float(rate), float(state.review_credit), top_risks, is_selected
    )
    state.top_risks = top_risks.tobytes()
    return is_selected


@compile_kernel(allocates=False)
def _select_events(
    headers: np.ndarray,
    costs: np.ndarray,
    is_eligible: np.ndarray,
    rate: float,
    credit: float,
    top_risks: np.ndarray,
    is_selected: np.ndarray,
) -> float:
    window_size = int(REVIEWS_PER_WINDOW / rate)
    for event in range(len(headers)):
        number, credit = headers[event].sequence_number, min(credit + rate, 2 * MAX_DEFICIT)
        if not is_eligible[event]:
            continue
        priority: Any = np.int64(headers[event].risk)
        if len(costs):  # the bits of a non-negative float increase with its value
            priority = int(np.float64(abs(priority / RISK_UNITS * costs[event])).view(np.int64)) >> 20
        rank = priority << 20 | int(hash_to_unit_interval(number) * 2**20)
        higher_count, lowest_index, lowest_rank = 0, -1, rank
        for index, top_risk in enumerate(top_risks):
            other_rank = top_risk.rank if top_risk.expires_at > number else -1
            higher_count += other_rank > rank
            if other_rank < lowest_rank:
                lowest_index, lowest_rank = index, other_rank
        if lowest_index >= 0:
            top_risks[lowest_index].rank, top_risks[lowest_index].expires_at = rank, number + window_size
        limit = min(REVIEWS_PER_WINDOW, rate * (number + 1)) * (1 + credit / MAX_DEFICIT)
        is_selected[event] = higher_count + 0.5 < limit
        credit -= is_selected[event]
    return credit
