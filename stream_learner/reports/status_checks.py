"""A stream's three status checks. Losses are costs if the stream has them, and otherwise mistakes."""

import math
from typing import NamedTuple

from stream_learner.messages.outputs import Document
from stream_learner.reports.formatting import format_amount, format_bound, format_count, format_loss
from stream_learner.reports.health_checks import (
    StatusCheck,
    check_learning_health,
    check_service_health,
    has_enforced_blocks,
    has_unknown_block_precision,
)
from stream_learner.reports.served_loss import get_served_loss

QUESTIONS = (
    "Is it working and learning?",
    "How well does it predict?",
    "Would a challenger do better?",
)
# Regret is the served learner's loss minus its best expert's. It is acceptable within any of these limits.
MAX_REGRET_FRACTION_OF_BEST = 0.25
MAX_REGRET_FRACTION_OF_BASELINE = 0.05  # so that early mistakes eventually stop counting
MAX_REGRET_MISTAKES = 10
# Without those events, the served learner's catches are missing, and any other learner can seem better.
ENFORCEMENT_NOTE = " Blocked events with no label are not counted."
BOUND_TOLERANCE = 1e-9  # relative: a bound in money is a sum of floats
MIN_POSITIVE_COUNT = 100  # with fewer, learners often find no pattern that is worth a false positive


class StatusChecks(NamedTuple):
    health: StatusCheck
    performance: StatusCheck
    challengers: StatusCheck


def check_live_stream(status: Document) -> StatusChecks:
    return _complete_checks(check_service_health(status), status["metrics"])


def check_replay(metrics: Document) -> StatusChecks:
    return _complete_checks(check_learning_health(metrics), metrics)


def check_performance(metrics: Document) -> StatusCheck:
    """Compare the served loss with its bound, the always-negative baseline and the best expert."""
    if not metrics["labelled"]:
        return StatusCheck("unknown", "Nothing scored yet", "Predictions are scored when labels are learnt.")
    unit, loss, bound, baseline_loss = get_served_loss(metrics)
    bound_text = "no bound" if bound is None else f"a bound of {format_bound(bound, unit)}"
    detail = f"{format_loss(unit, loss).capitalize()}, with {bound_text}."
    if bound is not None and loss > bound * (1 + BOUND_TOLERANCE):
        return StatusCheck("error", "Bound exceeded", detail)
    if has_unknown_block_precision(metrics):
        detail += " Blocks are enforced and none is held out, so there is no baseline to compare with."
        return StatusCheck("unknown", "Precision of blocks is unknown", detail)
    regret, note = (
        (None, ENFORCEMENT_NOTE) if has_enforced_blocks(metrics) else _compare_with_experts(metrics)
    )
    baseline_name = "Cost of never blocking" if unit == "cost" else "Always-negative baseline"
    detail += f" {baseline_name}: {format_amount(baseline_loss)}.{note}"
    if not baseline_loss and not loss:
        return StatusCheck("unknown", "No cost yet" if metrics["positives"] else "No positives yet", detail)
    if metrics["flagged"] and metrics["served"]["precision"] is None:
        return StatusCheck("unknown", "Flagged events have no labels", detail)
    if loss >= baseline_loss:
        return _check_baseline_failure(metrics, detail)
    if regret is None:
        return StatusCheck("unknown" if bound is None else "ok", "Better than the baseline", detail)
    learner = metrics["learners"][metrics["serve"]]
    max_regret = max(
        MAX_REGRET_FRACTION_OF_BEST * (learner[unit] - regret),
        MAX_REGRET_FRACTION_OF_BASELINE * baseline_loss,
        MAX_REGRET_MISTAKES * _compute_loss_per_mistake(learner, unit),
    )
    if regret > max_regret:
        return StatusCheck("warning", "Far behind its best expert", detail)
    return StatusCheck("ok", "Keeps up with its best expert", detail)


