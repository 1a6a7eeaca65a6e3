"""The scores that need no history: learner comparisons, the risk histograms, holdout estimates and money."""

import itertools

import numpy as np

from stream_learner.jit import compile_kernel
from stream_learner.pipeline.cost_scoring import add_threshold_costs
from stream_learner.pipeline.prediction import LearnerOutputs
from stream_learner.pipeline.score_deltas import add_to_counters, add_values
from stream_learner.pipeline.steps import LabelUpdates, StepBatch
from stream_learner.state.records import RISK_UNITS, Decision, DecisionDetails
from stream_learner.state.score_state import (
    BINS_PER_THRESHOLD,
    RISK_BIN_FLOORS,
    RISK_BINS,
    SERVED_UID,
    WEIGHT_UNITS,
    LearnerComparison,
    ScoreState,
    WeightedOutcomes,
)
from stream_learner.state.spec_versions import SpecVersions

_RISK_BIN_EDGES = np.ceil(RISK_BIN_FLOORS[1:] * RISK_UNITS).astype(np.uint32)
_OUTCOMES = (  # the attributes of WeightedOutcomes, in the order in which the kernel sums them
    "true_positives",
    "false_negatives",
    "false_positives",
    "missed_cents",
    "blocked_cents",
    "reviewed_positive_cents",
    "reviewed_negative_cents",
)


def update_comparisons(
    signs: np.ndarray, is_wrong: np.ndarray, costs: np.ndarray | int, state: ScoreState
) -> None:
    """Call this before the learners' counters change. The arrays are by learner and label update.

    `signs` is 0 where a learner did not predict the event.
    """
    learners = list(state.learners.values())
    if (
        not state.comparisons
        and np.count_nonzero(signs) == signs.size
        and all(learner.is_comparable_by_totals(learners[0]) for learner in learners)
    ):
        return
    participation = (signs != 0).astype(float)  # floats multiply faster, and these sums are exact
    labelled = (signs @ participation.T).astype(int).tolist()
    wrong = np.flatnonzero(is_wrong.any(axis=0))
    mistakes, mistake_costs = (signs * is_wrong)[:, wrong], (participation * costs)[:, wrong]
    losses = (mistake_costs @ mistakes.T).astype(int).tolist()
    baseline_losses = ((mistake_costs * mistakes) @ participation[:, wrong].T).astype(int).tolist()
    comparisons: dict[int, dict[int, LearnerComparison]] = {}
    for (row, baseline), (column, challenger) in itertools.permutations(enumerate(learners), 2):
        stays_comparable = (
            baseline.is_comparable_by_totals(challenger) and labelled[row][row] == labelled[column][column]
        )
        if challenger.uid in state.comparisons.get(baseline.uid, ()) or not stays_comparable:
            old = state.get_comparison(baseline, challenger)
            comparisons.setdefault(baseline.uid, {})[challenger.uid] = LearnerComparison(
                old.labelled + labelled[row][column],
                old.loss + losses[row][column],
                old.baseline_loss + baseline_losses[row][column],
            )
    state.comparisons = comparisons


def update_outcomes(
    steps: StepBatch,
    headers: np.ndarray,
    outputs: LearnerOutputs,
    amount_cents: np.ndarray,
    label_costs: np.ndarray | None,
    details: dict[int, DecisionDetails],
    versions: SpecVersions,
    state: ScoreState,
) -> None:
    """`headers` and `label_costs` have an item for each label update, and `amount_cents` for each step."""
    indices, labels, signs = steps.label_updates
    weights = _compute_weights(steps, headers, details, versions)
    bins, histograms = (
        _RISK_BIN_EDGES.searchsorted(headers["risk"], "right"),
        np.zeros((2, RISK_BINS), np.int64),
    )
    sums = np.zeros((1 + len(state.learners), len(_OUTCOMES)), np.int64)
    has_outcomes = _sum_outcomes(
        steps.label_updates,
        headers,
        outputs.served_votes,
        steps.was_predicted,
        weights,
        amount_cents,
        bins,
        histograms,
        sums,
    )
    if not state.negative_risks:
        state.negative_risks, state.positive_risks = [0] * RISK_BINS, [0] * RISK_BINS
    for label, risk_bin in zip(*map(np.ndarray.tolist, histograms.nonzero()), strict=True):
        (state.positive_risks if label else state.negative_risks)[risk_bin] += histograms.item(
            label, risk_bin
        )
    if (costs := label_costs if state.costs.is_enabled else amount_cents[indices] / 100) is not None:
        threshold_bins, signed_costs = bins // BINS_PER_THRESHOLD, signs * costs
        for totals, mask in ((state.costs.negative_bins, ~labels), (state.costs.positive_bins, labels)):
            add_threshold_costs(threshold_bins[mask].tolist(), signed_costs[mask].tolist(), totals)
    if has_outcomes:
        uids = [SERVED_UID, *(learner.uid for learner in state.learners.values())]
        for uid, deltas in zip(uids, sums.tolist(), strict=True):
            if uid not in state.outcomes or any(deltas):
                add_to_counters(state.outcomes.setdefault(uid, WeightedOutcomes()), _OUTCOMES, deltas)


def _compute_weights(
    steps: StepBatch, headers: np.ndarray, details: dict[int, DecisionDetails], versions: SpecVersions
) -> np.ndarray:
    """Return the number of events that each label update represents."""
    weights: np.ndarray = steps.inputs.weights[indices := steps.label_updates.steps]
    for version, selection in versions.group_records(headers):
        if version.holdout:  # held-out events represent all of the learner's blocks, so the others weigh 0
            for index in np.arange(len(headers))[selection][headers["prediction"][selection]]:
                event_details = details.get(steps.updates["record_index"][indices[index]])
                is_held_out = headers["decision"][index] == Decision.HELD_OUT
                is_by_rule = event_details is not None and event_details.is_decided_by_rule
                weights[index] = 1 / version.holdout if is_held_out else is_by_rule
    return weights


@compile_kernel(allocates=False)
def _sum_outcomes(
    label_updates: LabelUpdates,
    headers: np.ndarray,
    votes: np.ndarray,
    was_predicted: np.ndarray,
    weights: np.ndarray,
    amount_cents: np.ndarray,
    bins: np.ndarray,
    histograms: np.ndarray,
    sums: np.ndarray,
) -> bool:
    """`sums` has a row for the served decisions, then one for each learner.

    Return whether any update has an amount, or a weight other than 1.
    """
    has_outcomes = False
    for index in range(len(headers)):
        step, label, header = (
            label_updates.steps[index],
            np.int64(label_updates.labels[index]),
            headers[index],
        )
        sign = np.int64(label_updates.signs[index])
        histograms[label, bins[index]] += sign * np.int64(np.rint(weights[index]))
        extra_weight, cents = (
            sign * np.int64(np.rint(WEIGHT_UNITS * (weights[index] - 1))),
            sign * amount_cents[step],
        )
        has_outcomes |= extra_weight != 0 or cents != 0
        for row in range(len(sums)):
            if row == 0 or was_predicted[row - 1, step]:
                flag = np.int64(votes[row - 1, step] if row else header.prediction)
                is_missed, is_blocked = label * (1 - flag), (1 - label) * flag
                reviewed_cents = cents * (row == 0 and header.decision == Decision.REVIEW)
                values = (
                    extra_weight * label * flag,
                    extra_weight * is_missed,
                    extra_weight * is_blocked,
                    cents * is_missed,
                    cents * is_blocked,
                    reviewed_cents * label,
                    reviewed_cents * (1 - label),
                )
                add_values(sums[row], values)
    return has_outcomes
