"""The health check: whether a stream is processing input and learning. It reports the first problem found."""

import bisect
import itertools
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from stream_learner.messages.outputs import Document
from stream_learner.reports.formatting import DAY_MS, format_count, format_duration, format_percent

MAX_BACKLOG = 100_000
IDLE_TIMEOUT_MS = 300_000
MAX_ARCHIVE_LAG_SECONDS = 60
MIN_SAMPLE_SIZE = 20  # fewer labels or events than this do not trigger a check
WARNING_RATE, ERROR_RATE = 0.1, 0.5  # fractions of the input
MAX_FLAG_ODDS_RATIO = 5  # the odds of a flag, divided by the odds of a positive label
RECENT_EVENT_COUNT = 1000  # the window of `recent_flag_rate`


class StatusCheck(NamedTuple):
    """The result of one check. `unknown` means that the check has too little data, or is unreliable."""

    severity: Literal["ok", "unknown", "warning", "error"]
    title: str
    detail: str


def check_service_health(status: Document) -> StatusCheck:
    """Check a live stream's worker and backlog, and then its learning."""
    if status["error"]:
        return StatusCheck("error", "Stopped", status["error"])
    backlog = f"Backlog: {format_count(status['backlog'], 'message')}."
    if not status["owner"]:
        return StatusCheck("error", "No worker", f"{backlog} Start a worker with stream-learner worker.")
    idle_ms = time.time() * 1000 - status["heard_at"] if status["heard_at"] else 0
    if status["backlog"] > MAX_BACKLOG or (status["backlog"] and idle_ms > IDLE_TIMEOUT_MS):
        age = f" The last processed message arrived {format_duration(idle_ms)} ago." if idle_ms else ""
        return StatusCheck("warning", "Backlogged", backlog + age)
    check = check_learning_health(status["metrics"])
    if check.severity in ("warning", "error"):
        return check
    if (lag_seconds := status["archive_lag"] or 0) > MAX_ARCHIVE_LAG_SECONDS or status["archive_error"]:
        detail = f"Search and the review queue lack the last {format_duration(1000 * lag_seconds)}."
        cause = f" Cause: {status['archive_error']}" if status["archive_error"] else ""
        return StatusCheck("warning", "The archive is behind", detail + cause)
    if idle_ms > IDLE_TIMEOUT_MS:
        return StatusCheck("warning", "Idle", f"No message for {format_duration(idle_ms)}. {check.detail}")
    return check


def check_learning_health(metrics: Document) -> StatusCheck:
    if problem := next(_find_problems(metrics), None):
        return problem
    if not metrics["events"]:
        return StatusCheck("unknown", "No events yet", "The stream has processed no events.")
    counts = f"{format_count(metrics['events'], 'event')}, {metrics['labelled']:,} labelled"
    if not metrics["labelled"]:
        return StatusCheck("unknown", "Nothing learnt yet", f"{counts}.")
    return StatusCheck("ok", "Working", f"{counts}, {metrics['positives']:,} positive.")


def is_discarding_labels(metrics: Document) -> bool:
    """Return whether over `WARNING_RATE` of the labels or positives were discarded, some in the last day."""
    lost_labels, delays = metrics["lost_labels"], metrics["lateness"]
    if lost_labels["latest"] is None or metrics["clock"] - lost_labels["latest"] > DAY_MS:
        return False
    all_counts = metrics["too_late"] + metrics["unmatched"], sum(map(sum, delays.values()))
    positive_counts = lost_labels["positives"], sum(delays["positive"])
    return any(lost > WARNING_RATE * (lost + accepted) for lost, accepted in (all_counts, positive_counts))


def has_enforced_blocks(metrics: Document) -> bool:
    """Return whether events were really blocked, so that the labels omit most of the served flags."""
    return bool(metrics["blocks_enforced"] and metrics["decisions"]["block"])


def has_unknown_block_precision(metrics: Document) -> bool:
    """Return whether no held-out event represents the enforced blocks."""
    return has_enforced_blocks(metrics) and not metrics["held_out"]


def compute_quantile_ms(histogram: list[int], quantile: float = 0.5) -> int:
    """Return the upper edge of the bucket that contains `quantile`, in a histogram like `LabelDelays`."""
    return 1 << bisect.bisect_left(list(itertools.accumulate(histogram)), quantile * sum(histogram))


