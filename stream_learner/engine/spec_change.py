"""Builds a new stream's state, and carries learners, rules and their counters over to a new spec."""

from collections.abc import Collection

import msgspec

from stream_learner.engine.quarantine import QuarantinedLearner
from stream_learner.features.values import FeatureName
from stream_learner.learners.unbounded_costs import COST_KEYS
from stream_learner.messages.entry import InputEntry
from stream_learner.messages.message import NO_TIME
from stream_learner.migrations.versions import FORMAT_VERSION
from stream_learner.pipeline.learner_errors import catch_learner_errors
from stream_learner.pipeline.prediction import read_bounds
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import RISK_FEATURE, PoolSpec, Spec, WeightedMajoritySpec
from stream_learner.spec.plan import find_kept_learners, find_kept_rules
from stream_learner.state.decision_state import RetiredRule, RuleStats, decode_retired_rules
from stream_learner.state.score_state import LearnerCounters
from stream_learner.state.spec_versions import SpecVersionState
from stream_learner.state.stream_state import MAX_SPEC_HISTORY, AppliedSpec, StreamState

MAX_RETIRED_RULES = 200
MAX_RETIRED_TEXT = 500  # characters. The spec's history has the whole condition.


def encode_initial_state(learner_set: LearnerSet) -> dict[str, bytes]:
    """Return the fields of a new stream's Table.STATE, except its spec."""
    state = StreamState()
    state.decisions.risk_source = "model" if learner_set.rules_read_risk else None
    _register_spec(learner_set, state, kept_learners=(), kept_rules=(), old_features=())
    return state.encode() | {
        "format": b"%d" % FORMAT_VERSION,
        "experts": msgspec.json.encode(learner_set.explain_learners()),
    }


def apply_spec_change(old: LearnerSet, spec: Spec, entry: InputEntry, state: StreamState) -> LearnerSet:
    """Return the learners for `spec`, and update `state`. If this raises, nothing has changed."""
    # The order of the features determines the order of the pools, so the remaining features keep theirs.
    features = {
        name: spec.features[name] for name in (*old.spec.features, *spec.features) if name in spec.features
    }
    new = LearnerSet(msgspec.structs.replace(spec, features=features), state.spec.feature_types)
    kept_learners = find_kept_learners(old.spec, spec)
    for name in kept_learners:
        if isinstance(old.learners[name], QuarantinedLearner):
            new.replace_learner(name, old.learners[name])
        else:
            with catch_learner_errors(name, "saving"):
                new.learners[name].load_state(old.learners[name].dump_state())
    _change_decision_state(old, new, state)
    kept_rules = find_kept_rules(old.spec, spec)
    _retire_rules(old.spec, spec, kept_rules, entry.arrival_time, state)
    _register_spec(new, state, kept_learners, kept_rules, set(old.input_features))
    watermark = None if state.join.watermark.time_ms == NO_TIME else state.join.watermark.time_ms
    applied = AppliedSpec(entry.id.decode(), watermark, state.join.counters.events, state.scores.labelled)
    state.spec.applied_specs = [*state.spec.applied_specs, applied][-MAX_SPEC_HISTORY:]
    return new


def describe_spec_version(spec: Spec, state: StreamState) -> SpecVersionState:
    return SpecVersionState(
        learner_uids={name: learner.uid for name, learner in state.scores.learners.items()},
        served_learner=spec.served_learner,
        rule_uids=[rule.uid for rule in state.rules.values()],
        risk_learner=spec.risk_learner,
        amount_feature=spec.amount,
        holdout=spec.holdout,
        has_costs=spec.costs is not None,
    )


def _change_decision_state(old: LearnerSet, new: LearnerSet, state: StreamState) -> None:
    decisions, costs = state.decisions, state.scores.costs
    if not new.rules_read_risk:
        decisions.risk_source = None
    elif not old.rules_read_risk:  # a name that the old spec read as a feature keeps that meaning
        decisions.risk_source = "feature" if RISK_FEATURE in old.input_features else "model"
    if (old.spec.costs is None) != (new.spec.costs is None):  # these change their unit
        decisions.top_risks, costs.positive_bins, costs.negative_bins = b"", {}, {}
    for key, mean_and_count in zip(COST_KEYS, decisions.cost_means, strict=False):
        if getattr(old.spec.costs, key, None) != getattr(new.spec.costs, key, None):
            mean_and_count[1] = 0.0  # the old mean applies until the new expression has a value


def _retire_rules(
    old: Spec, new: Spec, kept_rules: Collection[str], time_ms: int, state: StreamState
) -> None:
    new_names = {rule.name for rule in new.rules}
    retired = [
        RetiredRule(
            rule.name,
            rule.when if len(rule.when) <= MAX_RETIRED_TEXT else rule.when[:MAX_RETIRED_TEXT] + "...",
            time_ms,
            rule.name in new_names,
            state.rules[rule.name],
        )
        for rule in old.rules
        if rule.name not in kept_rules
    ]
    if retired:
        retired += decode_retired_rules(state.spec.retired_rules)
        state.spec.retired_rules = msgspec.msgpack.encode(retired[:MAX_RETIRED_RULES])


def _register_spec(
    learner_set: LearnerSet,
    state: StreamState,
    kept_learners: Collection[str],
    kept_rules: Collection[str],
    old_features: Collection[FeatureName],
) -> None:
    spec, spec_state, learners, rules = learner_set.spec, state.spec, {}, {}
    spec_state.served_learner, spec_state.has_amount = spec.served_learner, spec.amount is not None
    spec_state.enforced = None if spec.enforced == "auto" else spec.enforced
    spec_state.feature_types = learner_set.schema.feature_types
    for learner_spec, (name, learner) in zip(spec.learners, learner_set.learners.items(), strict=True):
        if name in kept_learners:
            counters = state.scores.learners[name]
        else:
            counters = LearnerCounters(spec_state.allocate_uid(), learner_spec.kind)
            counters.has_costs = isinstance(learner_spec, WeightedMajoritySpec) and bool(learner_spec.costs)
            counters.bounds_stream_costs = spec.get_vote_costs(learner_spec) is not None
        counters.expert_count, counters.bounds = learner.expert_count, read_bounds(learner)
        learners[name] = counters
        if name == spec.served_learner:
            spec_state.advisers = learner_spec.advisers if isinstance(learner_spec, PoolSpec) else []
    last_versions = {
        old.name: old.stats.version for old in decode_retired_rules(spec_state.retired_rules)[::-1]
    }
    last_versions |= {name: stats.version for name, stats in state.rules.items()}
    for rule in spec.rules:
        rules[rule.name] = (
            state.rules[rule.name]
            if rule.name in kept_rules
            else RuleStats(spec_state.allocate_uid(), rule.then, version=last_versions.get(rule.name, 0) + 1)
        )
        rules[rule.name].mode = rule.mode
    state.rules = rules
    state.scores.replace_learners(learners, state.decisions.serving_uids)
    state.scores.costs.served_uid = learners[spec.served_learner].uid if spec.costs else None
    state.decisions.serving_uids = [
        learner.uid for learner in learners.values() if learner.uid in state.decisions.serving_uids
    ]
    state.monitoring.replace_features(old_features, learner_set.input_features, state.join.counters.events)
