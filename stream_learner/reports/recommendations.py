"""Warnings and notes about a stream. None recommends a setting that the spec already has."""

from stream_learner.messages.outputs import Document
from stream_learner.reports.formatting import (
    compute_ratio,
    format_count,
    format_duration,
    format_duration_limit,
    format_percent,
)
from stream_learner.reports.health_checks import (
    MIN_SAMPLE_SIZE,
    RECENT_EVENT_COUNT,
    compute_quantile_ms,
    has_unknown_block_precision,
    is_discarding_labels,
)
from stream_learner.spec.model import Spec

MAX_LISTED_FEATURES = 10
SETTLE_QUANTILE = 0.8  # of the positive label delays, as when `settle` is inferred from a file
MAX_LATE_POSITIVE_FRACTION = 1 / 3


def list_warnings(metrics: Document, spec: Spec) -> list[str]:
    """Describe the problems that need action, with their remedies."""
    warnings = []
    if metrics["out_of_step"]:
        warnings.append(f"Learning has stopped. {_describe_delayed_labels(metrics)}")
    if is_discarding_labels(metrics):
        remedy = " Increase label_window." if metrics["too_late"] else ""
        warnings.append(_describe_discarded_labels(metrics, spec) + remedy)
    if label_bias := _describe_label_bias(metrics, spec):
        warnings.append(label_bias)
    if has_unknown_block_precision(metrics) and not spec.holdout:
        warnings.append(
            "Blocks are enforced, so a blocked event gets no label, and the precision of blocks is unknown. "
            "To measure it, set holdout, such as holdout = 0.05, which allows that fraction of them."
        )
    if settle_problem := _describe_settle_problem(metrics, spec):
        warnings.append(settle_problem)
    if features := metrics["missing_features"]:
        names, unlisted_count = ", ".join(features[:MAX_LISTED_FEATURES]), len(features) - MAX_LISTED_FEATURES
        names += f" and {unlisted_count:,} more" if unlisted_count > 0 else ""
        warnings.append(f"The spec uses features that no recent event has: {names}. Check their names.")
    if trimmed_count := metrics["trimmed"]:
        warnings.append(f"Unread input entries were trimmed ({trimmed_count:,}). Remove MAXLEN from XADD.")
    for name, learner in metrics["learners"].items():
        if learner["set_aside"]:
            warnings.append(f"{name} is quarantined: {learner['set_aside']}")
        elif error_count := learner["errors"]:
            warnings.append(f"{name} raised {format_count(error_count, 'error')}: {learner['last_error']}")
    return warnings


def list_label_notes(metrics: Document, spec: Spec) -> list[str]:
    """Describe late events, verdicts, enforcement, and delayed or discarded labels that have no warning."""
    notes = [
        _describe_late_events(metrics),
        _describe_verdicts(metrics),
        _describe_enforcement(metrics),
        "" if metrics["out_of_step"] else _describe_delayed_labels(metrics),
        "" if is_discarding_labels(metrics) else _describe_discarded_labels(metrics, spec),
    ]
    if spec.delays_labels_until_settled and metrics["events"] and not metrics["labelled"]:
        notes.append(f"Events are learnt when they settle, after {spec.settle or spec.label_window}.")
    return [note for note in notes if note]


def describe_rates(metrics: Document) -> str:
    """Describe the flag rate, the positive rate, and the positive labels that are not yet learnt."""
    flag_rate = format_percent(compute_ratio(metrics["flagged"], metrics["events"]))
    positive_rate = format_percent(compute_ratio(metrics["positives"], metrics["labelled"]))
    text = f"Flagged: {flag_rate} of events"
    if metrics["events"] > RECENT_EVENT_COUNT:
        text += f", {format_percent(metrics['recent_flag_rate'])} of the last {RECENT_EVENT_COUNT:,}"
    text += f". Positive: {positive_rate} of labels."
    if (reported := metrics["reported"])["positives"]:
        text += f" Positives not yet learnt: {reported['positives']:,}, with {reported['caught']:,} flagged."
    return text


def learns_positives_early(metrics: Document, spec: Spec) -> bool:
    """Return whether positive labels arrive much sooner than negatives, and the spec does not delay them."""
    positive, negative = metrics["lateness"]["positive"], metrics["lateness"]["negative"]
    if _delays_labels(spec) or min(sum(positive), sum(negative)) < MIN_SAMPLE_SIZE:
        return False
    return compute_quantile_ms(negative) >= max(4 * compute_quantile_ms(positive), 1000)


def _delays_labels(spec: Spec) -> bool:
    return spec.delays_labels_until_settled or spec.uses_label_gate


