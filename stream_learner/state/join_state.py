"""The state that only the join step writes."""

from msgspec import Struct, field

from stream_learner.messages.message import NO_TIME
from stream_learner.state.records import RISK_UNITS

DELAY_BUCKETS = 65
MAX_REWIND_SUPPORT = 200  # messages after a jump that make it final
MIN_REPORT_RATE = 1 / 4  # of the positives that the risks of blocked events predict


class Watermark(Struct, omit_defaults=True):
    """The stream's event time. `pipeline/watermark.py` explains how it moves."""

    time_ms: int = field(default=NO_TIME, name="time")
    uses_arrival_time: bool = field(default=False, name="uses_arrival_time")  # so ticks advance it
    timer_offset_ms: int = field(default=0, name="timer_offset")  # the total of all rewinds
    timer_debt: int = field(default=0, name="timer_debt")  # tokens used, in the timers' rate limit
    # Where the next message takes it, while the timers on the way span batches.
    has_target: bool = field(default=False, name="has_target")
    target_ms: int = field(default=NO_TIME, name="target")
    # A large jump that awaits confirmation.
    jump_votes: int = field(default=0, name="jump_votes")
    jump_time_ms: int = field(default=0, name="jump_time")
    jump_uses_arrival_time: bool = field(default=False, name="jump_uses_arrival_time")
    jump_arrival_time: int = field(default=0, name="jump_arrival_time")  # since when no older message came
    last_vote_ms: int = field(default=0, name="last_vote")
    last_vote_uses_arrival_time: bool = field(default=False, name="last_vote_uses_arrival_time")
    # The last jump, which can be undone until MAX_REWIND_SUPPORT messages have followed it.
    jump_origin_ms: int = field(default=NO_TIME, name="jump_origin")
    support: int = field(default=0, name="support")
    rewind_votes: int = field(default=0, name="rewind_votes")

    @property
    def rewind_limit_ms(self) -> int:
        """The earliest time to which the watermark can still return, or NO_TIME if it can return to any."""
        return self.jump_origin_ms if self.support < MAX_REWIND_SUPPORT else self.time_ms


class EnforcementState(Struct, omit_defaults=True):
    """The evidence for `enforced = "auto"`: the blocks with no known action that have not settled."""

    open_block_risk: int = field(default=0, name="open_block_risk")  # their total, in RISK_UNITS
    open_block_positives: int = field(default=0, name="open_block_positives")
    is_enforced: bool = field(default=False, name="enforced")  # the result of the last check
    next_check_ms: int = field(default=NO_TIME, name="next_check")  # in timer time


def has_reports(positive_count: int, total_risk: float) -> bool:
    """Whether blocks of `total_risk`, in RISK_UNITS, have too many reported positives to be enforced."""
    return positive_count >= max(1, MIN_REPORT_RATE * total_risk / RISK_UNITS)


class QueueOffset(Struct, omit_defaults=True):
    """The next item to read from the timer queue."""

    chunk: int = field(default=0, name="chunk")
    item: int = field(default=0, name="item")


class TimerOffsets(Struct, omit_defaults=True):
    chunk_count: int = field(default=0, name="chunks")  # ever written
    expiry: QueueOffset = field(default_factory=QueueOffset, name="expiry")
    settle: QueueOffset = field(default_factory=QueueOffset, name="settle")
    # True while labels that were maturing under an earlier spec are being learnt.
    is_flushing: bool = field(default=False, name="flushing")


class LabelGateState(Struct, omit_defaults=True):
    last_expired_event: int = field(default=0, name="last_expired_event")  # its sequence number
    first_block: int = field(default=0, name="first_block")
    first_page: int = field(default=0, name="first_page")
    consecutive_delays: int = field(default=0, name="consecutive_delays")  # since a label was last learnt


class EventCounters(Struct, omit_defaults=True):
    events: int = field(default=0, name="events")
    latest_event_ms: int = field(default=NO_TIME, name="latest_event")
    duplicates: int = field(default=0, name="duplicates")
    corrected: int = field(default=0, name="corrected")
    dropped: int = field(default=0, name="dropped")
    expired: int = field(default=0, name="expired")
    unlearnt: int = field(default=0, name="unlearnt")  # delayed labels whose window expired
    verdicts: int = field(default=0, name="verdicts")
    late_positives: int = field(default=0, name="late_positives")  # on an assumed negative
    overturned: int = field(default=0, name="overturned")
    # The rest count the records that are in a status now.
    early_labels: int = field(default=0, name="early_labels")
    maturing: int = field(default=0, name="maturing")  # includes `delayed`
    delayed: int = field(default=0, name="delayed")
    maturing_positives: int = field(default=0, name="maturing_positives")
    flagged_maturing_positives: int = field(default=0, name="flagged_maturing_positives")


class JoinState(Struct, omit_defaults=True):
    watermark: Watermark = field(default_factory=Watermark, name="watermark")
    timers: TimerOffsets = field(default_factory=TimerOffsets, name="timers")
    gate: LabelGateState = field(default_factory=LabelGateState, name="gate")
    counters: EventCounters = field(default_factory=EventCounters, name="counters")
    enforcement: EnforcementState = field(default_factory=EnforcementState, name="enforcement")
    migrated_events: int = field(default=0, name="migrated_events")  # those stored in an older format
    erased_pending: int = field(default=0, name="erased_pending")  # erased before a label was scored
    # Histograms, without their trailing zeros. Bucket i counts the durations of i bits, in milliseconds.
    label_delays: list[list[int]] = field(default_factory=lambda: [[], []], name="label_delays")  # by label
    event_lateness: list[int] = field(default_factory=list, name="event_lateness")  # behind the watermark
