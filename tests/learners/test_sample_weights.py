"""Sample weights, and the alignment of pandas Series, in `learn_one` and `learn_many`."""

import math
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import compose, evaluate, linear_model, metrics, preprocessing

from stream_learner import Boosted, FindS, FixedShare, Grid, Halving, Linear, WeightedMajority, Winnow
from stream_learner.errors import InvalidInput

RULES = ["False", "amount > 50", "amount > 80", "amount < 10"]
VOTES = [WeightedMajority(RULES), FixedShare(RULES)]
ADVISERS = [Linear(), Linear(Grid({"amount": [50]})), Boosted()]
UNWEIGHTED_MODELS = [FindS(), Halving(RULES), Winnow(RULES)]
WEIGHTED_MODELS = [*VOTES, *ADVISERS]


def generate_examples(seed, count=120):
    rng = random.Random(seed)
    amounts = [rng.uniform(0, 100) for _ in range(count)]
    return [({"amount": amount}, rng.uniform(40, 140) < amount) for amount in amounts]


EXAMPLES = generate_examples(0)
FRAME, LABELS = pd.DataFrame(x for x, _ in EXAMPLES), pd.Series(y for _, y in EXAMPLES)
WEIGHTS = pd.Series(np.random.default_rng(0).choice([0, 0.25, 1, 7], len(EXAMPLES)))


def train_clone(model, weights, examples=EXAMPLES):
    model = model.clone()
    for (x, y), w in zip(examples, weights, strict=True):
        model.learn_one(x, y) if w is None else model.learn_one(x, y, w=w)
    return model


def train_on_frame(model, *arguments):
    model = model.clone()
    model.learn_many(*arguments)
    return model.dump_state()


@pytest.mark.parametrize("model", [*WEIGHTED_MODELS, *UNWEIGHTED_MODELS], ids=str)
def test_unit_weight_equals_no_weight(model):
    expected_state = train_clone(model, [None] * len(EXAMPLES)).dump_state()
    assert train_clone(model, [1.0, 1, np.float32(1), None] * 30).dump_state() == expected_state
    for w in (1.0, None, np.ones(len(FRAME))):
        assert train_on_frame(model, FRAME, LABELS, w) == train_on_frame(model, FRAME, LABELS)


@pytest.mark.parametrize("model", WEIGHTED_MODELS, ids=str)
def test_weight_on_positives_raises_their_scores(model):
    positives = FRAME[LABELS]
    weighted_model = train_clone(model, np.where(LABELS, 10.0, 1.0))
    unweighted_model = train_clone(model, np.ones(len(FRAME)))
    weighted_scores = weighted_model.predict_proba_many(positives)[True]
    assert weighted_scores.mean() > unweighted_model.predict_proba_many(positives)[True].mean()


@pytest.mark.parametrize("model", WEIGHTED_MODELS, ids=str)
def test_frames_match_dicts_and_zero_weight_skips_the_row(model):
    retained_examples = [example for example, w in zip(EXAMPLES, WEIGHTS, strict=True) if w]
    expected_model = train_clone(model, WEIGHTS[WEIGHTS > 0], retained_examples)
    frame_model = model.clone()
    frame_model.learn_many(FRAME, LABELS, WEIGHTS.sample(frac=1, random_state=0))
    for trained in (frame_model, train_clone(model, WEIGHTS)):
        assert (trained.labelled, trained.mistakes) == (len(retained_examples), expected_model.mistakes)
        assert trained.predict_proba_many(FRAME).to_numpy() == pytest.approx(
            expected_model.predict_proba_many(FRAME).to_numpy()
        )


