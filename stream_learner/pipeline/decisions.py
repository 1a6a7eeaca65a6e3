"""The decision step: turns the learners' scores into allow, review or block, with a risk and reasons."""

import bisect

import numpy as np
from msgspec import Struct

from stream_learner.advisers.boosted import Boosted
from stream_learner.jit import compile_kernel
from stream_learner.pipeline.costs import EventCosts
from stream_learner.pipeline.decision_rules import add_positive_amounts, apply_rules
from stream_learner.pipeline.learner_errors import catch_learner_errors
from stream_learner.pipeline.prediction import LearnerOutputs
from stream_learner.pipeline.review_selection import hash_to_unit_interval, select_reviews
from stream_learner.pipeline.steps import StepBatch
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import RISK_FEATURE
from stream_learner.state.decision_state import DecisionState, RuleStats
from stream_learner.state.records import RISK_UNITS, Decision, DecisionDetails
from stream_learner.state.spec_versions import SpecVersions


class Decisions(Struct):
    """The decisions on a batch's new events."""

    headers: np.ndarray
    details: dict[int, DecisionDetails]  # by index in `headers`


class Decider:
    """Decides under one version of a spec. It is the only writer of `state` and `rules`."""

    def __init__(
        self,
        learner_set: LearnerSet,
        versions: SpecVersions,
        state: DecisionState,
        rules: dict[str, RuleStats],
    ) -> None:
        self._learner_set, self._versions, self._state, self._rules = learner_set, versions, state, rules
        self._spec, names = learner_set.spec, list(learner_set.learners)
        self._served_index, self._risk_index = map(
            names.index, (self._spec.served_learner, self._spec.risk_learner)
        )
        self._served_uid = versions.current.learner_uids[self._spec.served_learner]

    def make_decisions(
        self,
        steps: StepBatch,
        outputs: LearnerOutputs,
        costs: EventCosts,
        stored_details: dict[int, DecisionDetails],
        list_matches: np.ndarray | None,
    ) -> Decisions:
        spec, state, new_steps = self._spec, self._state, steps.prediction_steps
        headers = steps.headers.take(new_steps)
        _write_votes(
            outputs.scores, outputs.served_votes, self._served_index, self._risk_index, new_steps, headers
        )
        is_decided_by_rule, details = np.zeros(len(headers), bool), {}
        if self._rules:
            fired_rules = _find_fired_rules(steps, headers, list_matches, self._learner_set, state)
            flags = outputs.served_votes[self._served_index]
            results = apply_rules(
                steps.updates, fired_rules, flags, costs.amount_cents, stored_details, self._rules
            )
            for step, (decision, event_details) in results.items():
                details[event := bisect.bisect_left(new_steps, step)] = event_details
                headers["decision"][event], is_decided_by_rule[event] = (
                    decision,
                    event_details.is_decided_by_rule,
                )
            if len(steps.label_updates.steps):
                add_positive_amounts(steps, costs.amount_cents, self._versions, self._rules)
        if not len(headers):
            return Decisions(headers, details)

        if spec.review:
            missed_costs = (
                None
                if costs.stream_costs is None or not spec.costs
                else costs.stream_costs[:, 1].take(new_steps)
            )
            is_eligible = ~(is_decided_by_rule | (headers["decision"] == Decision.BLOCK.value))
            headers["decision"][select_reviews(headers, is_eligible, spec.review, state, missed_costs)] = (
                Decision.REVIEW.value
            )
        flagged, reviewed, held_out = _finish_blocks(
            headers, is_decided_by_rule, spec.enforced is True, float(spec.holdout)
        )
        if flagged or reviewed:
            explained = headers["decision"].nonzero()[0]
            reasons = _compute_reasons(steps, new_steps[explained], self._learner_set)
            for event, features in zip(explained.tolist(), reasons, strict=True):
                if features:
                    details.setdefault(event, DecisionDetails([])).reasons += features
        if details:
            headers["has_details"][list(details)] = True
        state.flagged += flagged
        state.reviewed += reviewed
        state.held_out += held_out
        state.last_prediction_time = headers["event_time"].item(-1)
        if self._served_uid not in state.serving_uids:
            state.serving_uids.append(self._served_uid)
        return Decisions(headers, details)


