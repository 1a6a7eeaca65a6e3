import pickle

import pandas as pd
import pytest
from river import checks

from stream_learner import Boosted, Grid, Linear, Profiles
from stream_learner.errors import InvalidInput
from tests.support.advisers import PAYMENT_GRID, generate_payments, process_batch

for_each_model_class = pytest.mark.parametrize("model_class", [Boosted, Linear])


@pytest.mark.parametrize(
    ("model_class", "check"),
    [
        pytest.param(model_class, check, id=f"{model_class.__name__}-{check.__name__}")
        for model_class in (Boosted, Linear)
        for check in checks.yield_checks(model_class())
    ],
)
def test_river_estimator_checks(model_class, check):
    check(model_class())


@for_each_model_class
@pytest.mark.parametrize("grid", [PAYMENT_GRID, None])
def test_dicts_frames_and_pickles_give_equal_predictions(model_class, grid):
    xs, labels = generate_payments(120)
    sequential, batched = model_class(grid), model_class(grid)
    for x, y in zip(xs, labels, strict=True):
        sequential.predict_one(x | {"unseen": 1})
        sequential.learn_one(x, y)
    for block in (slice(50), slice(50, None)):
        batched.learn_many(pd.DataFrame(xs[block]), labels[block])
        batched = pickle.loads(pickle.dumps(batched))
    risks = batched.predict_proba_many(pd.DataFrame(xs))[True].tolist()
    assert risks == [sequential.predict_proba_one(x)[True] for x in xs]
    assert batched.mistakes == sequential.mistakes < 40


@for_each_model_class
def test_numeric_frames_match_dicts_without_a_grid(model_class):
    xs, labels = generate_payments(120)
    frame, sequential, batched = pd.DataFrame(xs).drop(columns="channel"), model_class(), model_class()
    for x, y in zip(frame.to_dict("records"), labels, strict=True):
        sequential.learn_one(x, y)
    for block in (slice(50), slice(50, None)):
        batched.learn_many(frame[block], labels[block])
    assert batched.dump_state() == sequential.dump_state()


@for_each_model_class
def test_invalid_frame_is_not_learnt_without_a_grid(model_class):
    xs, labels = generate_payments(60)
    model = model_class()
    model.learn_many(pd.DataFrame(xs[:20]), labels[:20])
    initial_state = model.dump_state()
    with pytest.raises(InvalidInput, match="'tip' must be a number"):
        model.learn_many(pd.DataFrame(xs[20:]).assign(tip=[1] * 39 + ["none"]), labels[20:])
    assert model.dump_state() == initial_state


@for_each_model_class
def test_state_loads_after_features_are_added_and_removed(model_class):
    xs, labels = generate_payments(700)
    old_model = model_class(PAYMENT_GRID)
    process_batch(old_model, xs[:150], labels[:150])
    new_model = model_class(Grid({"tip": [0.5], "amount": [10, 50]}, {"channel": ["shop", "web"]}))
    new_model.load_state(old_model.dump_state())
    for x in xs[:20]:
        assert new_model.predict_proba_one(x) == pytest.approx(
            old_model.predict_proba_one(x | {"noise": None})
        )
    process_batch(
        new_model,
        [x | {"tip": y} for x, y in zip(xs, labels.tolist(), strict=True)][150:],
        labels[150:],
        start=150,
    )
    with_tip, without = (new_model.predict_proba_one(xs[0] | {"tip": tip})[True] for tip in (1, 0))
    assert with_tip > without


@for_each_model_class
def test_outliers_do_not_corrupt_the_model(model_class):
    xs, labels = generate_payments(1500)
    for x, outlier in zip(xs[5:], [float("inf"), -1e300, 1e19, float("nan")], strict=False):
        x["amount"] = outlier
    model = model_class(PAYMENT_GRID)
    process_batch(model, xs, labels)
    assert model.last_error is None
    assert [model.predict_one({"amount": amount, "channel": "web"}) for amount in (1, 99)] == [False, True]


@for_each_model_class
def test_pipeline_with_profiles_detects_fraudulent_merchant(model_class):
    model = Profiles([{"name": "shop", "by": ["shop"], "half_lives": ["1d"]}], time="t") | model_class()
    for second in range(300):
        model.learn_one({"t": second, "shop": second % 10}, second % 10 in (3, 4))
    assert [model.predict_one({"t": 300, "shop": shop}) for shop in (3, 7)] == [True, False]


@pytest.mark.parametrize(
    "create_model",
    [lambda: Linear(C=0), lambda: Boosted(Grid()), lambda: Boosted(["a"]), lambda: Linear(same=["ab"])],
)
def test_invalid_parameters_are_rejected(create_model):
    with pytest.raises(InvalidInput):
        create_model()
