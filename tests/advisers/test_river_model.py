import math
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import linear_model, optim, preprocessing

from stream_learner import Grid, WeightedMajority
from stream_learner.advisers.river_model import RiverModel
from stream_learner.errors import InvalidInput, StateError
from stream_learner.rules.type_inference import FeatureTypeCollector
from tests.reference.learners import GRID_CUTS, GRID_VALUES, generate_examples
from tests.support.learners import delay_labels, process_steps, process_with_reloads


def make_step(name, **params):
    return {"class": name, "params": params}


GRID = Grid(GRID_CUTS, GRID_VALUES)
SCALER, LOGISTIC = make_step("preprocessing.StandardScaler"), make_step("linear_model.LogisticRegression")
TREE = make_step("tree.HoeffdingTreeClassifier", grace_period=20)
SCALED_LOGISTIC = make_step("compose.Pipeline", steps=[SCALER, LOGISTIC])
COMMON_PIPELINES = [
    [SCALER, LOGISTIC],
    [make_step("preprocessing.MinMaxScaler"), make_step("linear_model.PAClassifier")],
    [make_step("feature_extraction.RBFSampler", n_components=3), LOGISTIC],
    [SCALER, make_step("facto.FMClassifier", n_factors=2)],
    [TREE],
    [make_step("tree.HoeffdingAdaptiveTreeClassifier", grace_period=20)],
    [make_step("naive_bayes.GaussianNB")],
    [make_step("forest.ARFClassifier", n_models=2, grace_period=20)],
    [make_step("ensemble.SRPClassifier", n_models=2)],
    [make_step("ensemble.ADWINBaggingClassifier", model=SCALED_LOGISTIC, n_models=2)],
    [make_step("ensemble.VotingClassifier", models=[SCALED_LOGISTIC, TREE])],
    [
        make_step(
            "imblearn.RandomUnderSampler",
            classifier=SCALED_LOGISTIC,
            desired_dist={"false": 0.5, "true": 0.5},
        )
    ],
    [make_step("neighbors.KNNClassifier", engine=make_step("neighbors.LazySearch", window_size=20))],
]
for_each_pipeline = pytest.mark.parametrize("steps", COMMON_PIPELINES, ids=lambda steps: steps[-1]["class"])
EXAMPLES = [({}, False), *generate_examples(1, 200)]


def encode_features(x):
    return {name: x[name] for name in GRID_CUTS if name in x} | {
        f"c == {value!r}": float(x.get("c") == value) for value in "xy"
    }


def test_matches_the_equivalent_river_pipeline():
    logistic = make_step("linear_model.LogisticRegression", l2=0.01, optimizer=make_step("optim.SGD", lr=0.1))
    model, mistakes = RiverModel([SCALER, logistic], GRID), 0
    reference = preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.SGD(0.1), l2=0.01)
    for (x, y), score in zip(EXAMPLES, process_steps(model, EXAMPLES), strict=True):
        assert score == pytest.approx(reference.predict_proba_one(encode_features(x))[True], rel=1e-12)
        mistakes += reference.predict_one(encode_features(x)) != y
        reference.learn_one(encode_features(x), y)
    assert (model.labelled, model.mistakes, model.bound) == (len(EXAMPLES), mistakes, None)


@for_each_pipeline
def test_scores_are_independent_of_batching_reloads_and_unlabelled_steps(steps):
    delayed_steps = delay_labels(EXAMPLES, delay=9)
    uninterrupted, is_labelled = RiverModel(steps, GRID), [y is not None for _, y in delayed_steps]
    scores = process_steps(uninterrupted, delayed_steps)
    reloaded, reloaded_scores = process_with_reloads(RiverModel(steps, GRID), delayed_steps)
    assert (reloaded_scores.tolist(), reloaded.mistakes) == (scores.tolist(), uninterrupted.mistakes)
    assert process_steps(RiverModel(steps, GRID), EXAMPLES[:-9]).tolist() == scores[is_labelled].tolist()


@for_each_pipeline
def test_prediction_matches_the_wrapped_model(steps):
    model = RiverModel(steps, GRID)
    for x, y in [({"a": 1.0}, True), ({"a": 1.0}, False), *EXAMPLES[:60]]:
        assert model.predict_one(x) is bool(model._model.predict_one(encode_features(x)))
        model.learn_one(x, y)


def compute_score_sums():
    return [process_steps(RiverModel(steps, GRID), EXAMPLES).sum() for steps in COMMON_PIPELINES]


def test_scores_are_independent_of_the_hash_seed():
    program = f"from {__name__} import compute_score_sums; print(compute_score_sums())"
    environment = os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True, timeout=120)
    assert output.strip() == str(compute_score_sums())


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_frames_pickles_and_shared_schema_match_dicts(frame_class):
    sequential, batched, collector = (
        RiverModel(COMMON_PIPELINES[0], GRID),
        RiverModel(COMMON_PIPELINES[0], GRID),
        FeatureTypeCollector(),
    )
    WeightedMajority(["other > 1 and b > 0 and c == 'z'"]).register_features(collector)
    batched.register_features(collector)
    batched.set_schema(collector.build_schema())
    xs, ys = map(list, zip(*EXAMPLES[1:], strict=True))
    batched.learn_many(frame_class(xs), ys)
    for x, y in EXAMPLES[1:]:
        sequential.learn_one(x, y)
    scores = pickle.loads(pickle.dumps(batched)).predict_proba_many(frame_class(xs)).to_numpy()[:, 1]
    assert scores.tolist() == [sequential.predict_proba_one(x)[True] for x in xs]