def _find_problems(metrics: Document) -> Iterator[StatusCheck]:
    name, learner = metrics["serve"], metrics["learners"][metrics["serve"]]
    accepted_count = sum(map(sum, metrics["lateness"].values()))
    rejection_rate = metrics["recent_rejection_rate"] or 0
    rejections = f"{format_percent(rejection_rate)} of recent messages were rejected. The log lists why."
    if learner["set_aside"]:
        yield StatusCheck("error", "Served learner quarantined", f"{name}: {learner['set_aside']}")
    if is_discarding_labels(metrics):
        causes = {"too_late": "arrived after label_window", "unmatched": "matched no event in label_window"}
        counts = " and ".join(f"{metrics[key]:,} {cause}" for key, cause in causes.items() if metrics[key])
        total_count = accepted_count + metrics["too_late"] + metrics["unmatched"]
        detail = f"Of {format_count(total_count, 'label')}, {counts}."
        yield StatusCheck("error" if rejection_rate > ERROR_RATE else "warning", "Discarding labels", detail)
    if rejection_rate > ERROR_RATE:
        yield StatusCheck("error", "Rejecting most input", rejections)
    if metrics["out_of_step"]:
        detail = f"{format_count(metrics['held_back'], 'label')} delayed until earlier events have labels"
        yield StatusCheck("warning", "Not learning", f"{detail}; {metrics['unlearnt']:,} expired unlearnt.")
    if metrics["positives"] == metrics["labelled"] >= MIN_SAMPLE_SIZE:
        detail = f"All {metrics['labelled']:,} learnt labels are positive."
        yield StatusCheck("warning", "Only positive labels", detail)
    if _is_flagging_too_much(metrics):
        flagged = f"{format_percent(metrics['recent_flag_rate'])} of recent events were flagged"
        positive = f"{format_percent(metrics['positives'] / metrics['labelled'])} of labels are positive"
        yield StatusCheck("warning", "Flagging too much", f"{flagged}, and {positive}.")
    if rejection_rate > WARNING_RATE:
        yield StatusCheck("warning", "Rejecting input", rejections)
    if metrics["early_labels"] >= max(MIN_SAMPLE_SIZE, accepted_count):
        detail = f"{metrics['early_labels']:,} labels refer to events that have not arrived. Check their ids."
        yield StatusCheck("warning", "Labels match no event", detail)
    if gap_ms := _get_learning_gap_ms(metrics):
        yield StatusCheck("warning", "Not learning", f"No label was learnt for {format_duration(gap_ms)}.")
    if learner["errors"] > WARNING_RATE * metrics["events"]:
        yield StatusCheck("warning", "Raising errors", f"{name}: {learner['last_error']}")


def _is_flagging_too_much(metrics: Document) -> bool:
    flag_rate: float = metrics["recent_flag_rate"] or 0
    if min(metrics["labelled"], flag_rate * min(metrics["events"], RECENT_EVENT_COUNT)) < MIN_SAMPLE_SIZE:
        return False
    if has_unknown_block_precision(metrics):  # so the positive rate is unknown too
        return False
    positive_rate: float = metrics["positives"] / metrics["labelled"]
    if metrics["held_out"]:  # blocked positives get no labels, so add an estimate of their rate
        precision = metrics["served"]["precision"] or 0
        positive_rate += precision * metrics["decisions"]["block"] / metrics["events"]
    return flag_rate * (1 - positive_rate) > MAX_FLAG_ODDS_RATIO * positive_rate * (1 - flag_rate)


def _get_learning_gap_ms(metrics: Document) -> int:
    """Return the time since a label was learnt, if it far exceeds the usual label delay; otherwise 0."""
    if metrics["clock"] is None or metrics["learnt_at"] is None or metrics["pending"] < MIN_SAMPLE_SIZE:
        return 0
    gap_ms: int = metrics["clock"] - metrics["learnt_at"]
    median_delay_ms = max(map(compute_quantile_ms, metrics["lateness"].values()))
    return gap_ms if gap_ms > max(DAY_MS, 4 * median_delay_ms) else 0
