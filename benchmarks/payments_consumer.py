"""A hand-written consumer for the Handbook's payments: its 15 features in Redis, and XGBoost, in batches.

Each customer and terminal has a count and a sum for each day. A crash loses the pending events and the model.
"""

import gc
from typing import Any

import msgspec
import numpy as np
import redis
import xgboost

from benchmarks.baseline_trees import (
    BOOSTING_ROUNDS,
    HANDBOOK_PARAMETERS,
    LABEL_DELAY_DAYS,
    REFIT_INTERVAL_DAYS,
    TRAINING_DAYS,
    WINDOW_DAYS,
)

DAY_SECONDS = 86_400
type DailyTotals = dict[int, list[float]]  # a count and a sum, by day


def compute_window_features(daily_totals: DailyTotals, last_day: int) -> list[float]:
    """Return the count and the mean of each window that ends on `last_day`."""
    features, count, total, day = [], 0.0, 0.0, last_day
    for window_days in WINDOW_DAYS:
        while day > last_day - window_days:
            if bucket := daily_totals.get(day):
                count, total = count + bucket[0], total + bucket[1]
            day -= 1
        features += [count, total / max(count, 1)]
    return features


def _add_value(daily_totals: DailyTotals, day: int, value: float) -> None:
    if day not in daily_totals:
        daily_totals.pop(day - max(WINDOW_DAYS) - LABEL_DELAY_DAYS - 1, None)
    count, total = daily_totals.get(day, (0, 0))
    daily_totals[day] = [count + 1, total + value]


def _train_model(examples: list[tuple[int, list[float], bool]]) -> Any:
    _, rows, labels = zip(*examples, strict=True)
    matrix = xgboost.QuantileDMatrix(np.array(rows, np.float32), np.array(labels))
    return xgboost.train(HANDBOOK_PARAMETERS, matrix, BOOSTING_ROUNDS)


def consume_payments(redis_url: str, key: str, message_count: int) -> None:
    gc.disable()  # there are no reference cycles, and a collection would scan every training example
    client: Any = redis.Redis.from_url(redis_url, protocol=2)
    client.xgroup_create(key, "group", "0")
    pending, examples, model, next_fit_day = {}, [], None, None
    while message_count:
        ((_, entries),) = client.xreadgroup("group", "consumer", {key: ">"}, count=1000)
        messages, state_keys = [msgspec.json.decode(fields[b"data"]) for _, fields in entries], set()
        for message in messages:
            if x := message.get("x"):
                pending[message["id"]] = [f"terminal:{x['TERMINAL_ID']}", int(message["t"] // DAY_SECONDS)]
                state_keys.add(f"customer:{x['CUSTOMER_ID']}")
            state_keys.add(pending[message["id"]][0])
        states = {
            state_key: msgspec.msgpack.decode(payload) if payload else {}
            for state_key, payload in zip(state_keys, client.mget(list(state_keys)), strict=True)
        }
        event_ids, rows = [], []
        for message in messages:
            if x := message.get("x"):
                terminal_key, day = pending[message["id"]]
                customer_totals = states[f"customer:{x['CUSTOMER_ID']}"]
                _add_value(customer_totals, day, x["TX_AMOUNT"])
                row = [x["TX_AMOUNT"], message["t"] % DAY_SECONDS < 7 * 3600, (day + 3) % 7 >= 5]
                row += compute_window_features(customer_totals, day)
                row += compute_window_features(states[terminal_key], day - LABEL_DELAY_DAYS)
                pending[message["id"]].append(row)
                event_ids.append(message["id"])
                rows.append(row)
            else:
                terminal_key, day, row = pending.pop(message["id"])
                _add_value(states[terminal_key], day, message["y"])
                examples.append((day, row, message["y"]))
        pipeline = client.pipeline(transaction=False)
        if rows:
            today = int(messages[-1]["t"] // DAY_SECONDS)
            next_fit_day = next_fit_day or today + LABEL_DELAY_DAYS + REFIT_INTERVAL_DAYS
            if today >= next_fit_day:
                first_day = today - LABEL_DELAY_DAYS - TRAINING_DAYS
                examples = [example for example in examples if example[0] >= first_day]
                model, next_fit_day = _train_model(examples), next_fit_day + REFIT_INTERVAL_DAYS
            risks = model.inplace_predict(np.array(rows, np.float32)).tolist() if model else [0.0] * len(rows)
            for event_id, risk in zip(event_ids, risks, strict=True):
                pipeline.xadd("predictions", {"id": event_id, "risk": risk})
        pipeline.mset({state_key: msgspec.msgpack.encode(state) for state_key, state in states.items()})
        pipeline.xack(key, "group", *(entry_id for entry_id, _ in entries))
        pipeline.execute()
        message_count -= len(entries)
    gc.enable()
    assert not pending