@compile_kernel(allocates=False)
def _write_votes(
    scores: np.ndarray,
    votes: np.ndarray,
    served_index: int,
    risk_index: int,
    steps: np.ndarray,
    headers: np.ndarray,
) -> None:
    """Write the learners' outputs at `steps` to `headers`. The score of a model that raised is NaN."""
    for event in range(len(steps)):
        header, step = headers[event], steps[event]
        score, risk = scores[served_index, step], scores[risk_index, step]
        header.score, header.risk = (
            score if score > 0 else 0.0,
            np.rint(risk * RISK_UNITS) if risk > 0 else 0.0,
        )
        header.decision = Decision.BLOCK if votes[served_index, step] else Decision.ALLOW
        header.votes, header.has_details = 0, False
        for learner in range(len(votes)):
            header.votes |= np.int64(votes[learner, step]) << learner


@compile_kernel(allocates=False)
def _finish_blocks(
    headers: np.ndarray, is_decided_by_rule: np.ndarray, is_enforced: bool, holdout: float
) -> tuple[int, int, int]:
    """Mark each block as enforced or held out. Return the numbers of blocks, reviews and held-out blocks."""
    flagged = reviewed = held_out = 0
    for event in range(len(headers)):
        header = headers[event]
        header.prediction = header.decision == Decision.BLOCK
        flagged, reviewed = flagged + header.prediction, reviewed + (header.decision == Decision.REVIEW)
        if (
            header.prediction
            and not is_decided_by_rule[event]
            and hash_to_unit_interval(header.sequence_number) < holdout
        ):
            header.decision, held_out = Decision.HELD_OUT, held_out + 1
        elif header.prediction and is_enforced:
            header.decision = Decision.ENFORCED_BLOCK
    return flagged, reviewed, held_out


def _find_fired_rules(
    steps: StepBatch,
    headers: np.ndarray,
    list_matches: np.ndarray | None,
    learner_set: LearnerSet,
    state: DecisionState,
) -> dict[int, list[int]]:
    """Return the indices of the rules that fire on each new event, by step."""
    fired_rules: dict[int, list[int]] = {}
    if len(new_steps := steps.prediction_steps):
        matrix = steps.inputs.matrix[new_steps]
        if state.risk_source == "model":
            _fill_risks(matrix[:, learner_set.schema.column_indices[RISK_FEATURE]], headers, state)
        if list_matches is not None:
            matrix = np.hstack([matrix, list_matches])
        events, rules = learner_set.decision_circuit.evaluate_sparse(matrix)
        for step, rule in zip(new_steps[events].tolist(), rules.tolist(), strict=True):
            fired_rules.setdefault(step, []).append(rule)
    return fired_rules


def _fill_risks(column: np.ndarray, headers: np.ndarray, state: DecisionState) -> None:
    """Write the model's risks to `column`, up to the first event whose producer sent a `risk` of its own."""
    sent_indices = np.flatnonzero(~np.isnan(column))
    if len(sent_indices):
        state.risk_source = "feature"
    stop = sent_indices.min(initial=len(column))
    column[:stop] = headers["risk"][:stop] / RISK_UNITS


def _compute_reasons(
    steps: StepBatch, selected_steps: np.ndarray, learner_set: LearnerSet
) -> list[list[str]]:
    """Return the features that raised the risk most at `selected_steps`, if a learner can attribute it."""
    names = list(learner_set.learners)
    for name in [learner_set.spec.risk_learner, *names]:
        learner, participates = learner_set.learners[name], steps.inputs.participation[names.index(name)]
        if isinstance(learner, Boosted):
            with catch_learner_errors(name, "computing reasons"):
                learner_steps = participates.cumsum()[selected_steps] - 1
                return learner.compute_reasons(steps.inputs.matrix[selected_steps], learner_steps)
    return [[] for _ in selected_steps]