def _describe_late_events(metrics: Document) -> str:
    if not (late_count := metrics["late_events"]):
        return ""
    median, maximum = (
        format_duration_limit(compute_quantile_ms(metrics["event_lateness"], quantile))
        for quantile in (0.5, 1)
    )
    lateness = f"by at most {maximum}" + (
        f", and half of them by at most {median}" if median != maximum else ""
    )
    late_rate = format_percent(late_count / metrics["events"])
    return f"{format_count(late_count, 'event')} ({late_rate}) arrived late, {lateness}."


def _describe_verdicts(metrics: Document) -> str:
    verdict_count, overturned_count = metrics["review"]["verdicts"], metrics["review"]["overturned"]
    if not verdict_count:
        return ""
    return f"{format_count(verdict_count, 'verdict')}, {overturned_count:,} overturned by a later label."


def _describe_enforcement(metrics: Document) -> str:
    if metrics["blocks_enforced"] is None:
        return ""
    if metrics["blocks_enforced"]:
        return "Blocks are enforced: a blocked event is scored only if it gets a label."
    return "Blocks are not enforced, unless an action says so: they are scored like other events."


def _describe_settle_problem(metrics: Document, spec: Spec) -> str:
    """Compare `settle` with the delays of the positive labels, if an event with no label is a negative."""
    delays = metrics["lateness"]["positive"]
    if spec.unlabelled != "negative" or (positive_count := sum(delays)) < MIN_SAMPLE_SIZE:
        return ""
    settle_ms = min(compute_quantile_ms(delays, SETTLE_QUANTILE), spec.label_window_ms)
    settle = spec.label_window if settle_ms == spec.label_window_ms else format_duration_limit(settle_ms)
    remedy = f'Set settle = "{settle}".'
    if spec.settle is None:
        # Labels that arrive with their events say nothing about delays.
        if not 1000 < settle_ms < spec.label_window_ms / 2:
            return ""
        return (
            f"settle is not set, so nothing is learnt from an event for {spec.label_window}, although "
            f"at least {SETTLE_QUANTILE:.0%} of positive labels arrived within {settle}. {remedy}"
        )
    late_count = metrics["late_positives"]
    # `late_count` includes earlier values of `settle`, so the histogram must also allow for that many.
    max_late_count = sum(delays[spec.settle_ms.bit_length() :])
    if min(late_count, max_late_count) <= MAX_LATE_POSITIVE_FRACTION * positive_count:
        return ""
    late_rate = format_percent(late_count / positive_count)
    return (
        f"{late_rate} of positive labels ({late_count:,} of {positive_count:,}) arrived after their events "
        f"had settled, and had been learnt as negatives. {remedy}"
    )


def _describe_delayed_labels(metrics: Document) -> str:
    if not (metrics["held_back"] or metrics["unlearnt"]):
        return ""
    expired = f"; {metrics['unlearnt']:,} expired unlearnt" if metrics["unlearnt"] else ""
    return (
        f"{format_count(metrics['held_back'], 'label')} delayed until half of the preceding events have "
        f'labels{expired}. If those labels will not arrive, set unlabelled = "negative" if an event with no '
        "label is negative, or mature = false if the labels are an unbiased sample."
    )


def _describe_discarded_labels(metrics: Document, spec: Spec) -> str:
    sentences = []
    if count := metrics["too_late"]:
        sentences.append(f"{format_count(count, 'label')} arrived after label_window ({spec.label_window}).")
    if count := metrics["early_labels"] + metrics["unmatched"]:
        sentences.append(
            f"{format_count(count, 'label')} matched no event ({metrics['early_labels']:,} still waiting). "
            "This happens if the ids differ, or if a label arrives long after label_window."
        )
    return " ".join(sentences)


def _describe_label_bias(metrics: Document, spec: Spec) -> str:
    positive, negative = metrics["lateness"]["positive"], metrics["lateness"]["negative"]
    if learns_positives_early(metrics, spec):
        medians = [format_duration(compute_quantile_ms(delays)) for delays in (positive, negative)]
        return (
            f"Positive labels arrive much sooner than negatives (half within {medians[0]}, against "
            f'{medians[1]}), so the learners train on too many positives. Set mature = "auto".'
        )
    has_only_positives = sum(positive) >= MIN_SAMPLE_SIZE and not any(negative)
    if not has_only_positives or spec.unlabelled == "negative" or metrics["held_back"]:
        return ""
    alternative = "" if _delays_labels(spec) else ' If negative labels arrive later, set mature = "auto".'
    return (
        "Only positive labels have arrived, and a learner trained on positives alone flags every event. "
        f'If an event with no label is negative, set unlabelled = "negative".{alternative}'
    )
