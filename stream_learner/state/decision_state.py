"""The state of the cost and decision steps. Nothing else writes it, except a spec change."""

from typing import Literal

import msgspec
from msgspec import Struct, field


class DecisionState(Struct, omit_defaults=True):
    flagged: int = field(default=0, name="flagged")  # includes `held_out`
    reviewed: int = field(default=0, name="reviewed")
    held_out: int = field(default=0, name="held_out")
    last_prediction_time: int | None = field(default=None, name="last_prediction_time")
    serving_uids: list[int] = field(default_factory=list, name="serving_uids")  # learners that have served
    review_credit: float = field(default=0.0, name="review_credit")  # negative if over the review rate
    top_risks: bytes = field(default=b"", name="top_risks")  # see pipeline/review_selection.py
    # What `risk` means in the decision rules: "feature" once the producer has sent a feature of that name.
    risk_source: Literal["model", "feature"] | None = field(default=None, name="risk_source")
    # The state of `fill_missing_costs`. It is empty until an event has been served with costs.
    cost_means: list[list[float]] = field(default_factory=list, name="cost_means")


class RuleStats(Struct, omit_defaults=True):
    """One decision rule's counters. `changed` counts the decisions that it changed, or would have."""

    uid: int = field(name="uid")
    action: str = field(name="action")
    mode: str = field(default="on", name="mode")
    version: int = field(default=1, name="version")  # counts the conditions and actions under this name
    fired: int = field(default=0, name="fired")
    correct: int = field(default=0, name="correct")
    incorrect: int = field(default=0, name="incorrect")
    changed: int = field(default=0, name="changed")
    changed_correct: int = field(default=0, name="changed_correct")
    changed_incorrect: int = field(default=0, name="changed_incorrect")
    positive_cents: int = field(default=0, name="positive_cents")  # of all events since the rule was added
    fired_positive_cents: int = field(default=0, name="fired_positive_cents")
    fired_negative_cents: int = field(default=0, name="fired_negative_cents")
    # Whether the rule was correct, for its latest disagreements with the served learner.
    disagreements: list[bool] = field(default_factory=list, name="disagreements")

    @property
    def is_enabled(self) -> bool:
        beats_learner = 2 * sum(self.disagreements) > len(self.disagreements)
        return self.mode == "on" or (self.mode == "earned" and beats_learner)


class RetiredRule(Struct):
    """A version of a rule that has left the spec, with its last statistics."""

    name: str = field(name="name")
    when: str = field(name="when")
    retired_at: int = field(name="retired_at")  # the arrival time of the spec
    is_replaced: bool = field(name="replaced")  # by a newer version
    stats: RuleStats = field(name="stats")


def decode_retired_rules(encoded: bytes) -> list[RetiredRule]:
    return msgspec.msgpack.decode(encoded, type=list[RetiredRule]) if encoded else []
