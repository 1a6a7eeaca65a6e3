"""The batch baseline that a fraud team would build: boosted trees, refitted periodically."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import xgboost

TUNED_PARAMETERS: dict[str, Any] = {
    "objective": "binary:logistic",
    "max_depth": 6,
    "eta": 0.1,
    "lambda": 2,
    "min_child_weight": 0.05,
    "max_delta_step": 2,
    "colsample_bynode": 0.6,
}
HANDBOOK_PARAMETERS = TUNED_PARAMETERS | {"max_depth": 4, "min_child_weight": 1}
BOOSTING_ROUNDS, REFIT_COUNT = 100, 20
WINDOW_DAYS = (1, 7, 30)
LABEL_DELAY_DAYS, REFIT_INTERVAL_DAYS, TRAINING_DAYS = 7, 7, 28
DAY = pd.Timedelta(days=1)


def predict_with_even_refits(X: np.ndarray, y: np.ndarray, label_delay: int, seed: int) -> np.ndarray:
    """Return each row's risk, from trees refitted at even intervals. Before the first fit, the risk is 0."""
    risks, parameters = np.zeros(len(y)), TUNED_PARAMETERS | {"seed": seed}
    for start, stop in itertools.pairwise(np.linspace(label_delay, len(y), REFIT_COUNT + 2, dtype=int)[1:]):
        training_rows = slice(start - label_delay)
        risks[start:stop] = _fit_and_predict(X[training_rows], y[training_rows], X[start:stop], parameters)
    return risks


def read_handbook(path: Path | str) -> pd.DataFrame:
    """Read the Parquet file through polars, because pandas would need pyarrow."""
    return pd.DataFrame({column.name: column.to_numpy() for column in pl.read_parquet(path)})


def compute_handbook_features(payments: pd.DataFrame) -> np.ndarray:
    """Return the Fraud Detection Handbook's 15 features. `payments` must be sorted by time."""
    times = payments["TX_DATETIME"]
    columns = [payments["TX_AMOUNT"], times.dt.hour <= 6, times.dt.weekday >= 5]

    def compute_rolling_totals(key: str, column: str, window_days: int) -> tuple[np.ndarray, np.ndarray]:
        windows = payments.groupby(key).rolling(window_days * DAY, on="TX_DATETIME")[column]
        original_order = np.argsort(np.argsort(payments[key].to_numpy(), kind="stable"))
        return windows.count().to_numpy()[original_order], windows.sum().to_numpy()[original_order]

    pending_count, pending_frauds = compute_rolling_totals("TERMINAL_ID", "TX_FRAUD", LABEL_DELAY_DAYS)
    for window_days in WINDOW_DAYS:
        count, total = compute_rolling_totals("CUSTOMER_ID", "TX_AMOUNT", window_days)
        columns += [count, total / count]
        count, frauds = compute_rolling_totals("TERMINAL_ID", "TX_FRAUD", window_days + LABEL_DELAY_DAYS)
        columns += [count - pending_count, (frauds - pending_frauds) / np.maximum(count - pending_count, 1)]
    return np.column_stack(columns).astype(np.float32)


def predict_with_weekly_refits(payments: pd.DataFrame) -> np.ndarray:
    """Return each payment's risk, from trees refitted weekly on the last TRAINING_DAYS labelled days."""
    X, y, times = (
        compute_handbook_features(payments),
        payments["TX_FRAUD"].to_numpy(),
        payments["TX_DATETIME"],
    )
    risks, interval = np.zeros(len(y)), REFIT_INTERVAL_DAYS * DAY
    first_fit_time = times.iloc[0].normalize() + LABEL_DELAY_DAYS * DAY + interval
    for fit_time in pd.date_range(first_fit_time, times.iloc[-1], freq=interval):
        labelled_until = fit_time - LABEL_DELAY_DAYS * DAY
        training_rows = slice(*times.searchsorted([labelled_until - TRAINING_DAYS * DAY, labelled_until]))
        test_rows = slice(*times.searchsorted([fit_time, fit_time + interval]))
        risks[test_rows] = _fit_and_predict(
            X[training_rows], y[training_rows], X[test_rows], HANDBOOK_PARAMETERS
        )
    return risks


def _fit_and_predict(
    X_train: np.ndarray, y_train: np.ndarray, X_test: np.ndarray, parameters: dict[str, Any]
) -> np.ndarray:
    if len(np.unique(y_train)) < 2:
        return np.full(len(X_test), y_train.any(), float)
    with xgboost.config_context(nthread=1):
        matrix = xgboost.QuantileDMatrix(X_train, y_train, nthread=1)
        return xgboost.train(parameters | {"nthread": 1}, matrix, BOOSTING_ROUNDS).inplace_predict(X_test)
