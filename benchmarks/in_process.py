"""`Engine.predict` beside a script that keeps the same counters in dicts and calls XGBoost on one row."""

import collections
import itertools
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xgboost

from benchmarks.baseline_trees import BOOSTING_ROUNDS, HANDBOOK_PARAMETERS
from benchmarks.measurement import time_interleaved
from benchmarks.reporting import print_comparison
from stream_learner import replay

HISTORY_ROWS, CALLS_PER_ROUND = 100_000, 1000
HALF_LIVES_SECONDS = 3600, 86_400, 7 * 86_400, 30 * 86_400
KEY_NAMES = "CUSTOMER_ID", "TERMINAL_ID"


class BaselineScript:
    """A decayed count and mean amount for each key and half-life. It neither stores events nor learns."""

    def __init__(self, history: list[dict[str, Any]]) -> None:
        self._states = collections.defaultdict(lambda: [0.0] * (1 + 2 * len(HALF_LIVES_SECONDS)))
        rows, labels = list(map(self._compute_features, history)), [row["TX_FRAUD"] for row in history]
        matrix = xgboost.QuantileDMatrix(np.array(rows, np.float32), np.array(labels))
        self._model = xgboost.train(HANDBOOK_PARAMETERS, matrix, BOOSTING_ROUNDS)

    def predict_payment(self, payment: dict[str, Any]) -> bool:
        row = np.array([self._compute_features(payment)], np.float32)
        return bool(self._model.inplace_predict(row)[0] > 0.5)

    def _compute_features(self, payment: dict[str, Any]) -> list[float]:
        amount, now = payment["TX_AMOUNT"], payment["TX_DATETIME"]
        features = [amount, now // 3600 % 24]
        for name in KEY_NAMES:
            state = self._states[name, payment[name]]
            for index, half_life in enumerate(HALF_LIVES_SECONDS):
                decay = 2 ** ((state[0] - now) / half_life)
                count, total = state[1 + 2 * index] * decay, state[2 + 2 * index] * decay
                features += [count, total / count if count else np.nan]
                state[1 + 2 * index], state[2 + 2 * index] = count + 1, total + amount
            features.append(now - state[0])
            state[0] = now
        return features


def benchmark_engine_predict(path: Path) -> None:
    payments = pl.read_parquet(path).with_columns(pl.col("TX_DATETIME").dt.epoch("s"))
    history = payments.head(HISTORY_ROWS)
    engine = replay(history, "TX_FRAUD", id="TRANSACTION_ID", time="TX_DATETIME", delay="1d").engine
    script = BaselineScript(history.to_dicts())

    def predict_with_engine(payment: dict[str, Any]) -> None:
        x = {name: payment[name] for name in (*KEY_NAMES, "TX_AMOUNT")}
        engine.predict(x, payment["TRANSACTION_ID"], t=payment["TX_DATETIME"])

    def make_timer(predict: Any) -> Any:
        remaining = payments.slice(HISTORY_ROWS).iter_rows(named=True)

        def time_calls() -> float:
            batch, start_time = list(itertools.islice(remaining, CALLS_PER_ROUND)), time.perf_counter()
            for payment in batch:
                predict(payment)
            return (time.perf_counter() - start_time) / len(batch)

        return time_calls

    seconds = time_interleaved(make_timer(predict_with_engine), make_timer(script.predict_payment))
    print_comparison("`Engine.predict`, the Handbook", "counters in dicts, and `inplace_predict`", *seconds)
