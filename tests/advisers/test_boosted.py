import subprocess
import sys
import threading

import msgspec
import numpy as np
import pytest
import xgboost

from stream_learner import Boosted, Grid
from stream_learner.advisers import boosted_training, training_sample
from stream_learner.advisers.training_sample import EXAMPLE_DTYPE, TrainingSample
from stream_learner.advisers.tree_inference import TreeEnsemble
from stream_learner.learners.labels import UNLABELLED
from tests.support.advisers import PAYMENT_GRID, generate_payments, make_batch, process_batch


def test_ensemble_matches_xgboost_predictions_contributions_and_gains():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 5)).round(1).astype(np.float32)
    labels = (rows[:, 0] * rows[:, 1] > 0.3) ^ (rng.random(600) < 0.05)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    model = boosted_training.train_model(rows[:400], labels[:400], rng.uniform(0.5, 3, 400))
    booster, data = xgboost.Booster({"nthread": 1}, model_file=bytearray(model)), xgboost.DMatrix(rows)
    columns = np.arange(5)
    ensemble = TreeEnsemble.parse_model(model, columns)
    assert ensemble.predict_risks(rows) == pytest.approx(booster.predict(data), abs=1e-5)
    contributions = booster.predict(data, pred_contribs=True, approx_contribs=True)[:, :-1]
    assert ensemble.compute_contributions(rows, columns) == pytest.approx(contributions, abs=1e-3)
    gains = np.array(list(booster.get_score(importance_type="total_gain").values()))
    assert ensemble.get_feature_importances(columns) == pytest.approx(gains / gains.sum(), abs=1e-4)


def test_train_model_matches_xgboost_train_and_raises_its_errors(monkeypatch):
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(300, 4)).astype(np.float32), rng.uniform(0.5, 3, 300)
    labels = rows[:, 0] * rows[:, 1] > 0.3
    data = xgboost.QuantileDMatrix(rows, labels, nthread=1)
    data.set_weight(weights)
    expected = xgboost.train(
        boosted_training.XGBOOST_PARAMETERS, data, boosted_training.BOOSTING_ROUNDS
    ).save_raw("json")
    assert boosted_training.train_model(rows, labels, weights) == expected
    # XGBoost first compares max_bin with the matrix's during a boosting round.
    monkeypatch.setitem(boosted_training.XGBOOST_PARAMETERS, "max_bin", 16)
    with pytest.raises(xgboost.core.XGBoostError, match="max_bin"):
        boosted_training.train_model(rows, labels, weights)


def test_predictions_are_independent_of_batching_and_restarts():
    xs, labels = generate_payments(400)
    labels[::3] = UNLABELLED
    uninterrupted = Boosted(PAYMENT_GRID)
    expected = process_batch(uninterrupted, xs, labels).tolist()
    model, risks, interrupted_fit_count = Boosted(PAYMENT_GRID), [], 0
    for start in range(0, len(xs), 13):
        risks += process_batch(
            model, xs[start : start + 13], labels[start : start + 13], start=start
        ).tolist()
        state = msgspec.msgpack.decode(msgspec.msgpack.encode(model.dump_state()))
        interrupted_fit_count += state["schedule"]["switch_at"] is not None
        model = Boosted(PAYMENT_GRID)
        model.load_state(state)
    assert risks == expected
    assert model.dump_state() == uninterrupted.dump_state()
    assert interrupted_fit_count > 5


@pytest.mark.parametrize("grid", [None, PAYMENT_GRID])
def test_buffered_examples_give_the_same_risks_and_state_as_unbuffered_examples(grid):
    xs, labels = generate_payments(150)
    model, control = Boosted(grid), Boosted(grid)
    for index, (x, y) in enumerate(zip(xs, labels, strict=True)):
        x = x | ({"late": 1} if index > 60 else {})
        assert model.predict_proba_one(x) == control.predict_proba_one(x)
        model.learn_one(x, y)
        control.learn_one(x, y)
        assert control.labelled == index + 1  # reading a counter learns the buffered examples
        if index % 43 == 0:
            assert model.reasons_one(x) == control.reasons_one(x)
    assert model.dump_state() == control.dump_state()


def test_predictions_and_dump_state_do_not_wait_for_a_running_fit(monkeypatch):
    xs, labels = generate_payments(200)
    model, fit_released, train_model = Boosted(PAYMENT_GRID), threading.Event(), boosted_training.train_model
    process_batch(model, xs[:80], labels[:80])
    monkeypatch.setattr(
        boosted_training, "train_model", lambda *data: fit_released.wait(30) and train_model(*data)
    )
    for step in range(80, 200):
        process_batch(model, xs[step : step + 1], labels[step : step + 1], start=step)
        if (model.dump_state()["schedule"]["switch_at"] or 0) > step + 8:
            break
    initial_explanation = model.explain()
    process_batch(model, xs, np.full(200, UNLABELLED))
    process_batch(model, xs[:3], labels[:3], start=1000)
    assert model.explain() == initial_explanation
    fit_released.set()
    process_batch(model, xs[:20], labels[:20], start=2000)
    assert model.explain()["fitted_at"] > initial_explanation["fitted_at"]
    assert model.last_error is None


