"""Decides whether an event was really blocked. If so, no chargeback can come, and it is not a negative.

The caller's `action` decides where there is one, and otherwise the spec's `enforced`. Under "auto", the
evidence is the blocked events that have not settled yet: blocks are enforced unless those events are reported
positive at a fair fraction of the rate that their risks and ages predict. Part of the join kernel.
"""

from typing import Any

import numpy as np

from stream_learner.jit import inline_function
from stream_learner.messages.message import ALLOWED, BLOCKED, HISTORICAL, POSITIVE
from stream_learner.pipeline.join_buffers import JoinContext
from stream_learner.state.join_state import has_reports
from stream_learner.state.records import Decision, RecordStatus

_has_reports = inline_function(has_reports)
CHECKS_PER_SETTLE_TIME = 8  # each check ends a batch, so its result is reused for a while


@inline_function
def has_unknown_action(header: Any) -> bool:
    """Whether the event is a block that the caller may or may not have enforced."""
    return bool(header.decision == Decision.BLOCK and not header.flags & (ALLOWED | BLOCKED | HISTORICAL))


@inline_function
def was_blocked(context: JoinContext, header: Any) -> bool:
    if header.flags & (ALLOWED | BLOCKED):
        return bool(header.flags & BLOCKED)
    is_inferred = context.policy.infers_enforcement and has_unknown_action(header)
    return bool(
        header.decision == Decision.ENFORCED_BLOCK or (is_inferred and context.enforcement.is_enforced)
    )


@inline_function
def needs_enforcement_check(context: JoinContext, header: Any, due_ms: int) -> bool:
    is_stale = due_ms + context.watermark.timer_offset_ms >= context.enforcement.next_check_ms
    is_unlabelled_block = header.status == RecordStatus.PENDING and has_unknown_action(header)
    return bool(context.policy.infers_enforcement and is_unlabelled_block and is_stale)


@inline_function
def check_enforcement(context: JoinContext, header: Any, due_ms: int) -> bool:
    """Weigh the evidence. Return False if this batch may have changed it, as it is counted after each."""
    cursors, state = context.cursors, context.enforcement
    if cursors.messages or cursors.settle or cursors.expiry:
        return False
    reported_fraction = _estimate_reported_fraction(
        context.output.label_delays[POSITIVE], context.policy.settle_ms
    )
    expected_risk = reported_fraction * (state.open_block_risk - header.risk)
    state.is_enforced = not _has_reports(state.open_block_positives, expected_risk)
    interval_ms = max(context.policy.settle_ms // CHECKS_PER_SETTLE_TIME, 1)
    state.next_check_ms = due_ms + context.watermark.timer_offset_ms + interval_ms
    return True


@inline_function
def _estimate_reported_fraction(delay_histogram: np.ndarray, settle_ms: int) -> float:
    """Estimate how many of the unsettled events' positives have been reported, if their ages are uniform."""
    reported, total = 1.0, 1.0  # with no delays yet, assume that reports are immediate
    for bucket in range(len(delay_histogram)):
        mean_delay_ms = 0.75 * 2.0**bucket
        reported += delay_histogram[bucket] * max(1 - mean_delay_ms / max(settle_ms, 1), 0.0)
        total += delay_histogram[bucket]
    return reported / total
