import pickle

import numpy as np
import pandas as pd
import pytest
from river import checks, compose, datasets, evaluate, linear_model, metrics, preprocessing

from stream_learner import FindS, FixedShare, Grid, Halving, WeightedMajority, Winnow
from stream_learner.advisers.river_model import RiverModel

PHISHING = list(datasets.Phishing())
GRID = Grid.from_sample(x for x, _ in PHISHING[:200])
POOL_CLASSES = [Halving, WeightedMajority, FixedShare, Winnow]
MODELS = [FindS(GRID), *(model_class(GRID.conjunctions(2)) for model_class in POOL_CLASSES)]
RIVER_CHECKS = [
    pytest.param(model, check, id=f"{model_class.__name__}{index}-{check.__name__}")
    for model_class in (FindS, *POOL_CLASSES, RiverModel)
    for index, model in enumerate(model_class(**params) for params in model_class._unit_test_params())
    for check in checks.yield_checks(model)
]


@pytest.mark.parametrize(("model", "run_check"), RIVER_CHECKS)
def test_river_estimator_checks(model, run_check):
    assert not model._unit_test_skips()
    run_check(model.clone())


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_progressive_validation_counts_the_same_mistakes(model):
    model = model.clone()
    accuracy = evaluate.progressive_val_score(PHISHING, model, metrics.Accuracy()).get()
    assert round((1 - accuracy) * len(PHISHING)) == model.mistakes <= model.bound


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_pipeline_learns_delayed_labels(model):
    pipeline = compose.Discard("https") | model.clone()
    score = evaluate.progressive_val_score(PHISHING, pipeline, metrics.Accuracy(), delay=50)
    assert score.cm.n_samples == pipeline[-1].labelled == len(PHISHING)


def test_pipeline_accepts_frames():
    frame, labels = pd.DataFrame(x for x, _ in PHISHING), pd.Series(y for _, y in PHISHING)
    pipeline = preprocessing.StandardScaler() | WeightedMajority(["empty_server_form_handler < 0", "False"])
    pipeline.learn_many(frame, labels)
    assert (pipeline.predict_many(frame) == labels).mean() > 0.75


def test_river_expert_votes_before_it_is_trained():
    expert = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    expert_accuracy = evaluate.progressive_val_score(PHISHING, expert.clone(), metrics.Accuracy()).get()
    model = WeightedMajority([expert, expert, "False", lambda x: None])
    for x, y in PHISHING:
        model.learn_one(x, np.bool_(y))
    losses = [leader.mistakes for leader in model.leaders()]
    assert losses == [round((1 - expert_accuracy) * len(PHISHING))] * 2 + [sum(y for _, y in PHISHING)] * 2
    assert expert[-1].weights
    assert not model.clone().experts[0][-1].weights


def test_river_experts_learn_from_frames_and_can_be_pickled():
    dict_model = WeightedMajority([linear_model.LogisticRegression(), "False"])
    frame_model = dict_model.clone()
    for x, y in PHISHING:
        dict_model.learn_one(x, y)
    frame_model.learn_many(pd.DataFrame(x for x, _ in PHISHING), [y for _, y in PHISHING])
    assert pickle.loads(pickle.dumps(frame_model)).leaders() == dict_model.leaders()
