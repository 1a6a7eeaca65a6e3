"""The documents that a stream publishes. Times are event times, in milliseconds since 1970."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, field

from stream_learner.messages.outputs import Action, Document
from stream_learner.spec.difference import SpecChange


class BestExpert(Struct):
    name: str
    mistakes: int | UnsetType = UNSET
    cost: int | float | UnsetType = UNSET


class Money(Struct):
    """The amounts of labelled events: allowed positives, blocked negatives, and those sent to review."""

    missed: float
    blocked: float
    reviewed: float = 0.0
    reviewed_positive: float = 0.0  # the part of `reviewed` that was positive


class RuleMetrics(Struct):
    """A rule's statistics. `changed` counts the decisions that it changed, or would have if it were `on`."""

    then: str
    mode: str
    on: bool
    fired: int
    labelled: int
    right: int
    wrong: int
    changed: int
    changed_right: int
    changed_wrong: int
    money: Money | UnsetType = UNSET
    version: int = 1  # a new condition or action starts a new version, with its own statistics


class RetiredRuleMetrics(RuleMetrics, kw_only=True):
    """The last statistics of a version of a rule. `retired_at` is the arrival time of the spec without it."""

    name: str
    when: str
    retired_at: int
    replaced: bool  # by a newer version


class DecisionCounts(Struct):
    allow: int = 0
    review: int = 0
    block: int = 0


class ReviewMetrics(Struct):
    """The labels of the events that were sent to review, and the analysts' verdicts on any event."""

    labelled: int = 0
    positives: int = 0
    verdicts: int = 0
    overturned: int = 0  # by a label from another source


class LearnerMetrics(Struct, kw_only=True):
    """`bound` is min(`classical_bound`, `tight_bound`) + `late_flips`, in the unit that `bound_on` names."""

    kind: str
    labelled: int
    positives: int
    mistakes: int
    false_positives: int
    false_negatives: int
    precision: float | None
    recall: float | None
    recent_error_rate: float | None
    bound: float | None
    classical_bound: float | None
    tight_bound: float | None
    dissent: float | None
    best_loss: int | float | None  # the loss of the best expert or sequence, within `tight_bound`
    late_flips: int | float
    bound_on: Literal["mistakes", "cost"]
    cost: int | float | UnsetType = UNSET  # under the learner's own `costs`, or else the stream's
    always_negative: int | float
    restarts: int
    experts: int | None
    best_expert: BestExpert | None
    errors: int
    last_error: str | None
    set_aside: str | None = None  # why the learner is quarantined, and the remedy
    money: Money | UnsetType = UNSET


class ServedMetrics(Struct):
    """The predictions that were served, by any learner or rule. `bound_on` names the unit of `bound`."""

    mistakes: int
    bound: float | None
    overrides: int = 0
    precision: float | None = None
    recall: float | None = None
    money: Money | UnsetType = UNSET
    bound_on: Literal["mistakes", "cost"] = "mistakes"
    cost: float | UnsetType = UNSET
    always_negative: float | UnsetType = UNSET  # the cost of never blocking, on the same labels as `cost`
    override_cost: float | UnsetType = UNSET  # the part of `bound` that is due to `overrides`


class LabelDelays(Struct):
    """Histograms of label delay. Bucket i counts delays from 2**(i - 1) up to 2**i milliseconds."""

    negative: list[int] = field(default_factory=list)
    positive: list[int] = field(default_factory=list)


class ReportedPositives(Struct):
    """Positive labels that have arrived but are not yet learnt. `caught` counts the flagged ones."""

    positives: int = 0
    caught: int = 0


class ChallengerMetrics(Struct):
    """A learner's loss and the served learner's, on the labels that both had, in the latter's unit."""

    labelled: int
    loss: int | float
    served_loss: int | float
    advises: bool  # whether it is one of the served learner's experts


class LostLabels(Struct):
    """The positives among `too_late` and `unmatched` labels, and the time of the latest such label."""

    positives: int = 0
    latest: int | None = None


class Metrics(Struct, kw_only=True):
    """`events` = `labelled` + `pending` + `dropped`. Mistakes count labelled events only."""

    stream: str
    clock: int | None = None
    rewind_limit: int | None = None  # the earliest time to which `clock` can still return; null for any
    latest_event: int | None = None  # the time of the newest event
    events: int = 0
    late_events: int = 0  # those whose time was before `clock`
    event_lateness: list[int] = field(default_factory=list)  # by how much, in buckets as in `LabelDelays`
    blocks_enforced: bool | None = None  # from the spec or the evidence; null while there is too little
    flagged: int = 0
    recent_flag_rate: float | None = None
    labelled: int = 0
    positives: int = 0
    pending: int = 0
    maturing: int = 0
    held_back: int = 0
    out_of_step: bool = False
    unlearnt: int = 0
    reported: ReportedPositives = field(default_factory=ReportedPositives)
    corrected: int = 0
    dropped: int = 0
    expired: int = 0
    duplicates: int = 0
    early_labels: int = 0
    late_positives: int = 0  # positive labels that arrived after their event had settled as a negative
    unmatched: int = 0
    too_late: int = 0
    lost_labels: LostLabels = field(default_factory=LostLabels)
    rejected: int = 0
    recent_rejection_rate: float | None = None
    learnt_at: int | None = None
    backlog: int = 0
    trimmed: int = 0
    serve: str
    served: ServedMetrics
    decisions: DecisionCounts = field(default_factory=DecisionCounts)
    held_out: int = 0
    review: ReviewMetrics = field(default_factory=ReviewMetrics)
    average_precision: float | None = None
    rules: dict[str, RuleMetrics] = field(default_factory=dict)
    retired_rules: list[RetiredRuleMetrics] = field(default_factory=list)  # newest first
    risk_source: Literal["model", "feature"] | None = None  # what `risk` means in the decision rules
    missing_features: list[str] = field(default_factory=list)
    learners: dict[str, LearnerMetrics]
    challengers: dict[str, ChallengerMetrics] = field(default_factory=dict)
    lateness: LabelDelays = field(default_factory=LabelDelays)
    error: str | UnsetType = UNSET


