"""Applies a spec's allow, block and review rules, and updates their statistics."""

from collections.abc import Container

import numpy as np

from stream_learner.messages.message import NO_LABEL, POSITIVE
from stream_learner.pipeline.steps import StepBatch
from stream_learner.state.decision_state import RuleStats
from stream_learner.state.predictions import ACTIONS
from stream_learner.state.records import Decision, DecisionDetails
from stream_learner.state.spec_versions import SpecVersions

MAX_DISAGREEMENTS = 20  # the latest labelled ones decide whether an `earned` rule is on


def apply_rules(
    updates: np.ndarray,
    fired_rules: dict[int, list[int]],
    learner_flags: np.ndarray,
    amount_cents: np.ndarray,
    stored_details: dict[int, DecisionDetails],
    rules: dict[str, RuleStats],
) -> dict[int, tuple[Decision, DecisionDetails]]:
    """Return the decision and its details for each step in `fired_rules`, which maps steps to rule indices.

    Steps are processed in order, because a label can enable an `earned` rule before the next event.
    """
    if not (fired_rules or stored_details):
        return {}
    named_rules, rules_by_uid = list(rules.items()), {rule.uid: rule for rule in rules.values()}
    details, results, record_indices = dict(stored_details), {}, updates["record_index"]
    selected = {*details, *record_indices[list(fired_rules)].tolist()}
    steps = np.flatnonzero(list(map(selected.__contains__, record_indices.tolist())))
    columns = (updates[name][steps].tolist() for name in ("record_index", "retracted_label", "learnt_label"))
    for step, index, retracted_label, learnt_label in zip(steps.tolist(), *columns, strict=True):
        if step in fired_rules:
            results[step] = _decide_event(
                [named_rules[rule] for rule in fired_rules[step]], bool(learner_flags[step])
            )
            details[index] = results[step][1]
        for label, sign in ((retracted_label, -1), (learnt_label, 1)):
            if label != NO_LABEL:
                for rule in filter(None, map(rules_by_uid.get, details[index].fired_rules)):
                    _score_rule(rule, details[index], label == POSITIVE, sign, int(amount_cents[step]))
    return results


def add_positive_amounts(
    steps: StepBatch, amount_cents: np.ndarray, versions: SpecVersions, rules: dict[str, RuleStats]
) -> None:
    """Add each positive's amount to the rules that were in the spec when its event was served."""
    indices, labels, signs = steps.label_updates
    for version, selection in versions.group_records(steps.headers[indices]):
        if cents := int((signs * amount_cents[indices] * labels)[selection].sum()):
            uids = set(version.rule_uids)
            for rule in rules.values():
                rule.positive_cents += cents if rule.uid in uids else 0


def _decide_event(
    fired: list[tuple[str, RuleStats]], learner_flagged: bool
) -> tuple[Decision, DecisionDetails]:
    actions = {name: rule.action for name, rule in fired if rule.is_enabled}
    decision = _combine_actions(actions.values(), learner_flagged)
    deciding_rules = [name for name, action in actions.items() if action == ACTIONS[decision]]
    details = DecisionDetails(
        deciding_rules, learner_flagged=learner_flagged, is_decided_by_rule=bool(deciding_rules)
    )
    details.is_override = (decision == Decision.BLOCK) != learner_flagged
    for name, rule in fired:
        others = [action for other_name, action in actions.items() if other_name != name]
        rule.fired += 1
        details.fired_rules.append(rule.uid)
        if _combine_actions([*others, rule.action], learner_flagged) != _combine_actions(
            others, learner_flagged
        ):
            rule.changed += 1
            details.changing_rules.append(rule.uid)
    return decision, details


def _combine_actions(actions: Container[str], learner_flagged: bool) -> Decision:
    """The precedence is: allow rules, block rules, the served learner, review rules."""
    if "allow" in actions:
        return Decision.ALLOW
    if "block" in actions or learner_flagged:
        return Decision.BLOCK
    return Decision.REVIEW if "review" in actions else Decision.ALLOW


def _score_rule(rule: RuleStats, details: DecisionDetails, is_positive: bool, sign: int, cents: int) -> None:
    is_correct = is_positive != (rule.action == "allow")
    rule.correct += sign * is_correct
    rule.incorrect += sign * (not is_correct)
    if rule.uid in details.changing_rules:
        rule.changed_correct += sign * is_correct
        rule.changed_incorrect += sign * (not is_correct)
    rule.fired_positive_cents += sign * cents * is_positive
    rule.fired_negative_cents += sign * cents * (not is_positive)
    if sign > 0 and details.learner_flagged == (rule.action == "allow"):
        rule.disagreements = [*rule.disagreements, is_correct][-MAX_DISAGREEMENTS:]
