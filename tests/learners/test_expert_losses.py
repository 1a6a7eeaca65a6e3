"""Behaviour that Fixed Share and Winnow have in common."""

import msgspec
import numpy as np
import pandas as pd
import pytest

from stream_learner import FixedShare, Grid, WeightedMajority, Winnow
from tests.reference.learners import (
    GRID_CUTS,
    GRID_VALUES,
    ReferenceFixedShare,
    ReferenceWinnow,
    evaluate_rule,
    generate_examples,
)
from tests.support.learners import delay_labels, process_steps, process_with_reloads

POOL = Grid(GRID_CUTS, GRID_VALUES).conjunctions(2)
REFERENCE_CLASSES = {FixedShare: ReferenceFixedShare, Winnow: ReferenceWinnow}
pytestmark = pytest.mark.parametrize("model_class", REFERENCE_CLASSES)


def test_batching_reloads_and_unlabelled_steps_do_not_change_state(model_class, short_winnow_history):
    examples = [(x, y != (index > 700)) for index, (x, y) in enumerate(generate_examples(1, 1500, 0.02))]
    steps = delay_labels(examples, delay=7)
    single_batch, labelled_only = model_class(POOL), model_class(POOL)
    scores = process_steps(single_batch, steps)
    reloaded, reloaded_scores = process_with_reloads(model_class(POOL), steps)
    for x, y in steps:
        if y is not None:
            labelled_only.learn_one(x, y)
    state = single_batch.dump_state()
    assert reloaded_scores.tolist() == scores.tolist()
    assert reloaded.dump_state() == labelled_only.dump_state() == state
    assert reloaded.bound == labelled_only.bound == single_batch.bound >= single_batch.mistakes
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(state)) == state


def test_leaders_match_reference_losses_and_weights(model_class):
    model, reference = model_class(POOL), REFERENCE_CLASSES[model_class](list(POOL))
    examples = list(generate_examples(2, 200))
    process_steps(model, examples)
    for x, y in examples:
        reference.learn_one(x, y)
    losses = {rule: sum(evaluate_rule(rule, x) != y for x, y in examples) for rule in POOL}
    total_weight = sum(reference.weights)
    weights = {
        rule: float(weight / total_weight) for rule, weight in zip(POOL, reference.weights, strict=True)
    }
    leaders = model.leaders(1000)
    assert {leader.name: leader.mistakes for leader in leaders} == losses
    assert {leader.name: leader.weight for leader in leaders} == pytest.approx(weights)
    assert [leader.weight for leader in leaders] == pytest.approx(sorted(weights.values(), reverse=True))
    assert model.explain()["leaders"] == leaders[:10]
    assert model.best_expert.name == min(losses, key=losses.get)
    assert msgspec.json.encode(model.explain())


@pytest.mark.parametrize("rule", ["True", "False"])
def test_bound_holds_with_one_expert(model_class, rule):
    model = model_class([rule])
    for y in [False, True, True] * 30:
        model.learn_one({}, y)
        assert model.mistakes <= model.bound


def test_pool_of_a_million_experts(model_class):
    model = model_class(Grid({f"f{index}": range(7) for index in range(100)}).conjunctions(2))
    frame = pd.DataFrame(np.random.default_rng(0).uniform(0, 7, (300, 100))).add_prefix("f")
    model.learn_many(frame, (frame.f3 > 2) & (frame.f98 <= 4))
    assert (model.best_expert.name, model.best_expert.mistakes) == ("f3 > 2 and f98 <= 4", 0)
    assert model.mistakes <= model.bound < 62


def test_recovers_from_drift_faster_than_weighted_majority(model_class):
    rows = [x for x, _ in generate_examples(3, 6000)]
    examples = [
        (x, evaluate_rule("a > 1" if index < 3000 else "c == 'y'", x)) for index, x in enumerate(rows)
    ]
    model, baseline = model_class(POOL), WeightedMajority(POOL)
    scores = process_steps(model, examples)
    process_steps(baseline, examples)
    assert (scores[-2000:] > 0.5).tolist() == [y for _, y in examples[-2000:]]
    assert model.mistakes < baseline.mistakes / 5