def test_failed_fit_keeps_previous_trees_and_sets_last_error(monkeypatch):
    xs, labels = generate_payments(500)
    model = Boosted(PAYMENT_GRID)
    process_batch(model, xs[:100], labels[:100])
    with monkeypatch.context() as patched:
        patched.setattr(boosted_training, "train_model", lambda *data: 1 / 0)
        process_batch(model, xs[100:150], labels[100:150], start=100)
        risk = model.predict_proba_one(xs[0])
        process_batch(model, xs[150:300], labels[150:300], start=150)
    assert model.predict_proba_one(xs[0]) == risk
    assert model.error_count and "ZeroDivisionError" in model.last_error
    process_batch(model, xs[300:], labels[300:], start=300)
    assert model.last_error is None


def test_corrected_label_replaces_the_sampled_row():
    xs, labels = generate_payments(200)
    model = Boosted(PAYMENT_GRID)
    process_batch(model, xs, labels)
    for _ in range(3):
        process_batch(model, xs, 1 - labels)
    assert model.explain()["rows"] == 200
    assert [model.predict_one(x) for x in xs] == (labels == 0).tolist()


def test_sample_weight_multiplies_a_label():
    labels, model = np.arange(400) % 10 == 0, Boosted(PAYMENT_GRID)
    batch = make_batch(model, [{"amount": 1}] * 400, labels)
    batch.sample_weights = np.where(labels, 27.0, 1.0)
    assert model.process_steps(batch)[-1] == pytest.approx(0.75, abs=0.02)


def test_reasons_use_the_trees_that_predicted_each_row():
    xs, labels = generate_payments(300)
    sequential, expected = Boosted(PAYMENT_GRID), []
    for step, x in enumerate(xs):
        expected.append(sequential.reasons_one(x))
        process_batch(sequential, [x], labels[step : step + 1], start=step)
    model = Boosted(PAYMENT_GRID)
    batch = make_batch(model, xs, labels)
    model.process_steps(batch)
    assert model.compute_reasons(batch.rows[::2], np.arange(0, 300, 2)) == expected[::2]
    assert set(model.reasons_one({"amount": 95, "channel": "web", "noise": 0.5})[:2]) == {"amount", "channel"}
    assert set(list(model.explain()["relies_on"])[:2]) == {"amount", "channel"}


def test_sample_weights_estimate_the_decayed_totals(monkeypatch):
    monkeypatch.setattr(training_sample, "MAX_CAPACITY", 2000)
    rng, sample, row_count = np.random.default_rng(0), TrainingSample.create_empty(1), 200_000
    examples = np.zeros(row_count, EXAMPLE_DTYPE)
    examples["id"], examples["label"] = np.arange(row_count), rng.random(row_count) < 0.02
    examples["risk"], examples["weight"] = rng.random(row_count) ** 40, 1
    for indices in np.split(np.arange(row_count), 20):
        sample.add_examples(indices[:, None].astype(np.float32), examples[indices])
    decayed_weights = 0.5 ** (0.02 * np.arange(row_count)[::-1] / training_sample.HALF_LIFE)
    kept_indices = sample.rows[:, 0].astype(int)
    assert len(kept_indices) == 2000
    for mask in (examples["label"] == 1, examples["label"] == 0, np.arange(row_count) < row_count / 2):
        assert sample.compute_weights()[mask[kept_indices]].sum() == pytest.approx(
            decayed_weights[mask].sum(), rel=0.15
        )
    assert sample.metadata["label"].mean() > 0.3


def test_xgboost_is_not_imported_before_the_first_fit():
    script = (
        "import sys, stream_learner.spec.builder; from stream_learner import Boosted; "
        "Boosted().learn_one({'a': 1}, True); sys.exit('xgboost' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_pair_column_detects_unequal_features():
    rng = np.random.default_rng(0)
    model = Boosted(Grid({"amount": []}), same=[["billing", "shipping"]])
    for step in range(100):
        differs = bool(rng.random() < 0.3)
        model.learn_one({"billing": f"c{step}", "shipping": f"c{step + differs}"}, differs)
    assert model.reasons_one({"billing": "FR", "shipping": "BR"}) == ["billing == shipping"]
    assert [model.predict_one({"billing": "FR", "shipping": country}) for country in ("FR", "BR")] == [
        False,
        True,
    ]
