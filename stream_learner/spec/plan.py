"""Determines what a spec change keeps, from the two specs alone. No learner is built."""

from collections.abc import Sequence

from msgspec import UNSET, Struct, UnsetType, field, structs

from stream_learner.errors import Conflict
from stream_learner.spec import model
from stream_learner.spec.model import Spec
lazy from stream_learner.rules.hashing import hash_rule

# `head_start` only affects the initial weights.
_EDITABLE_KEYS = ("advisers", "rules", "conjunctions", "head_start")


class Plan(Struct):
    """The effect of a spec change. Each list names learners, then profiles, then rules."""

    kept: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    restarted: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    created: bool = False  # the stream is new
    removed_rules: list[str] = field(default_factory=list)  # the decision rules among `removed`
    removed_voting_rules: dict[str, list[str]] = field(default_factory=dict)  # by learner
    removed_aggregates: dict[str, list[str]] = field(default_factory=dict)  # by kept profile
    # The label windows that the change would end. `state/window_counts.py` counts them.
    expired_events: int = 0  # pending events
    expired_settled_events: int = 0  # assumed negatives, which could no longer get a label
    expired_early_labels: int = 0  # labels that wait for their events
    settled_events: int = 0  # pending events that would become assumed negatives, but keep their windows
    version: int | UnsetType = UNSET  # of the spec, once a stream in Redis has stored it


def plan_spec_change(old: Spec | None, new: Spec) -> Plan:
    if old is None:
        return Plan(added=_get_names([*new.learners, *new.profiles, *new.rules]), created=True)
    old_keys = {profile.name: profile.by for profile in old.profiles}
    kept_profiles = {profile.name for profile in new.profiles if old_keys.get(profile.name) == profile.by}
    plan = Plan()
    for old_names, new_names, kept_names in [
        (_get_names(old.learners), _get_names(new.learners), find_kept_learners(old, new)),
        (_get_names(old.profiles), _get_names(new.profiles), kept_profiles),
        (_get_names(old.rules), _get_names(new.rules), find_kept_rules(old, new)),
    ]:
        plan.kept += [name for name in new_names if name in kept_names]
        plan.added += [name for name in new_names if name not in old_names]
        plan.restarted += [name for name in new_names if name in old_names and name not in kept_names]
        plan.removed += [name for name in old_names if name not in new_names]
    new_rule_names = set(_get_names(new.rules))
    plan.removed_rules = [name for name in _get_names(old.rules) if name not in new_rule_names]
    plan.removed_voting_rules = _find_removed_voting_rules(old, new)
    plan.removed_aggregates = _find_removed_aggregates(old, new, kept_profiles)
    return plan


def require_confirmation(old: Spec, new: Spec, plan: Plan, *, restart: bool, force: bool) -> None:
    """Raise Conflict if `plan` resets a learner without `restart`, or ends label windows without `force`."""
    lost_names, conflicts = set(_get_names(old.learners)) - find_kept_learners(old, new), []
    if not restart and (restarted := [name for name in _get_names(new.learners) if name in lost_names]):
        conflicts.append(
            f"{', '.join(map(repr, restarted))} cannot keep the learnt state under the new spec: to restart "
            "these learners and keep the others, send the spec again with ?restart=true or --restart"
        )
    counts = {
        "pending events": plan.expired_events,
        "assumed negatives": plan.expired_settled_events,
        "early labels": plan.expired_early_labels,
    }
    if not force and (losses := [f"{count:,} {name}" for name, count in counts.items() if count]):
        conflicts.append(
            f"changing label_window from {old.label_window} to {new.label_window} would end the windows of "
            f"{' and '.join(losses)}, whose labels would be lost: to confirm, send the spec again with "
            "?force=true or --force"
        )
    if conflicts:
        raise Conflict("; ".join(conflicts))


def find_kept_learners(old: Spec, new: Spec) -> set[str]:
    old_learners = {learner.name: learner for learner in old.learners}
    is_same_grid = old.features == new.features
    return {
        learner.name
        for learner in new.learners
        if learner.name in old_learners
        and _can_keep_state(old_learners[learner.name], learner, is_same_grid)
        and old.get_vote_costs(old_learners[learner.name]) == new.get_vote_costs(learner)
    }


def find_kept_rules(old: Spec, new: Spec) -> set[str]:
    """Return the names of the rules that keep their statistics: their condition and action are unchanged."""
    old_rules = {rule.name: (hash_rule(rule.when), rule.then) for rule in old.rules}
    return {rule.name for rule in new.rules if old_rules.get(rule.name) == (hash_rule(rule.when), rule.then)}


def _find_removed_voting_rules(old: Spec, new: Spec) -> dict[str, list[str]]:
    """A rule that is only reformatted keeps its weight, so it is not removed."""
    old_rules, new_rules = (
        {learner.name: learner.rules for learner in spec.learners if isinstance(learner, model.PoolSpec)}
        for spec in (old, new)
    )
    removed_rules = {}
    for name, rules in old_rules.items():
        if rules != new_rules.get(name):
            kept_hashes = set(map(hash_rule, new_rules.get(name, ())))
            removed_rules[name] = [rule for rule in rules if hash_rule(rule) not in kept_hashes]
    return {name: rules for name, rules in removed_rules.items() if rules}


def _find_removed_aggregates(old: Spec, new: Spec, kept_profiles: set[str]) -> dict[str, list[str]]:
    new_profiles = {profile.name: profile for profile in new.profiles}
    removed_aggregates = {
        profile.name: [
            f"{key}: {value}"
            for key in ("numbers", "half_lives", "distinct", "location")
            for value in getattr(profile, key)
            if value not in getattr(new_profiles[profile.name], key)
        ]
        for profile in old.profiles
        if profile.name in kept_profiles
    }
    return {name: aggregates for name, aggregates in removed_aggregates.items() if aggregates}


def _get_names(sections: Sequence[model.LearnerSpec | model.ProfileSpec | model.RuleSpec]) -> list[str]:
    return [section.name for section in sections]


def _can_keep_state(old: model.LearnerSpec, new: model.LearnerSpec, is_same_grid: bool) -> bool:
    if type(old) is not type(new):
        return False
    if isinstance(new, model.WeightedMajoritySpec | model.FixedShareSpec):
        return structs.replace(old, **{key: getattr(new, key) for key in _EDITABLE_KEYS}) == new
    if isinstance(new, model.ColumnModelSpec):
        return True
    reads_grid = not isinstance(new, model.PoolSpec) or bool(new.conjunctions)
    return old == new and (is_same_grid or not reads_grid)
