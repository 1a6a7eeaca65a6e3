import random

import numpy as np
import pandas as pd
import pytest

from stream_learner import Grid, WeightedMajority
from stream_learner.errors import InvalidInput
from stream_learner.learners.kernel_loop import KernelRunner
from tests.reference.learners import GRID_CUTS, GRID_VALUES, generate_examples
from tests.support.learners import delay_labels, process_steps

POOL = Grid(GRID_CUTS, GRID_VALUES).conjunctions(2)


class FullPoolWeightedMajority(WeightedMajority):
    _runner_class = KernelRunner


def test_expert_recovers_after_its_float_weight_would_underflow():
    model = WeightedMajority(["False", "True"])
    model.learn_many(pd.DataFrame({"a": range(10_000)}), [False] * 5000 + [True] * 5000)
    assert model.predict_proba_one({})[True] == 0.5
    model.learn_one({}, True)
    assert model.predict_one({}) is True


def test_pool_of_a_million_experts():
    model = WeightedMajority(Grid({f"f{index}": range(7) for index in range(100)}).conjunctions(2))
    frame = pd.DataFrame(np.random.default_rng(0).uniform(0, 7, (400, 100))).add_prefix("f")
    model.learn_many(frame, (frame.f3 > 2) & (frame.f98 <= 4))
    assert model.expert_count > 970_000
    assert (model.best_expert.name, model.best_expert.mistakes) == ("f3 > 2 and f98 <= 4", 0)
    assert model.mistakes <= model.bound


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"experts": []}, "at least one"),
        ({"experts": "a > 1"}, "a list"),
        ({"experts": [3]}, "an expert must be"),
        ({"beta": 0}, "Halving"),
        ({"beta": 1}, "beta"),
        ({"costs": {"false_negative": "amount", "max": 0}}, "needs `max`"),
        ({"costs": {"false_negatives": 2}}, "false_negatives"),
        ({"costs": {"false_negative": 0, "false_positive": 0}}, "must be above 0"),
    ],
)
def test_invalid_parameters_are_rejected(parameters, message):
    with pytest.raises(InvalidInput, match=message):
        WeightedMajority(**{"experts": ["True"]} | parameters)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"beta": 0.01},
        {"costs": {"false_negative": "a", "false_positive": 2, "max": 3}},
        {"head_start": {"True": 0.9, "a > 1": 1e-8}},
    ],
    ids=str,
)
def test_active_set_changes_no_score(parameters):
    examples = generate_examples(0, 4000, noise=0.05)
    steps = delay_labels([(x, y != (1200 < index < 3000)) for index, (x, y) in enumerate(examples)], 5)
    control, model = FullPoolWeightedMajority(POOL, **parameters), WeightedMajority(POOL, **parameters)
    expected, scores = process_steps(control, steps).tolist(), []
    rng, min_active_count = random.Random(0), len(POOL)
    while len(scores) < len(steps):
        batch = steps[len(scores) :][: rng.choice([1, 70, 700])]
        if rng.random() < 0.5:
            scores += process_steps(model, batch).tolist()
            continue
        for x, y in batch:
            scores.append(model.predict_proba_one(x)[True])
            if y is not None:
                model.learn_one(x, y)
        min_active_count = min(min_active_count, len(model._runner._active_indices))
    assert scores == expected
    assert model.dump_state() == control.dump_state()
    assert min_active_count < len(POOL) / 2
