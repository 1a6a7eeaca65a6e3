"""The prediction step: each learner predicts every step, and is then trained on the step's label, if any."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from stream_learner.features.rows import FeatureRows
from stream_learner.features.schema import Schema
from stream_learner.jit import compile_kernel
from stream_learner.learners.base import Learner, select_bound
from stream_learner.learners.kernel_loop import get_chunk_size
from stream_learner.learners.labels import UNLABELLED
from stream_learner.learners.step_batch import LearnerBatch
from stream_learner.pipeline.learner_errors import catch_learner_errors
from stream_learner.spec.builder import LearnerSet
from stream_learner.state.score_state import BoundSnapshot

EARLIER_BATCH = -1
_NO_COSTS = np.empty((0, 2))


class LearnerInputs(Struct):
    """Steps in order. Each predicts an event, learns its label, or does both."""

    ids: Sequence[str]
    rows: FeatureRows
    matrix: np.ndarray  # `rows` as the schema encodes them
    labels: np.ndarray  # uint8, with NO_LABEL where there is nothing to learn
    predicted_at_step: np.ndarray  # the step that predicts each step's event, or EARLIER_BATCH
    stored_votes: np.ndarray  # by learner and step: the vote that was served, if by an earlier batch
    participation: np.ndarray  # by learner and step: a learner is trained only on events that it predicted
    sequence_numbers: np.ndarray
    weights: np.ndarray  # the number of events that each label represents

    def select_steps(self, steps: slice | np.ndarray | None) -> LearnerBatch:
        """Return the batch of `steps`, or of all steps if that is None."""
        if steps is None:
            return LearnerBatch(
                self.rows,
                self.labels.tobytes(),
                self.matrix,
                self.ids,
                {},
                self.weights,
                self.sequence_numbers,
            )
        return LearnerBatch(
            self.rows.take_rows(steps),
            self.labels[steps].tobytes(),
            self.matrix[steps],
            self.ids[steps] if isinstance(steps, slice) else [self.ids[step] for step in steps],
            sample_weights=self.weights[steps],
            sequence_numbers=self.sequence_numbers[steps],
        )


class LearnerOutputs(Struct):
    scores: np.ndarray  # by learner and step. On a label's step, it is the score just before training.
    votes: np.ndarray  # by learner and step: the vote that follows from the score
    served_votes: np.ndarray  # by learner and step: the vote that was served for the step's event
    bounds: list[list[BoundSnapshot]]  # by segment and learner
    errors: dict[str, tuple[int, str | None]]  # by learner: the number of new model errors, and the last


def run_learners(
    inputs: LearnerInputs, learner_set: LearnerSet, segment_ends: Sequence[int] = ()
) -> LearnerOutputs:
    """Process every step. Read the bounds at each of `segment_ends`, the last of which is the step count."""
    shape = inputs.participation.shape
    outputs = LearnerOutputs(np.zeros(shape), np.zeros(shape, bool), inputs.stored_votes.copy(), [], {})
    # The batch of all steps, if every learner takes part in them all.
    shared_batch = None if b"\0" in inputs.participation.tobytes() else inputs.select_steps(None)
    _run_models(inputs, shared_batch, learner_set, outputs)  # they have no bounds, so need no segments
    chunk_size = get_chunk_size(learner_set.shared_circuit.expert_count)
    for first, last in itertools.pairwise([0, *(segment_ends or [len(inputs.labels)])]):
        for start in range(first, last, chunk_size):
            _run_pool_learners(
                inputs, shared_batch, learner_set, start, min(start + chunk_size, last), outputs
            )
        if segment_ends:
            outputs.bounds.append(list(map(read_bounds, learner_set.learners.values())))
    return outputs


def read_bounds(learner: Learner) -> BoundSnapshot:
    best_expert, best_expert_loss = learner.best_expert_loss or (None, None)
    classical_bound, tight_bound = learner.classical_bound, learner.tight_bound
    return BoundSnapshot(
        bound=select_bound(classical_bound, tight_bound),
        restarts=learner.restarts,
        best_expert=best_expert,
        best_expert_loss=best_expert_loss,
        classical_bound=classical_bound,
        tight_bound=tight_bound,
        dissent=learner.dissent,
        comparator_loss=learner.best_loss,
    )


def encode_matrix(rows: FeatureRows, schema: Schema) -> np.ndarray:
    if not schema.encoded_categories:
        return rows.numeric_values
    matrix = np.empty((len(rows), schema.width))
    matrix[:, : len(schema.numbers)] = rows.numeric_values
    schema.encode_categories(matrix, rows.get_column)
    return matrix


def _run_models(
    inputs: LearnerInputs, shared_batch: LearnerBatch | None, learner_set: LearnerSet, outputs: LearnerOutputs
) -> None:
    pool_learners, has_costs = learner_set.pool_learners, learner_set.spec.costs is not None
    for index, (name, learner) in enumerate(learner_set.learners.items()):
        if index in pool_learners:
            continue
        old_errors, is_untrained = learner.error_count, has_costs and not learner.labelled
        steps = slice(None) if shared_batch else inputs.participation[index].nonzero()[0]
        with catch_learner_errors(name, "voting"):
            outputs.scores[index, steps] = learner.process_steps(shared_batch or inputs.select_steps(steps))
        if is_untrained:  # by expected cost, an initial risk of ½ blocks everything
            label_steps = np.flatnonzero(inputs.participation[index] & (inputs.labels != UNLABELLED))
            outputs.scores[index, : label_steps.min(initial=len(inputs.labels)) + 1] = 0
        costs = inputs.matrix.take(learner_set.cost_columns, axis=1) if has_costs else _NO_COSTS
        _record_votes(
            outputs.scores,
            costs,
            inputs.predicted_at_step,
            index,
            0,
            len(inputs.labels),
            outputs.votes,
            outputs.served_votes,
        )
        if learner.error_count > old_errors:
            outputs.errors[name] = learner.error_count - old_errors, learner.last_error


def _run_pool_learners(
    inputs: LearnerInputs,
    shared_batch: LearnerBatch | None,
    learner_set: LearnerSet,
    start: int,
    stop: int,
    outputs: LearnerOutputs,
) -> None:
    """Evaluate the rules once for all pools. An adviser's vote is the one that it served."""
    span, circuit, scores = slice(start, stop), learner_set.shared_circuit, outputs.scores
    batch = shared_batch if shared_batch and stop - start == len(inputs.labels) else inputs.select_steps(span)
    shared_votes = circuit.evaluate(batch.rows)
    adviser_votes = dict(zip(learner_set.learners, outputs.served_votes[:, span], strict=True))  # views
    for pool_index, (index, learner) in enumerate(learner_set.pool_learners.items()):
        votes = circuit.get_pool_votes(pool_index, shared_votes, adviser_votes)
        with catch_learner_errors(learner_set.spec.learners[index].name, "voting"):
            if shared_batch:
                scores[index, span] = learner.process_votes(batch, votes)
            else:
                participates = inputs.participation[index, span]
                labels = np.where(participates, inputs.labels[span], UNLABELLED).tobytes()
                scores[index, span] = participates * learner.process_votes(
                    dataclasses.replace(batch, labels=labels), votes
                )
        _record_votes(
            scores,
            _NO_COSTS,
            inputs.predicted_at_step,
            index,
            start,
            stop,
            outputs.votes,
            outputs.served_votes,
        )


@compile_kernel(allocates=False)
def _record_votes(
    scores: np.ndarray,
    costs: np.ndarray,
    predicted_at_step: np.ndarray,
    learner: int,
    start: int,
    stop: int,
    votes: np.ndarray,
    served_votes: np.ndarray,
) -> None:
    """With `costs`, a false positive's and a false negative's by step, vote for the lower expected cost.

    They are NaN for the label of an event that was served before they were set.
    """
    for step in range(start, stop):
        score = scores[learner, step]
        if len(costs) and not np.isnan(costs[step, 0]):
            votes[learner, step] = score * costs[step, 1] > (1 - score) * costs[step, 0]
        else:
            votes[learner, step] = score > 0.5
        if predicted_at_step[step] != EARLIER_BATCH:
            served_votes[learner, step] = votes[learner, predicted_at_step[step]]
