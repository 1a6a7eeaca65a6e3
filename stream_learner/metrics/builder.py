"""Builds a stream's metrics, and one event's status, from the stored state."""

from typing import Any

import numpy as np
from msgspec import UNSET, structs

from stream_learner.messages.message import (
    ACTION_NAMES,
    ALLOWED,
    BLOCKED,
    NEGATIVE,
    NO_TIME,
    POSITIVE,
    VERDICT,
)
from stream_learner.metrics import schemas
from stream_learner.metrics.history import build_precision_recall_curve
from stream_learner.state.bit_window import WINDOW_SIZE
from stream_learner.state.decision_state import RetiredRule, RuleStats, decode_retired_rules
from stream_learner.state.exact_sum import get_total
from stream_learner.state.join_state import has_reports
from stream_learner.state.loading import StoredEvent
from stream_learner.state.predictions import build_prediction
from stream_learner.state.records import (
    PREVIOUS_NEGATIVE,
    PREVIOUS_POSITIVE,
    PREVIOUS_VERDICT,
    FeatureRetention,
    RecordStatus,
    decode_features,
)
from stream_learner.state.score_state import SERVED_UID, WEIGHT_UNITS, LearnerCounters, WeightedOutcomes
from stream_learner.state.stream_state import StreamState

OUT_OF_STEP_DELAYS = 5  # consecutive delayed labels, with none learnt between them
STATUS_NAMES = {status: status.name.lower() for status in RecordStatus} | {
    RecordStatus.DELAYED: "maturing",
    RecordStatus.SETTLED: "assumed_negative",
}


def build_metrics(stream_name: str, state: StreamState) -> schemas.Metrics:
    counters, decisions, scores, monitoring = (
        state.join.counters,
        state.decisions,
        state.scores,
        state.monitoring,
    )
    watermark, blocked = state.join.watermark.time_ms, decisions.flagged - decisions.held_out
    bucket_count, rewind_limit = max(map(len, state.join.label_delays)), state.join.watermark.rewind_limit_ms
    curve = build_precision_recall_curve(scores)
    return schemas.Metrics(
        stream=stream_name,
        clock=None if watermark == NO_TIME else watermark,
        rewind_limit=None if rewind_limit == NO_TIME else rewind_limit,
        latest_event=None if counters.latest_event_ms == NO_TIME else counters.latest_event_ms,
        events=counters.events,
        late_events=sum(state.join.event_lateness),
        event_lateness=state.join.event_lateness,
        blocks_enforced=_get_enforcement(state),
        flagged=decisions.flagged,
        recent_flag_rate=monitoring.recent_flags.get_rate(counters.events),
        labelled=scores.labelled,
        positives=scores.positives,
        pending=counters.events - scores.labelled - counters.dropped - state.join.erased_pending,
        maturing=counters.maturing,
        held_back=counters.delayed,
        out_of_step=state.join.gate.consecutive_delays >= OUT_OF_STEP_DELAYS,
        unlearnt=counters.unlearnt,
        reported=schemas.ReportedPositives(counters.maturing_positives, counters.flagged_maturing_positives),
        corrected=counters.corrected,
        dropped=counters.dropped,
        expired=counters.expired,
        duplicates=counters.duplicates,
        early_labels=counters.early_labels,
        late_positives=counters.late_positives,
        unmatched=monitoring.unmatched,
        too_late=monitoring.too_late,
        lost_labels=schemas.LostLabels(monitoring.lost_positives, monitoring.last_lost_label_time),
        rejected=monitoring.rejected,
        recent_rejection_rate=monitoring.recent_rejections.get_rate(monitoring.messages),
        learnt_at=scores.last_learn_time if scores.learnt else None,
        serve=state.spec.served_learner,
        served=_build_served_metrics(state),
        decisions=schemas.DecisionCounts(
            counters.events - decisions.reviewed - blocked, decisions.reviewed, blocked
        ),
        held_out=decisions.held_out,
        review=schemas.ReviewMetrics(
            scores.reviewed_labelled, scores.reviewed_positives, counters.verdicts, counters.overturned
        ),
        average_precision=float(np.diff(curve.recall, prepend=0) @ curve.precision) if curve.recall else None,
        rules={name: _build_rule_metrics(rule, state.spec.has_amount) for name, rule in state.rules.items()},
        retired_rules=[
            _build_retired_rule_metrics(rule, state.spec.has_amount)
            for rule in decode_retired_rules(state.spec.retired_rules)
        ],
        risk_source=decisions.risk_source,
        missing_features=[
            str(name)
            for name, missing in monitoring.missing_features.items()
            if counters.events - missing.first_event >= (WINDOW_SIZE if missing.was_seen else 1)
        ],
        learners={name: _build_learner_metrics(learner, state) for name, learner in scores.learners.items()},
        challengers={
            name: _build_challenger_metrics(name, state)
            for name in scores.learners
            if name != state.spec.served_learner
        },
        lateness=schemas.LabelDelays(
            *(histogram + [0] * (bucket_count - len(histogram)) for histogram in state.join.label_delays)
        ),
    )


