import numpy as np
import pytest
from river import datasets, linear_model, preprocessing
from sklearn.metrics import log_loss

from stream_learner import Grid, Linear
from tests.support.advisers import process_batch


@pytest.mark.parametrize("max_step_size", [0.01, 1])
def test_matches_river_scaled_passive_aggressive_classifier(max_step_size):
    model = Linear(C=max_step_size)
    reference = preprocessing.StandardScaler() | linear_model.PAClassifier(C=max_step_size)
    for row, (x, y) in enumerate(datasets.Phishing()):
        x = {name: value for column, (name, value) in enumerate(x.items()) if (row + column) % 7}
        assert model.predict_one(x) == reference.predict_one(x)
        model.learn_one(x, y)
        reference.learn_one(x, y)
    assert model.weights == pytest.approx(reference[-1].weights, rel=1e-6)


@pytest.mark.parametrize("offset", [0, 6])
def test_risk_is_calibrated(offset):
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000)
    true_risks = 1 / (1 + np.exp(offset - 3 * values))
    labels = rng.random(20_000) < true_risks
    risks = process_batch(Linear(Grid({"v": [0]})), [{"v": value} for value in values.tolist()], labels)[
        5000:
    ]
    actual_loss, optimal_loss = (log_loss(labels[5000:], scores) for scores in (risks, true_risks[5000:]))
    assert actual_loss < 1.2 * optimal_loss
    assert risks.mean() == pytest.approx(labels.mean(), abs=0.015)