def check_challengers(metrics: Document) -> StatusCheck:
    """Compare the served learner with each other learner, on the labels that both have scored."""
    served_learner, unit = metrics["learners"][metrics["serve"]], metrics["served"]["bound_on"]
    challengers = {name: scores for name, scores in metrics["challengers"].items() if scores["labelled"] > 0}
    if not challengers:
        cause = "No label was scored by both the served learner and a challenger."
        cause = cause if metrics["challengers"] else "The stream has only one learner."
        return StatusCheck("unknown", "Nothing to compare", cause)
    loss_per_mistake = _compute_loss_per_mistake(served_learner, unit)
    leads = {name: scores["served_loss"] - scores["loss"] for name, scores in challengers.items()}
    # A mistake count's standard deviation is about its square root, so a smaller lead may be noise.
    significant_names = [
        name
        for name, scores in challengers.items()
        if leads[name] > math.sqrt(max(loss_per_mistake * scores["served_loss"], 0))
    ]
    name = max(significant_names or challengers, key=lambda name: leads[name] / challengers[name]["labelled"])
    scores = challengers[name]
    served_loss = format_amount(scores["served_loss"])
    detail = (
        f"On the {format_count(scores['labelled'], 'label')} scored for both, {name} has "
        f"{format_loss(unit, scores['loss'])} and {metrics['serve']} has {served_loss}."
    )
    if significant_names and has_enforced_blocks(metrics):
        return StatusCheck("unknown", "Not comparable while blocks are enforced", detail + ENFORCEMENT_NOTE)
    if significant_names:
        return StatusCheck("warning", f"{name} is ahead by {format_amount(leads[name])}", detail)
    return StatusCheck("ok", f"No challenger is {'clearly ahead' if leads[name] > 0 else 'ahead'}", detail)


def _complete_checks(health: StatusCheck, metrics: Document | None) -> StatusChecks:
    """Add the other two checks to `health`. They describe the past, so they are `ok` only if `health` is."""
    if metrics is None:
        unknown = StatusCheck("unknown", "Unknown", "The stream's state cannot be read.")
        return StatusChecks(health, unknown, unknown)
    checks = [check_performance(metrics), check_challengers(metrics)]
    for index, check in enumerate(checks):
        if check.severity == "ok" and health.severity != "ok":
            checks[index] = StatusCheck("unknown", f"{check.title}, so far", check.detail)
    return StatusChecks(health, *checks)


def _check_baseline_failure(metrics: Document, detail: str) -> StatusCheck:
    """Report a served loss that is at least the baseline's, with its likely cause."""
    unit, loss, _, baseline_loss = get_served_loss(metrics)
    title = "No better than the baseline" if loss == baseline_loss else "Worse than the baseline"
    if not metrics["flagged"]:
        title, detail = "Flagging nothing", f"{detail} No event was flagged."
    elif metrics["recent_flag_rate"] == 0:
        title, detail = "Flagging nothing", f"{detail} No recent event was flagged."
    if metrics["served"]["overrides"] and metrics["learners"][metrics["serve"]][unit] < baseline_loss:
        overridden = format_count(metrics["served"]["overrides"], "labelled event")
        detail += f" Rules overrode the learner on {overridden}."
    elif metrics["positives"] < MIN_POSITIVE_COUNT:
        detail += (
            f" It has learnt only {format_count(metrics['positives'], 'positive')}, which may be too few."
        )
        detail += " Feed a longer history, or add rules."
    return StatusCheck("error" if unit == "cost" and loss > baseline_loss else "warning", title, detail)


def _compare_with_experts(metrics: Document) -> tuple[float | None, str]:
    """Return the served learner's regret, or None if it has no scored expert, and sentences that show it.

    The leading expert's loss is the one in the bound and in the list of experts. Because of `head_start`, an
    adviser with less weight can be further ahead.
    """
    learner, (unit, served_loss, _, _) = metrics["learners"][metrics["serve"]], get_served_loss(metrics)
    leader, comparisons = learner["best_expert"] or {}, []
    if unit in leader:
        note = ", including labels that were later corrected" if metrics["corrected"] else ""
        text = f" Best expert: {format_amount(leader[unit])}{note}."
        if learner[unit] != served_loss:
            text = f" Served learner alone: {format_amount(learner[unit])}.{text}"
        comparisons.append((learner[unit] - leader[unit], text))
    for name, scores in metrics["challengers"].items():
        if scores["advises"] and not (name == leader.get("name") and unit in leader):
            lead = scores["served_loss"] - scores["loss"]
            if lead > 0:
                comparisons.append((lead, f" Its adviser {name} is ahead by {format_amount(lead)}."))
    return max(comparisons, key=lambda comparison: comparison[0], default=(None, ""))


def _compute_loss_per_mistake(learner: Document, unit: str) -> float:
    return float(learner[unit] / learner["mistakes"]) if learner["mistakes"] > 0 else 1
