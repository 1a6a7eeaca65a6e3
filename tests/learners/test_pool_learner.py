"""Buffering, locking, external experts and `debug_one`."""

import concurrent.futures
import math
import time

import pytest

from stream_learner import FindS, FixedShare, Grid, Halving, WeightedMajority, Winnow
from stream_learner.errors import InvalidInput
from tests.reference.learners import GRID_CUTS, GRID_VALUES, generate_examples
from tests.support.learners import process_steps

GRID = Grid(GRID_CUTS, GRID_VALUES)
POOL = GRID.conjunctions(2)
parametrize_classes = pytest.mark.parametrize("model_class", [Halving, WeightedMajority, FixedShare, Winnow])


@pytest.mark.parametrize("make_model", [lambda: FindS(GRID), lambda: Halving(POOL), lambda: Winnow(POOL)])
def test_buffered_examples_are_learnt_even_if_the_caller_mutates_them(make_model):
    model, batch_model, examples = make_model(), make_model(), list(generate_examples(1, 203))
    process_steps(batch_model, examples)
    for x, y in examples:
        model.learn_one(mutable_x := dict(x), y)
        mutable_x.clear()
    assert model.dump_state() == batch_model.dump_state()


@parametrize_classes
def test_concurrent_predictions_match_sequential_predictions(model_class):
    model, examples = model_class(POOL), list(generate_examples(2, 2000))
    process_steps(model, examples[:30])
    rows = [x for x, _ in examples]
    with concurrent.futures.ThreadPoolExecutor(4) as executor:
        predictions = list(executor.map(lambda _: [*map(model.predict_proba_one, rows)], range(8)))
    assert predictions == [[*map(model.predict_proba_one, rows)]] * 8


@parametrize_classes
def test_predictions_in_other_threads_do_not_change_what_is_learnt(model_class):
    model, control, examples = model_class(POOL), model_class(POOL), list(generate_examples(3, 3000))
    process_steps(control, examples)

    def predict_examples():
        for x, _ in examples:
            model.predict_one(x)
            process_steps(model, [(x, None)])

    with concurrent.futures.ThreadPoolExecutor(2) as executor:
        futures = [executor.submit(predict_examples) for _ in range(2)]
        for x, y in examples:
            model.learn_one(x, y)
            time.sleep(0)  # releases the GIL
    assert [future.result() for future in futures] == [None, None]
    assert model.dump_state() == control.dump_state()


@pytest.mark.parametrize("vote", [0.003, 2, "no", [True], math.nan])
def test_non_boolean_vote_is_rejected(vote):
    model = WeightedMajority([lambda x: vote])
    with pytest.raises(InvalidInput, match="true or false"):
        model.learn_one({}, True)
    assert model.labelled == 0


def test_debug_one_lists_experts_by_vote_and_leaves_state_unchanged():
    model = WeightedMajority(["a > 1", "a > 2", "False"])
    model.learn_one({"a": 2}, True)
    state = model.dump_state()
    assert model.debug_one({"a": 3}).splitlines() == [
        "Prediction: True",
        "75.0% of the weight says True",
        "   50.0%  a > 1",
        "   25.0%  a > 2",
        "25.0% of the weight says False",
        "   25.0%  False",
    ]
    assert model.dump_state() == state


@parametrize_classes
def test_debug_one_agrees_with_predict_one(model_class):
    model = model_class(POOL)
    process_steps(model, list(generate_examples(4, 200, noise=0)))
    for x, _ in generate_examples(5, 20):
        assert model.debug_one(x).startswith(f"Prediction: {model.predict_one(x)}\n")
    assert "a > 0 and c == 'x'" in model.debug_one({"a": 0.5, "c": "x"})
