"""The predictions that a learner served in a pipeline, for events whose labels arrive late.

A learner's counters are for the prediction that it makes just before it learns a label. A *flip* is an event
on which that prediction differs from the served one. The totals here correct the counters for the flips.
"""

from collections import OrderedDict

from stream_learner.features.tracked_features import TrackedFeatures
from stream_learner.learners.serialization import SavedState


class ServedVotes:
    def __init__(self) -> None:
        self._votes = OrderedDict[int, bool]()  # by event id, from the oldest
        self.extra_mistakes = 0  # this and `extra_cost` can be negative
        self.extra_cost: float = 0
        self.late_flips: float = 0  # each at the cost of its served vote, if that were wrong

    def add_vote(self, x: TrackedFeatures, vote: bool) -> None:
        self._votes[x.event_id] = vote
        while len(self._votes) > x.max_pending:
            self._votes.popitem(last=False)

    def take_vote(self, x: TrackedFeatures) -> bool | None:
        """Return the vote served for `x`, if any, and discard it unless another label will need it."""
        return self._votes.get(x.event_id) if x.has_duplicates else self._votes.pop(x.event_id, None)

    def add_flip(self, served_vote: bool, label: bool, mistake_costs: list[float]) -> None:
        """`mistake_costs` has the event's cost of a false positive, and then of a false negative."""
        sign = 1 if served_vote != label else -1
        self.extra_mistakes += sign
        self.extra_cost += sign * mistake_costs[label]
        self.late_flips += mistake_costs[not served_vote]

    def dump_state(self) -> SavedState:
        """Return no keys for a learner that has served no tracked event, such as a stream's."""
        if not (self._votes or self.late_flips or self.extra_mistakes or self.extra_cost):
            return {}
        totals = [self.extra_mistakes, self.extra_cost, self.late_flips]
        return {"served_votes": list(self._votes.items()), "served_totals": totals}

    def load_state(self, state: SavedState) -> None:
        self._votes = OrderedDict(state.get("served_votes", ()))
        self.extra_mistakes, self.extra_cost, self.late_flips = state.get("served_totals", (0, 0, 0))
