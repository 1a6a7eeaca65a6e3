"""Each learner against its independent implementation, and against itself through other interfaces."""

import math
import pickle
import random

import pandas as pd
import polars as pl
import pytest

from stream_learner import FindS, FixedShare, Grid, Halving, WeightedMajority, Winnow
from tests.reference.learners import (
    GRID_CUTS,
    GRID_VALUES,
    ReferenceFindS,
    ReferenceFixedShare,
    ReferenceHalving,
    ReferenceWeightedMajority,
    ReferenceWinnow,
    generate_examples,
)

GRID = Grid(GRID_CUTS, GRID_VALUES)
POOL = GRID.conjunctions(2)
RULES = list(POOL)


def compute_clipped_cost(x, y):
    amount = x.get("a")
    return 2 if not y else 3 if amount is None else min(3, max(1, math.ceil(amount)))


PAIR_FACTORIES = {
    "find_s": lambda: (FindS(), ReferenceFindS()),
    "find_s on a grid": lambda: (FindS(GRID), ReferenceFindS(GRID_CUTS, GRID_VALUES)),
    "halving": lambda: (Halving(POOL), ReferenceHalving(RULES)),
    "weighted_majority": lambda: (WeightedMajority(POOL), ReferenceWeightedMajority(RULES)),
    "beta 0.05": lambda: (WeightedMajority(RULES, 0.05), ReferenceWeightedMajority(RULES, 0.05)),
    "beta 0.9": lambda: (WeightedMajority(RULES[:9], 0.9), ReferenceWeightedMajority(RULES[:9], 0.9)),
    "fixed_share": lambda: (FixedShare(POOL), ReferenceFixedShare(RULES)),
    "alpha 0.05": lambda: (FixedShare(RULES[:9], 0.01, 0.05), ReferenceFixedShare(RULES[:9], 0.01, 0.05)),
    "winnow": lambda: (Winnow(POOL), ReferenceWinnow(RULES)),
    "costs": lambda: (
        WeightedMajority(RULES, 0.25, costs={"false_negative": "a", "false_positive": 2, "max": 3}),
        ReferenceWeightedMajority(RULES, 0.25, compute_clipped_cost, 3),
    ),
}
parametrize_pairs = pytest.mark.parametrize("make_pair", PAIR_FACTORIES.values(), ids=PAIR_FACTORIES)


def generate_drifting_examples(seed):
    """The concept is inverted after 150 examples, so experts with high losses must recover."""
    return [(x, y != (index > 150)) for index, (x, y) in enumerate(generate_examples(seed, 500, noise=0.05))]


@parametrize_pairs
def test_predictions_and_bounds_match_reference(make_pair):
    model, reference = make_pair()
    mistake_count, tolerance = 0, 1e-7 if isinstance(model, FixedShare) else 1e-11
    for x, y in generate_drifting_examples(1):
        expected = reference.predict_one(x)
        assert model.predict_one(x) is expected
        mistake_count += expected != y
        model.learn_one(x, y)
        reference.learn_one(x, y)
        assert (model.mistakes, model.bound) == (mistake_count, pytest.approx(reference.bound, rel=tolerance))
        assert getattr(model, "cost", mistake_count) <= model.bound


@parametrize_pairs
@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame])
def test_frames_of_any_size_match_single_examples(make_pair, make_frame):
    dict_model, frame_model = make_pair()[0], make_pair()[0]
    rng, examples = random.Random(2), generate_drifting_examples(2)
    while examples:
        row_count = rng.choice([1, 5, 64, 65, 200])
        (features, labels), examples = zip(*examples[:row_count], strict=True), examples[row_count:]
        scores, frame = [dict_model.predict_proba_one(x)[True] for x in features], make_frame(list(features))
        assert frame_model.predict_proba_many(frame).to_numpy()[:, 1].tolist() == scores
        assert list(frame_model.predict_many(frame)) == [score > 0.5 for score in scores]
        frame_model.learn_many(frame, list(labels))
        for x, y in zip(features, labels, strict=True):
            dict_model.learn_one(x, y)
        assert (frame_model.mistakes, frame_model.bound) == (dict_model.mistakes, dict_model.bound)


@parametrize_pairs
def test_pickling_and_predicting_do_not_change_state(make_pair):
    control, model = make_pair()[0], make_pair()[0]
    for index, (x, y) in enumerate(generate_drifting_examples(3)):
        if index % 50 == 0:
            model = pickle.loads(pickle.dumps(model))
        state = model.dump_state()
        assert model.predict_proba_one(x) == control.predict_proba_one(x)
        assert model.dump_state() == state
        model.learn_one(x, y)
        control.learn_one(x, y)
    assert (model.explain(), model.bound) == (control.explain(), control.bound)
    assert model.clone().labelled == 0