class Latency(Struct):
    """The time from an entry's arrival to the commit of its predictions, in buckets as in `LabelDelays`."""

    counts: list[int] = field(default_factory=list)
    seconds: float = 0.0

    def add_samples(self, latency_ms: float, count: int) -> None:
        bucket = int(latency_ms := max(latency_ms, 0)).bit_length()
        self.counts += [0] * (bucket + 1 - len(self.counts))
        self.counts[bucket] += count
        self.seconds += count * latency_ms / 1000


class StreamStatus(Struct):
    """`error` says why the stream has stopped. `metrics` is null only if the state is unreadable."""

    name: str
    owner: str | None
    error: str | None
    backlog: int = 0
    latency: Latency = field(default_factory=Latency)
    metrics: Metrics | None = None
    heard_at: int | None = None  # the arrival time of the last processed message, by Redis's clock
    blocks_enforced: bool | None = None  # as in `metrics`
    fallbacks: int = 0  # decisions that callers took from their `fallback`
    archive_lag: float | None = (
        None  # the age in seconds of the oldest unarchived commit; null with no archive
    )
    archive_error: str | None = None  # why the archive is behind
    outbox_bytes: int = 0


class LearnerCurve(Struct):
    """One learner's running totals, with `loss` in its bound's unit. A value is null where it has none."""

    loss: list[int | float | None] = field(default_factory=list)
    classical_bound: list[float | None] = field(default_factory=list)
    bound: list[float | None] = field(default_factory=list)
    best_expert: list[int | float | None] = field(default_factory=list)
    always_negative: list[int | float | None] = field(default_factory=list)
    restarts: list[int | None] = field(default_factory=list)
    mistakes: list[int | None] = field(default_factory=list)
    best_loss: list[int | float | None] = field(default_factory=list)
    late_flips: list[int | float | None] = field(default_factory=list)
    cost: list[float | None] = field(default_factory=list)  # under the stream's costs


class ServedCurve(Struct):
    """Running totals of the served predictions. A value is null where it was not recorded."""

    mistakes: list[int | None] = field(default_factory=list)
    overrides: list[int | None] = field(default_factory=list)
    # These are null where the spec had no `[costs]`.
    cost: list[float | None] = field(default_factory=list)
    bound: list[float | None] = field(default_factory=list)
    always_negative: list[float | None] = field(default_factory=list)
    override_cost: list[float | None] = field(default_factory=list)


class DecisionHistory(Struct):
    """Running totals, at points evenly spaced by events."""

    events: list[int] = field(default_factory=list)
    time: list[int] = field(default_factory=list)
    flagged: list[int] = field(default_factory=list)
    reviewed: list[int] = field(default_factory=list)


class PrecisionRecallCurve(Struct):
    """The precision and recall of flagging every event with at least each risk."""

    risk: list[float] = field(default_factory=list)
    precision: list[float] = field(default_factory=list)
    recall: list[float] = field(default_factory=list)


class CalibrationCurve(Struct):
    """For each non-empty range of risks, in ascending order: the mean risk, and the rate of positives."""

    risk: list[float] = field(default_factory=list)
    rate: list[float] = field(default_factory=list)
    labelled: list[int] = field(default_factory=list)


class ThresholdCosts(Struct):
    """The cost of blocking every event with at least each risk. With no `[costs]`, amounts are used."""

    risk: list[float] = field(default_factory=list)
    cost: list[float] = field(default_factory=list)  # `missed` + `blocked`
    missed: list[float] = field(default_factory=list)
    blocked: list[float] = field(default_factory=list)


class SpecVersion(Struct, kw_only=True):
    """A submitted spec. `clock`, `events` and `labelled` are known for the latest 20 that took effect."""

    version: int
    time: int | None
    pending: bool = False  # it still waits in the input
    author: str | None = None
    note: str | None = None
    difference: list[SpecChange] = field(default_factory=list)  # from the previous version
    clock: int | None = None
    events: int | None = None
    labelled: int | None = None
    spec: Document


class History(Struct):
    """Evenly spaced points over a stream's lifetime, ending with its current totals."""

    labelled: list[int]
    time: list[int]
    learners: dict[str, LearnerCurve]
    traffic: DecisionHistory = field(default_factory=DecisionHistory)
    ranking: PrecisionRecallCurve = field(default_factory=PrecisionRecallCurve)
    served: ServedCurve = field(default_factory=ServedCurve)
    calibration: CalibrationCurve = field(default_factory=CalibrationCurve)
    threshold_costs: ThresholdCosts = field(default_factory=ThresholdCosts)


class EventStatus(Struct, kw_only=True):
    """One id's status. `x` is kept while the event can be learnt, and if it was flagged or is positive."""

    id: str
    status: str
    x: dict[str, Any] | None
    prediction: bool | None
    score: float | None
    learners: dict[str, bool]
    decision: Action | None = None
    risk: float | None = None
    reasons: list[str] | None = None
    holdout: bool = False
    label: bool | None
    revision: int
    is_verdict: bool = False
    previous_label: bool | None = None  # the label that the current one replaced
    previous_is_verdict: bool = False
    action: Literal["blocked", "allowed"] | None = None
    predicted_at: int | None
    labelled_at: int | None