def build_event_status(event: StoredEvent) -> schemas.EventStatus:
    header, features = event.header[0], None
    prediction: dict[str, Any] = {"id": event.id, "prediction": None, "score": None, "learners": {}}
    if event.version:
        prediction = structs.asdict(build_prediction(event.id, event.header, event.version, event.details))
    if header["retention"] != FeatureRetention.DISCARDED:
        numeric_names = event.state.spec.numeric_features[: header["numeric_count"]]
        features = decode_features([event.record], event.header["numeric_count"], numeric_names)[0]
    status = STATUS_NAMES[header["status"]]
    return schemas.EventStatus(
        **prediction,
        status=status,
        x=features,
        label=False
        if status == "assumed_negative"
        else {NEGATIVE: False, POSITIVE: True}.get(header["label"]),
        revision=int(header["revision"]),
        is_verdict=bool(header["flags"] & VERDICT),
        previous_label={PREVIOUS_NEGATIVE: False, PREVIOUS_POSITIVE: True}.get(
            header["flags"] & (PREVIOUS_NEGATIVE | PREVIOUS_POSITIVE)
        ),
        previous_is_verdict=bool(header["flags"] & PREVIOUS_VERDICT),
        action=ACTION_NAMES[header["flags"] & (BLOCKED | ALLOWED)],
        predicted_at=int(header["event_time"]) if event.version else None,
        labelled_at=None if header["labelled_at"] == NO_TIME else int(header["labelled_at"]),
    )


def _get_enforcement(state: StreamState) -> bool | None:
    evidence = state.join.enforcement
    if state.spec.enforced is not None:
        return state.spec.enforced
    if has_reports(evidence.open_block_positives, evidence.open_block_risk):
        return False
    return None if evidence.next_check_ms == NO_TIME else evidence.is_enforced


def _build_served_metrics(state: StreamState) -> schemas.ServedMetrics:
    scores = state.scores
    serving_uids = state.decisions.serving_uids
    if not state.join.counters.events:
        serving_uids = [scores.learners[state.spec.served_learner].uid]
    bound = scores.sum_bounds(learner for learner in scores.learners.values() if learner.uid in serving_uids)
    false_negatives = scores.served_false_negatives
    false_positives = scores.served_mistakes - false_negatives
    served = schemas.ServedMetrics(
        mistakes=scores.served_mistakes,
        bound=None if bound is None else bound + scores.overrides,
        overrides=scores.overrides,
        **_estimate_quality(state, SERVED_UID, scores.positives, false_negatives, false_positives),
    )
    costs, learner = scores.costs, scores.learners[state.spec.served_learner]
    if costs.is_enabled:
        served.bound_on, served.bound, served.cost = "cost", scores.served_cost_bound, get_total(costs.served)
        served.always_negative, served.override_cost = map(
            get_total, (costs.always_negative, costs.overrides)
        )
    elif learner.has_costs:  # its own costs, on the labels that it has had
        served.bound_on, served.bound = "cost", None
        served.cost, served.always_negative = learner.cost + learner.served_excess, learner.always_negative
    return served


def _estimate_quality(
    state: StreamState, uid: int, positives: int, false_negatives: int, false_positives: int
) -> dict[str, Any]:
    """Return the fields `precision`, `recall` and `money`, with held-out labels at their weights."""
    outcomes = state.scores.outcomes.get(uid) or WeightedOutcomes()
    true_positives = WEIGHT_UNITS * (positives - false_negatives) + outcomes.true_positives
    flagged = true_positives + WEIGHT_UNITS * false_positives + outcomes.false_positives
    all_positives = true_positives + WEIGHT_UNITS * false_negatives + outcomes.false_negatives
    money = _build_money(
        outcomes.missed_cents - outcomes.reviewed_positive_cents,
        outcomes.blocked_cents,
        outcomes.reviewed_positive_cents,
        outcomes.reviewed_negative_cents,
    )
    return {
        "precision": true_positives / flagged if flagged else None,
        "recall": true_positives / all_positives if all_positives else None,
        "money": money if state.spec.has_amount else UNSET,
    }


