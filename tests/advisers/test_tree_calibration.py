import pickle

import numpy as np
import pytest

from stream_learner import Boosted, Grid
from stream_learner.advisers.tree_calibration import calibrate_risks, create_filter
from stream_learner.learners.labels import UNLABELLED
from tests.support.advisers import PAYMENT_GRID, generate_payments, process_batch


@pytest.mark.parametrize("later_weight", [0.3, 1.5])
def test_filter_recovers_the_true_risks(later_weight):
    rng = np.random.default_rng(0)
    margins = rng.normal([-2, 0], 1.5, (20_000, 2))
    true_risks = 1 / (1 + np.exp(0.3 - margins @ [1, later_weight]))
    labels = (rng.random(len(margins)) < true_risks).astype(np.uint8)
    risks = calibrate_risks(create_filter(), margins, labels.tobytes(), np.ones(len(labels)), 10_000)
    raw_risks = 1 / (1 + np.exp(-margins.sum(axis=1)))
    assert np.abs(risks - true_risks)[5000:].mean() < 0.35 * np.abs(raw_risks - true_risks).mean()


def test_risk_falls_after_an_attack_ends():
    labels = np.repeat(np.array([1, 0], np.uint8), [2000, 400])
    risks = calibrate_risks(
        create_filter(), np.full((len(labels), 2), 2.0), labels.tobytes(), np.ones(len(labels)), 2000
    )
    assert risks[2000] > 0.95 and risks[-1] < 0.5


def test_calibration_lowers_the_log_loss_of_trees_that_fit_noise():
    rng = np.random.default_rng(0)
    xs = [dict(zip("abcdef", row, strict=True)) for row in rng.random((2000, 6)).tolist()]
    labels, grid = rng.random(len(xs)) < 0.1, Grid(dict.fromkeys("abcdef", ()))
    raw_loss, calibrated_loss = (
        -np.log(np.abs(~labels - process_batch(Boosted(grid, calibrate=calibrate), xs, labels)))[500:].mean()
        for calibrate in (False, True)
    )
    assert calibrated_loss < 0.9 * raw_loss


def test_risks_are_independent_of_batching_and_restarts():
    xs, labels = generate_payments(500)
    labels[::3] = UNLABELLED
    model, risks = Boosted(PAYMENT_GRID, calibrate=True, bursts=True), []
    expected = process_batch(model.clone(), xs, labels).tolist()
    for start in range(0, len(xs), 37):
        risks += process_batch(model, xs[start : start + 37], labels[start : start + 37], start).tolist()
        model = pickle.loads(pickle.dumps(model))
    assert risks == expected