@pytest.mark.parametrize("model", VOTES, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_weighted_cost_is_within_the_bound(model, seed):
    model, rng, expected_cost = model.clone(), random.Random(seed), 0
    for x, y in generate_examples(seed, 200):
        w = rng.choice([1, 1, 0.01, rng.lognormvariate(0, 3)])
        expected_cost += w * (model.predict_one(x) != y)
        model.learn_one(x, y, w)
        assert model.cost == pytest.approx(expected_cost)
        assert model.cost <= model.bound


def test_linear_weight_multiplies_the_step_limit():
    scaler, classifier, model = preprocessing.StandardScaler(), linear_model.PAClassifier(), Linear(C=0.01)
    for (x, y), w in zip(EXAMPLES, WEIGHTS + 0.5, strict=True):
        x = {"amount": x["amount"] / 100}  # Linear compresses larger values
        classifier.C = 0.01 * w
        scaler.learn_one(x)
        classifier.learn_one(scaler.transform_one(x), y)
        model.learn_one(x, y, w)
    assert model.weights["amount"] == pytest.approx(classifier.weights["amount"])


@pytest.mark.parametrize("model", ADVISERS, ids=str)
def test_extreme_weights_give_finite_probabilities(model):
    trained = train_clone(model, [1e15, 1e-300, 1e-20, 1] * 30)
    assert trained.last_error is None
    assert trained.predict_proba_many(FRAME)[True].between(0, 1).all()


def test_pipeline_passes_weights_from_the_dataset():
    pipeline = compose.Discard("unused") | Linear()
    dataset = [(x, y, {"w": w}) for (x, y), w in zip(EXAMPLES, WEIGHTS, strict=True)]
    evaluate.progressive_val_score(dataset, pipeline, metrics.Accuracy())
    assert pipeline[-1].dump_state() == train_clone(Linear(), WEIGHTS).dump_state()


@pytest.mark.parametrize("model", UNWEIGHTED_MODELS, ids=str)
def test_unsupported_weight_is_rejected(model):
    model = model.clone()
    with pytest.raises(InvalidInput, match=f"{model} treats all examples equally, so w must be 1, got 2.5"):
        model.learn_one({"amount": 1}, True, w=2.5)
    with pytest.raises(InvalidInput, match="w must be 1"):
        model.learn_many(FRAME, LABELS, WEIGHTS)
    assert model.labelled == 0


@pytest.mark.parametrize("w", [-1, math.nan, math.inf, 1e16, "heavy", [1, 2]])
def test_invalid_weight_is_rejected(w):
    model = Linear()
    with pytest.raises(InvalidInput, match="w must be a number"):
        model.learn_one({"amount": 1}, True, w)
    with pytest.raises(InvalidInput, match="w must be a number"):
        model.learn_many(FRAME, LABELS, w)
    assert model.labelled == 0


DEFAULT_INDEX = list(range(len(FRAME)))
TEXT_INDEX = [f"t{index}" for index in DEFAULT_INDEX]
REPEATED_INDEX = [index // 2 for index in DEFAULT_INDEX]
MULTI_INDEX = pd.MultiIndex.from_arrays([REPEATED_INDEX, TEXT_INDEX])


@pytest.mark.parametrize("model", [VOTES[0], Linear()], ids=str)
@pytest.mark.parametrize("index", [DEFAULT_INDEX, DEFAULT_INDEX[::-1], TEXT_INDEX, MULTI_INDEX])
def test_labels_are_aligned_by_index(model, index):
    frame, labels = FRAME.set_axis(index), LABELS.set_axis(index)
    expected_state = train_on_frame(model, FRAME, LABELS.tolist())
    for reordered_labels in (labels.sample(frac=1, random_state=0), labels.sort_index()):
        assert train_on_frame(model, frame, reordered_labels) == expected_state


@pytest.mark.parametrize(
    ("frame", "label_index"),
    [
        (FRAME.set_axis(TEXT_INDEX), DEFAULT_INDEX),
        (FRAME.set_axis(range(5, 125)), DEFAULT_INDEX),
        (FRAME.set_axis(REPEATED_INDEX), DEFAULT_INDEX),
        (FRAME.set_axis(REPEATED_INDEX), REPEATED_INDEX),
        (FRAME, range(5, 125)),
        (pl.DataFrame(FRAME.to_dict("list")), TEXT_INDEX),
    ],
)
def test_equal_or_default_index_is_matched_by_position(frame, label_index):
    expected_state = train_on_frame(VOTES[0], FRAME, LABELS.tolist())
    assert train_on_frame(VOTES[0], frame, LABELS.set_axis(label_index)) == expected_state


@pytest.mark.parametrize(
    ("frame_index", "series_index", "cause"),
    [(REPEATED_INDEX, REPEATED_INDEX[::-1], "0 is repeated"), (TEXT_INDEX, range(1, 121), "no entry 't0'")],
)
def test_ambiguous_index_is_rejected(frame_index, series_index, cause):
    model, frame = Linear(), FRAME.set_axis(frame_index)
    with pytest.raises(InvalidInput, match=f"the index of y .*{cause}"):
        model.learn_many(frame, LABELS.set_axis(series_index))
    with pytest.raises(InvalidInput, match=f"the index of w .*{cause}"):
        model.learn_many(frame, LABELS.to_numpy(), WEIGHTS.set_axis(series_index))
    assert model.labelled == 0
