"""The mistakes of the default spec's served learner and of baselines, all with the same label delay."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from river import linear_model, preprocessing, tree
from sklearn.metrics import average_precision_score

from benchmarks import baseline_trees
from benchmarks.accuracy_datasets import iter_datasets
from benchmarks.reporting import print_header, print_row
from benchmarks.workload import Example
from stream_learner.advisers.boosted_training import XGBOOST_PARAMETERS
from stream_learner.backtest.replay import replay_dataset
from stream_learner.sources.dataset import Dataset, ReadOptions, open_dataset
from stream_learner.sources.inputs import LABEL_COLUMN, make_pairs_source
from stream_learner.sources.options import DataOptions
from stream_learner.spec.model import load_spec
from stream_learner.state.change_set import ChangeSet

DEFAULT_SEED = 0  # XGBoost's default, which the product uses
# creditcard has so few positives that the trees' seed alone changes the mistakes by about a tenth.
SEEDS_BY_DATASET = {"creditcard": range(3)}
RESULT_HEADINGS = ("Refitted trees", "stream-learner", "AP of the trees", "AP of `boosted`")


def benchmark_handbook(path: Path) -> None:
    """Average precision is computed from day 14, when the baseline is first fitted."""
    payments = baseline_trees.read_handbook(path)
    labels, times = payments["TX_FRAUD"].to_numpy(), payments["TX_DATETIME"]
    is_ranked = (times >= times.iloc[0].normalize() + pd.Timedelta(days=14)).to_numpy()
    columns: dict[str, Any] = {"id": "TRANSACTION_ID", "time": "TX_DATETIME"}
    chargebacks = {"labels": path.with_name("handbook_chargebacks.csv"), "label_time": "REPORTED"}
    print_header("Data", "Rows", "Frauds", *RESULT_HEADINGS)
    for name, options, delay in [
        ("Handbook, labels 7 days late", DataOptions("TX_FRAUD", **columns), "7d"),
        ("Handbook, chargebacks alone", DataOptions(ignore=["TX_FRAUD"], **columns, **chargebacks), 0),
    ]:
        served_scores, boosted_risks = replay_default_spec(path, options, delay, [DEFAULT_SEED])
        tree_risks = [baseline_trees.predict_with_weekly_refits(payments)] if delay else []
        print_row(
            name,
            f"{len(labels):,}",
            f"{labels.sum():,}",
            format_mistakes(labels, tree_risks),
            format_mistakes(labels, served_scores),
            format_average_precision(labels[is_ranked], (risks[is_ranked] for risks in tree_risks)),
            format_average_precision(labels[is_ranked], (risks[is_ranked] for risks in boosted_risks)),
        )


def benchmark_datasets(data_directory: Path | None, name_prefix: str = "") -> None:
    print_header("Data", "Rows", "Delay", "Seeds", "Scaler + logistic", "Hoeffding tree", *RESULT_HEADINGS)
    for name, delay, load_examples in iter_datasets(data_directory):
        if not name.startswith(name_prefix):
            continue
        examples, seeds = load_examples(), SEEDS_BY_DATASET.get(name, [DEFAULT_SEED])
        labels = np.array([y for _, y in examples])
        online_predictions, tree_risks = run_baselines(examples, delay, seeds)
        source = make_pairs_source(examples)
        served_scores, boosted_risks = replay_default_spec(source, DataOptions(LABEL_COLUMN), delay, seeds)
        print_row(
            name,
            f"{len(examples):,}",
            f"{delay:,}",
            len(seeds),
            *(format_mistakes(labels, [predictions]) for predictions in online_predictions),
            format_mistakes(labels, tree_risks),
            format_mistakes(labels, served_scores),
            format_average_precision(labels, tree_risks),
            format_average_precision(labels, boosted_risks),
        )


def replay_default_spec(
    data: Any, options: DataOptions, delay: int | str, seeds: Iterable[int]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the served scores and the risks of `boosted`, each with one array for each of `seeds`."""
    served_scores, boosted_risks = [], []
    with open_dataset(data, options, ReadOptions(delay=delay, for_replay=True)) as dataset:
        for seed in seeds:
            with mock.patch.dict(XGBOOST_PARAMETERS, seed=seed):
                scores, risks = _collect_scores(dataset)
            served_scores.append(scores)
            boosted_risks.append(risks)
    return served_scores, boosted_risks


def run_baselines(
    examples: list[Example], delay: int, seeds: Iterable[int]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the predictions of the two online baselines, and the refitted trees' risks for each seed."""
    sparse = [({name: value for name, value in x.items() if value is not None}, y) for x, y in examples]
    one_hot = [(dict(map(_encode_one_hot, x.items())), y) for x, y in sparse]
    zeros = {name: 0.0 for x, _ in one_hot for name in x if "=" in name}  # the scaler needs explicit zeros
    dense = [(zeros | x, y) for x, y in one_hot]
    categories = list({name for x, _ in sparse for name, value in x.items() if isinstance(value, str)})
    online_predictions = [
        _predict_online(preprocessing.StandardScaler() | linear_model.LogisticRegression(), dense, delay),
        _predict_online(tree.HoeffdingTreeClassifier(nominal_attributes=categories), sparse, delay),
    ]
    X, y = pd.DataFrame(x for x, _ in dense).to_numpy(np.float32), np.array([y for _, y in examples])
    return online_predictions, [baseline_trees.predict_with_even_refits(X, y, delay, seed) for seed in seeds]


def format_mistakes(labels: np.ndarray, score_arrays: Iterable[np.ndarray]) -> str:
    return _format_range([int(((scores > 0.5) != labels).sum()) for scores in score_arrays], ",")


def format_average_precision(labels: np.ndarray, risk_arrays: Iterable[np.ndarray]) -> str:
    return _format_range([average_precision_score(labels, risks) for risks in risk_arrays], ".2f")


def _format_range(values: list[float], number_format: str) -> str:
    if not values:
        return "–"
    lowest, highest = format(min(values), number_format), format(max(values), number_format)
    return lowest if lowest == highest else f"{lowest} to {highest}"


def _collect_scores(dataset: Dataset) -> np.ndarray:
    """Return two rows: the served scores, and the risks, which are those of `boosted`."""
    scores: list[tuple[float, float]] = []

    def append_scores(change_set: ChangeSet) -> None:
        scores.extend((prediction.score, prediction.risk) for prediction in change_set.predictions)

    served = replay_dataset("accuracy", load_spec(dataset.spec), dataset, append_scores).metrics["served"]
    assert served["bound"] is None or served["mistakes"] <= served["bound"]
    return np.array(scores).T


def _encode_one_hot(feature: tuple[str, Any]) -> tuple[str, float]:
    name, value = feature
    return (f"{name}={value}", 1.0) if isinstance(value, str) else (name, float(value))


def _predict_online(model: Any, examples: list[Example], delay: int) -> np.ndarray:
    predictions = []
    for index, (x, _) in enumerate(examples):
        predictions.append(bool(model.predict_one(x)))
        if index >= delay:
            model.learn_one(*examples[index - delay])
    return np.array(predictions)
