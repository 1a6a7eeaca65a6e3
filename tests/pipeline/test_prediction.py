"""Learners that share one circuit must give the same results as learners that run separately."""

import numpy as np
import pytest

from stream_learner.features.rows import build_rows
from stream_learner.learners.labels import UNLABELLED
from stream_learner.learners.step_batch import LearnerBatch
from stream_learner.pipeline.prediction import (
    EARLIER_BATCH,
    LearnerInputs,
    encode_matrix,
    read_bounds,
    run_learners,
)
from stream_learner.rules.circuit import Circuit
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import load_spec
from tests.reference.learners import generate_examples
from tests.support.specs import LOGISTIC, make_spec

RULES = ["c.startswith('x') and a > 0", "abs(a) % 1 > b", "False"]
LEARNERS = [
    {"name": "find_s", "kind": "find_s"},
    {"name": "halving", "kind": "halving", "conjunctions": 2},
    LOGISTIC,
    {"name": "winnow", "kind": "winnow", "rules": RULES[:2], "conjunctions": 2},
    {"name": "share", "kind": "fixed_share", "advisers": ["logistic", "winnow"], "rules": RULES[::-1]},
    {
        "name": "top",
        "kind": "weighted_majority",
        "advisers": ["share"],
        "head_start": {"share": 0.5},
        "conjunctions": 2,
    },
]
SPEC = load_spec(make_spec(LEARNERS))


def make_inputs(schema, step_count, participation_rate=1.0):
    """The first half of the steps predict their events. The others belong to events of earlier batches."""
    events, labels = zip(*generate_examples(0, step_count), strict=True)
    numeric_columns = {name: np.array([x.get(name, np.nan) for x in events]) for name in schema.numbers}
    rows = build_rows(step_count, numeric_columns, {"c": [x.get("c") for x in events]})
    rng, steps, shape = np.random.default_rng(0), np.arange(step_count), (len(LEARNERS), step_count)
    is_prediction = steps < step_count // 2
    return LearnerInputs(
        ids=[f"e{step}" for step in steps],
        rows=rows,
        matrix=encode_matrix(rows, schema),
        labels=np.where(steps % 3, labels, UNLABELLED).astype(np.uint8),
        predicted_at_step=np.where(is_prediction, steps, EARLIER_BATCH),
        participation=is_prediction | (rng.random(shape) < participation_rate),
        stored_votes=rng.random(shape) < 0.5,
        sequence_numbers=steps,
        weights=np.ones(step_count),
    )


@pytest.mark.parametrize("participation_rate", [1.0, 0.7])
def test_scores_and_bounds_match_separately_run_learners(participation_rate):
    shared, separate = LearnerSet(SPEC), LearnerSet(SPEC)
    inputs, segment_ends = make_inputs(shared.schema, 400, participation_rate), [1, 64, 64, 333, 400]
    outputs, expected_votes = run_learners(inputs, shared, segment_ends), inputs.stored_votes.copy()
    for step, x in enumerate(inputs.rows):
        for index, learner in enumerate(separate.learners.values()):
            if inputs.participation[index, step]:
                batch = LearnerBatch(
                    features=[x],
                    labels=bytes([inputs.labels[step]]),
                    rows=np.frombuffer(separate.schema.encode_row(x))[None],
                    event_ids=[inputs.ids[step]],
                    adviser_votes=dict(
                        zip(separate.learners, expected_votes[:, step : step + 1], strict=True)
                    ),
                )
                (score,) = learner.process_steps(batch)
                assert outputs.scores[index, step] == score
                if inputs.predicted_at_step[step] != EARLIER_BATCH:
                    expected_votes[index, step] = score > 0.5
        if step + 1 in segment_ends:
            expected_bounds = list(map(read_bounds, separate.learners.values()))
            assert outputs.bounds[segment_ends.index(step + 1)] == expected_bounds
    assert outputs.served_votes.tolist() == expected_votes.tolist()
    assert shared.explain_learners() == separate.explain_learners()


def test_each_rule_is_evaluated_once(monkeypatch):
    learner_set, expert_counts, evaluate = LearnerSet(SPEC), [], Circuit.evaluate

    def record_evaluation(circuit, rows):
        expert_counts.append(circuit.expert_count)
        return evaluate(circuit, rows)

    monkeypatch.setattr(Circuit, "evaluate", record_evaluation)
    run_learners(make_inputs(learner_set.schema, 50), learner_set)
    literal_count = len(learner_set.learners["find_s"].experts)  # includes `False`
    assert expert_counts == [literal_count + len(RULES) - 1, len(learner_set.grid.conjunctions(2))]