def _build_challenger_metrics(name: str, state: StreamState) -> schemas.ChallengerMetrics:
    learners = state.scores.learners
    served, challenger = learners[state.spec.served_learner], learners[name]
    comparison = state.scores.get_comparison(served, challenger)
    losses: tuple[float, float] = comparison.loss, comparison.baseline_loss
    if state.scores.costs.is_enabled:
        first_uid = max(served.uid, challenger.uid)
        losses = challenger.get_stream_cost(first_uid), served.get_stream_cost(first_uid)
    return schemas.ChallengerMetrics(comparison.labelled, *losses, name in state.spec.advisers)


def _build_money(
    missed_cents: int, blocked_cents: int, reviewed_positive_cents: int = 0, reviewed_negative_cents: int = 0
) -> schemas.Money:
    reviewed_cents = reviewed_positive_cents + reviewed_negative_cents
    return schemas.Money(
        missed_cents / 100, blocked_cents / 100, reviewed_cents / 100, reviewed_positive_cents / 100
    )


def _build_retired_rule_metrics(rule: RetiredRule, has_amount: bool) -> schemas.RetiredRuleMetrics:
    return schemas.RetiredRuleMetrics(
        **structs.asdict(structs.replace(_build_rule_metrics(rule.stats, has_amount), on=False)),
        name=rule.name,
        when=rule.when,
        retired_at=rule.retired_at,
        replaced=rule.is_replaced,
    )


def _build_rule_metrics(rule: RuleStats, has_amount: bool) -> schemas.RuleMetrics:
    missed_cents = rule.positive_cents - rule.fired_positive_cents
    if rule.action == "allow":
        money = _build_money(rule.fired_positive_cents, 0)
    elif rule.action == "review":
        money = _build_money(missed_cents, 0, rule.fired_positive_cents, rule.fired_negative_cents)
    else:
        money = _build_money(missed_cents, rule.fired_negative_cents)
    return schemas.RuleMetrics(
        then=rule.action,
        mode=rule.mode,
        on=rule.is_enabled,
        fired=rule.fired,
        labelled=rule.correct + rule.incorrect,
        right=rule.correct,
        wrong=rule.incorrect,
        changed=rule.changed,
        changed_right=rule.changed_correct,
        changed_wrong=rule.changed_incorrect,
        money=money if has_amount else UNSET,
        version=rule.version,
    )


def _build_learner_metrics(learner: LearnerCounters, state: StreamState) -> schemas.LearnerMetrics:
    bounds, best_expert = learner.bounds, None
    bounds_costs = learner.has_costs or learner.bounds_stream_costs
    stream_cost = learner.get_stream_cost() if state.scores.costs.is_enabled else UNSET
    if bounds.best_expert is not None:
        loss: Any = UNSET if bounds.best_expert_loss is None else bounds.best_expert_loss
        best_expert = schemas.BestExpert(bounds.best_expert, **{"cost" if bounds_costs else "mistakes": loss})
    return schemas.LearnerMetrics(
        kind=learner.kind,
        labelled=learner.labelled,
        positives=learner.positives,
        mistakes=learner.mistakes,
        false_positives=learner.false_positives,
        false_negatives=learner.false_negatives,
        recent_error_rate=learner.recent_mistakes.get_rate(learner.learnt),
        bound=learner.bound,
        classical_bound=bounds.classical_bound,
        tight_bound=bounds.tight_bound,
        dissent=bounds.dissent,
        best_loss=bounds.comparator_loss,
        late_flips=learner.flip_loss,
        bound_on="cost" if bounds_costs else "mistakes",
        cost=learner.cost if learner.has_costs else stream_cost,
        always_negative=learner.always_negative_loss,
        restarts=bounds.restarts,
        experts=learner.expert_count,
        best_expert=best_expert,
        errors=learner.error_count,
        last_error=learner.last_error,
        set_aside=learner.quarantine_reason,
        **_estimate_quality(
            state, learner.uid, learner.positives, learner.false_negatives, learner.false_positives
        ),
    )