@pytest.mark.parametrize("outlier", [None, math.nan, math.inf, -1e200, 1e30, 2**63 - 1, -1e12])
@pytest.mark.parametrize("cuts", [[-1, 0, 1], [0], [-1, 1, 1e30]])
def test_outlier_does_not_corrupt_a_scaler(outlier, cuts):
    rng = random.Random(0)
    examples = [({"a": (value := rng.gauss(0, 1))}, value > 0) for _ in range(2000)]
    examples[0] = examples[100] = ({"a": outlier}, True)
    scores = process_steps(RiverModel([SCALER, LOGISTIC], Grid({"a": cuts})), examples)
    assert np.mean((scores > 0.5)[-1000:] == [y for _, y in examples[-1000:]]) > 0.9


def test_outlier_compression_preserves_order_and_inlier_values():
    amounts = [-1e9, -1e4, -800, 0.01, 55, 1000, 1001, 1e4, 1e6, 1e18]
    encoder = RiverModel([LOGISTIC], Grid({"amount": [10, 100]}))._encoder
    encoded_amounts = [x["amount"] for x in encoder.encode_dicts(np.array(amounts).reshape(-1, 1))]
    assert encoded_amounts[2:6] == amounts[2:6]
    assert encoded_amounts == sorted(set(encoded_amounts))


def test_unseen_category_values_do_not_grow_the_state():
    model, sizes = RiverModel([SCALER, LOGISTIC], GRID), []
    for batch in range(2):
        process_steps(model, [({"c": f"merchant {batch} {index}"}, index % 2) for index in range(1500)])
        sizes.append(len(model.dump_state()["model"]))
    assert sizes[0] == sizes[1]


def test_failing_prediction_votes_false_and_later_steps_continue():
    model = RiverModel(
        [make_step("feature_extraction.Agg", on="a", by="b", how=make_step("stats.Mean")), LOGISTIC], GRID
    )
    complete_x = {"a": 1, "b": 1}
    scores = process_steps(model, [(complete_x, True), ({"a": 1}, None)])
    assert model.last_error == "KeyError in predicting: 'b'"
    scores = [*scores, *process_steps(model, [({"b": 1}, True), (complete_x, True)])]
    assert model.last_error == "KeyError in learning: 'a'"
    assert np.isnan(scores).tolist() == [False, True, False, False]
    assert (model.labelled, model.error_count, model.predict_one({})) == (3, 2, False)


def test_training_error_does_not_change_the_prediction():
    steps = [make_step("feature_extraction.Agg", on="a", by="b", how=make_step("stats.Mean")), LOGISTIC]
    training_examples = [({"a": 1, "b": 1}, True)] * 5
    labelled_score, unlabelled_score = (
        process_steps(RiverModel(steps, GRID), [*training_examples, ({"b": 1}, y)])[-1] for y in (True, None)
    )
    assert labelled_score == unlabelled_score > 0.5


def test_trees_have_a_default_depth_limit():
    def get_max_depth(name, **params):
        return RiverModel([make_step(name, **params)], GRID)._model.max_depth

    assert get_max_depth("tree.HoeffdingTreeClassifier") == get_max_depth("forest.ARFClassifier") == 50
    assert get_max_depth("tree.HoeffdingTreeClassifier", max_depth=70) == 70


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([], "must be a list"),
        (LOGISTIC, "must be a list"),
        ([{"params": {}}], "`class`"),
        ([LOGISTIC | {"parms": {}}], "parms"),
        ([make_step("collections.Counter")], "collections.Counter"),
        ([make_step("linear_model.Nothing")], "linear_model.Nothing"),
        ([make_step("linear_model.base")], "linear_model.base"),
        ([make_step("dummy.Iterator")], "dummy.Iterator"),
        ([make_step("datasets.Phishing")], "datasets.Phishing"),
        ([make_step("compat.SKL2RiverClassifier")], "SKL2RiverClassifier"),
        ([make_step("compose.FuncTransformer", func="len"), LOGISTIC], "runs a function"),
        ([make_step("neighbors.KNNClassifier")], "LazySearch"),
        (
            [make_step("neighbors.LazySearch", dist_func=max)],
            "dist_func of neighbors.LazySearch must be plain",
        ),
        ([SCALER], "must be a classifier, got preprocessing.StandardScaler"),
        ([LOGISTIC, TREE], "transformer, got linear_model.LogisticRegression"),
        ([make_step("compose.Pipeline"), LOGISTIC], "pipeline"),
        ([make_step("compose.Discard", keys="a"), LOGISTIC], "expected a list"),
        ([make_step("linear_model.LogisticRegression", l3=1)], "l3"),
        ([make_step("linear_model.LogisticRegression", optimizer="adam")], "adam"),
        ([make_step("ensemble.BaggingClassifier", model=make_step("tree.Oak"))], "tree.Oak"),
    ],
)
def test_invalid_steps_are_named_in_the_error(steps, message):
    with pytest.raises(InvalidInput, match=message):
        RiverModel(steps, GRID)


def test_empty_grid_is_rejected():
    with pytest.raises(InvalidInput, match=r"under \[features\]"):
        RiverModel([LOGISTIC], Grid())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"river": "0.1.0"}, "Install river==0.1.0"), ({"model": b""}, "cannot be loaded")],
)
def test_unloadable_state_leaves_the_model_unchanged(overrides, message):
    saved, model = RiverModel([LOGISTIC], GRID), RiverModel([LOGISTIC], GRID)
    process_steps(saved, EXAMPLES)
    initial_state = model.dump_state()
    with pytest.raises(StateError, match=message):
        model.load_state(saved.dump_state() | overrides)
    assert model.dump_state() == initial_state
