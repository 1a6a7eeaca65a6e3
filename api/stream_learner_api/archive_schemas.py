"""The OpenAPI descriptions of the archive's documents. Times are milliseconds since 1970, except `t`."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from stream_learner.metrics.schemas import EventStatus


class HistoryEntry(Struct):
    """A label, verdict or action that was sent for an event. `outcome` is "applied", or why it was not."""

    type: Literal["label", "verdict", "action"]
    y: bool | None
    action: Literal["blocked", "allowed"] | None
    revision: int | None
    source: str | None
    reviewer: str | None
    note: str | None
    time: int
    received_at: int
    outcome: str


class Event(EventStatus, kw_only=True):
    """An event. `x` has its features as served, and `sent` as they were sent.

    The optional fields come from the archive, and only a single event has `history`. If the database is down,
    `archive_error` replaces them.
    """

    t: str | UnsetType = UNSET
    received_at: int | UnsetType = UNSET
    sent: dict[str, Any] | UnsetType = UNSET
    assumed: bool | UnsetType = UNSET
    amount: float | UnsetType | None = UNSET
    spec_version: int | UnsetType | None = UNSET
    rules: list[str] | UnsetType = UNSET
    history: list[HistoryEntry] | UnsetType = UNSET
    archive_error: str | UnsetType = UNSET


class EventPage(Struct):
    """Pass `next` as `before` until it is null."""

    events: list[Event]
    next: str | None


class Review(Event, kw_only=True):
    """`value` is what the review is expected to save."""

    value: float
    claimed_by: str | None


class ReviewPage(Struct):
    """`size` and `oldest_at` describe the whole queue, and `verdicts` and `overturned` the whole stream."""

    reviews: list[Review]
    next: str | None
    size: int
    oldest_at: int | None
    verdicts: int
    overturned: int


class ClaimResponse(Struct):
    """Both fields are null if no event is free."""

    review: Event | None
    expires_at: int | None


class Backtest(Struct):
    """`labelled`, `positives` and `negatives` count fired events. Amounts are null if the spec has none."""

    events: int
    fired: int
    changed: int
    labelled: int
    positives: int
    negatives: int
    changed_positives: int
    changed_negatives: int
    total_positives: int
    waiting_labels: int
    waiting_positives: int
    right: int
    wrong: int
    changed_right: int
    changed_wrong: int
    precision: float | None
    recall: float | None
    fired_amount: float | None
    positive_amount: float | None
    negative_amount: float | None
    changed_positive_amount: float | None
    changed_negative_amount: float | None
    total_positive_amount: float | None
    saved: float | None
    first_time: int | None
    last_time: int | None
    examples: list[str]
    unrecorded_features: list[str]


class Segment(Struct):
    """`period` is the date on which it starts. With `other`, it combines the less frequent values."""

    value: Any
    period: str | None
    other: bool
    events: int
    blocked: int
    reviewed: int
    labelled: int
    positives: int
    true_positives: int
    false_positives: int
    false_negatives: int
    precision: float | None
    recall: float | None
    amount: float | None
    missed_amount: float | None
    blocked_amount: float | None
    cost: float | None
    baseline_cost: float | None


class SegmentList(Struct):
    by: str | None
    period: str | None
    segments: list[Segment]
    other_values: int


class SuggestionBacktest(Struct):
    events: int
    fired: int
    labelled: int
    positives: int
    changed: int
    changed_positives: int
    changed_negatives: int
    positive_amount: float | None
    negative_amount: float | None


class Suggestion(Struct):
    name: str
    when: str
    then: Literal["block", "review"]
    source: Literal["learner", "missed"]
    saved: float
    backtest: SuggestionBacktest


class SamplePeriod(Struct):
    since: int | None
    until: int | None
    events: int


class SuggestionList(Struct):
    """`unit` is that of `saved`. If there is no suggestion, `reason` says why."""

    suggestions: list[Suggestion]
    unit: Literal["cost", "amount", "mistakes"] | None
    selection: SamplePeriod
    backtest: SamplePeriod
    reason: str | None
