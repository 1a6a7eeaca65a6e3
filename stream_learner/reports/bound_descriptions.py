"""Describes a learner's bound in words, and finds the baselines that it can be compared with."""

import textwrap
from typing import NamedTuple

from stream_learner.messages.outputs import Document
from stream_learner.reports.formatting import format_amount, format_bound, format_count, format_loss
from stream_learner.reports.recommendations import learns_positives_early
from stream_learner.reports.served_loss import get_served_loss, uses_stream_costs
from stream_learner.spec.model import Spec

_ELIMINATION_KINDS = ("find_s", "halving")


class RuleLoss(NamedTuple):
    name: str
    loss: float


def describe_bound(metrics: Document, learner_name: str) -> str:
    learner = metrics["learners"][learner_name]
    unit, bound, best_loss = learner["bound_on"], learner["bound"], learner["best_loss"]
    text = f"{learner_name} has {format_loss(unit, learner[unit])}"
    if bound is None:
        if learner["kind"] in _ELIMINATION_KINDS:
            return f"{text} and no bound, because no hypothesis fits every label. Set restart = true for one."
        return f"{text} and no bound. A learner that uses it as an adviser has a bound."
    text += f". Its proven upper bound is {format_bound(bound, unit)}"
    late_flips = learner["late_flips"]
    if best_loss is None:
        text += f", {_describe_bound_condition(learner)}"
        text += f"; label delay accounts for {format_amount(late_flips)} of that" if late_flips else ""
    else:
        regret_bound = format_bound(max(bound - best_loss - late_flips, 0), unit)
        text += f": {format_amount(best_loss)} for {_describe_comparator(learner)}"
        text += f", plus {regret_bound} for learning which is best"
        text += f", plus {format_amount(late_flips)} for label delay" if late_flips else ""
    if learner["labelled"] and bound > (baseline_loss := learner["always_negative"]):
        text += f". The always-negative baseline has {format_amount(baseline_loss)}"
        text += ", so the bound alone does not prove that the learner is better"
    if best_loss is not None and metrics["corrected"]:
        text += ". Expert losses include labels that were later corrected"
    return f"{text}."


def describe_served_predictions(metrics: Document) -> str:
    """Explain why the served predictions differ from the served learner's. Return "" if they do not."""
    unit, loss, bound, _ = get_served_loss(metrics)
    if override_count := metrics["served"]["overrides"]:
        cause = f"Rules overrode the learner on {format_count(override_count, 'labelled event')}"
    elif loss != metrics["learners"][metrics["serve"]][unit]:
        cause = "Other learners were served earlier"
    else:
        return ""
    bound_text = "" if bound is None else f", with a bound of {format_bound(bound, unit)}"
    return f"{cause}: the served predictions have {format_loss(unit, loss)}{bound_text}."


def find_best_rule(metrics: Document, spec: Spec) -> RuleLoss:
    """Return the best of `False` and the leading rule of each pool with the served loss's unit and labels."""
    learners, (unit, _, _, baseline_loss) = metrics["learners"], get_served_loss(metrics)
    own_costs = {learner.name: getattr(learner, "costs", None) or None for learner in spec.learners}
    served_costs = None if uses_stream_costs(metrics) else own_costs.get(metrics["serve"])
    label_count = (learners[metrics["serve"]] if served_costs else metrics)["labelled"]
    rules = [RuleLoss("False", baseline_loss)]
    for name, learner in learners.items():
        leader = learner["best_expert"] or {}
        has_same_labels = (learner["labelled"], learner["always_negative"]) == (label_count, baseline_loss)
        is_rule = unit in leader and leader["name"] not in learners
        if is_rule and has_same_labels and own_costs.get(name) == served_costs:
            rules.append(RuleLoss(leader["name"], leader[unit]))
    return min(rules, key=lambda rule: rule.loss)


def has_unbiased_labels(metrics: Document, spec: Spec, learner_name: str) -> bool:
    """Return False if the learner's labels are clearly a biased sample, which invalidates a PAC bound."""
    learner = metrics["learners"][learner_name]
    has_delay_bias = metrics["out_of_step"] or learns_positives_early(metrics, spec)
    return 0 < learner["positives"] < learner["labelled"] and not has_delay_bias


def _describe_comparator(learner: Document) -> str:
    if learner["kind"] == "fixed_share":
        return "its best sequence of experts"
    return f"its leading expert ({textwrap.shorten(learner['best_expert']['name'], 60)})"


def _describe_bound_condition(learner: Document) -> str:
    if learner["restarts"]:
        return f"given {format_count(learner['restarts'], 'restart')} on labels that no rule fitted"
    if learner["kind"] in _ELIMINATION_KINDS:
        return "provided that one rule fits every label"
    return f"given the loss of {'an OR of its rules' if learner['kind'] == 'winnow' else 'its best expert'}"
