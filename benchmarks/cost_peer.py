"""The peer for decisions by cost: XGBoost on hand-built features, refitted as labels arrive."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
import xgboost

from benchmarks import cost_peer_features as features

PARAMETERS = {
    "objective": "binary:logistic",
    "max_depth": 5,
    "eta": 0.1,
    "lambda": 2,
    "min_child_weight": 1,
    "max_delta_step": 2,
    "colsample_bynode": 0.6,
    "nthread": 1,
}
BOOSTING_ROUNDS = 100
MIN_LABEL_GROWTH = 1.1  # between refits, which happen at most daily
MAX_NEGATIVES = 50_000  # more are sampled and weighted


class PaymentSet(NamedTuple):
    """A file name, its columns, the function that builds the peer's features, and its tuned parameters."""

    file_name: str
    id: str
    time: str
    label: str
    amount: str
    build_features: Callable[[pl.DataFrame, np.ndarray, np.ndarray], features.Columns]
    parameters: dict[str, float] | None = None


PAYMENT_SETS = {
    "Sparkov": PaymentSet(
        "sparkov.parquet",
        "trans_num",
        "trans_date_trans_time",
        "is_fraud",
        "amt",
        features.build_sparkov_features,
    ),
    "Handbook": PaymentSet(
        "handbook_60_days.parquet",
        "TRANSACTION_ID",
        "TX_DATETIME",
        "TX_FRAUD",
        "TX_AMOUNT",
        features.build_handbook_features,
    ),
    "E-commerce": PaymentSet(
        "ecommerce.parquet",
        "user_id",
        "purchase_time",
        "class",
        "purchase_value",
        features.build_ecommerce_features,
        {"max_depth": 3, "min_child_weight": 0.1},
    ),
}


def compute_peer_risks(frame: pl.DataFrame, payment_set: PaymentSet, seed: int = 0) -> np.ndarray:
    """Return the risk of each row of `frame`, which is in time order.

    Before the first fit, the risk is the positive rate of the labels that have arrived.
    """
    times, labels = features.convert_to_seconds(frame[payment_set.time]), frame[payment_set.label].to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = np.column_stack(payment_set.build_features(frame, times, labels)).astype(np.float32)
    rows[np.isinf(rows)] = np.nan
    parameters = PARAMETERS | (payment_set.parameters or {}) | {"seed": seed}
    refits = [(0, 0)]  # the first row that each model predicts, and the number of labels that it knows
    for day in range(times[0] + features.LABEL_DELAY, times[-1], features.DAY):
        label_count = int(times.searchsorted(day - features.LABEL_DELAY))
        if label_count > MIN_LABEL_GROWTH * refits[-1][1] and 0 < labels[:label_count].mean() < 1:
            refits.append((int(times.searchsorted(day)), label_count))
    label_counts, rng = times.searchsorted(times - features.LABEL_DELAY), np.random.default_rng(seed)
    risks: np.ndarray = np.concatenate([[0], labels.cumsum()])[label_counts] / np.maximum(label_counts, 1)
    for (start, label_count), (end, _) in zip(refits[1:], [*refits[2:], (len(frame), 0)], strict=True):
        negative_weight = max(1, (label_count - labels[:label_count].sum()) / MAX_NEGATIVES)
        weights = np.where(labels[:label_count], 1, negative_weight)
        selected = np.flatnonzero(rng.random(label_count) * weights < 1)
        with xgboost.config_context(nthread=1):
            matrix = xgboost.QuantileDMatrix(rows[selected], labels[selected], nthread=1)
            matrix.set_weight(weights[selected])
            model = xgboost.train(parameters, matrix, BOOSTING_ROUNDS)
            risks[start:end] = model.inplace_predict(rows[start:end])
    return risks


def compute_false_positive_costs(amounts: np.ndarray) -> np.ndarray:
    return np.maximum(5, 0.1 * amounts)


def decide_by_cost(risks: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Return whether blocking each payment has the lower expected cost. A false negative costs its amount."""
    return np.asarray(risks * amounts > (1 - risks) * compute_false_positive_costs(amounts))


def compute_total_cost(is_blocked: np.ndarray, labels: np.ndarray, amounts: np.ndarray) -> float:
    costs = np.where(labels, amounts, compute_false_positive_costs(amounts))
    return float(costs[is_blocked != labels].sum())
