"""A hand-written FastAPI service for the Handbook's payments: counters in Redis, XGBoost, and a decision log.

It makes two trips to Redis for a payment. It learns nothing, and it counts a retried payment twice.
The environment variables BASELINE_REDIS_URL and BASELINE_MODEL_PATH configure it.
"""

import json
import os
from typing import Any

import numpy as np
import redis.asyncio
import xgboost
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.baseline_trees import LABEL_DELAY_DAYS
from benchmarks.payments_consumer import DAY_SECONDS, DailyTotals, compute_window_features

BLOCK_THRESHOLD = 0.5
COUNTER_TTL_SECONDS = 40 * DAY_SECONDS


class Features(BaseModel):
    CUSTOMER_ID: int
    TERMINAL_ID: int
    TX_AMOUNT: float


class Payment(BaseModel):
    id: int
    t: int
    x: Features


class Decision(BaseModel):
    id: int
    decision: str
    risk: float


def parse_totals(fields: dict[bytes, bytes]) -> DailyTotals:
    """A key's hash has the fields `nDAY`, a count, and `sDAY`, a sum."""
    totals: DailyTotals = {}
    for field, value in fields.items():
        totals.setdefault(int(field[1:]), [0, 0])[field.startswith(b"s")] = float(value)
    return totals


def create_app() -> FastAPI:
    app, model = FastAPI(), xgboost.Booster({"nthread": 1}, model_file=os.environ["BASELINE_MODEL_PATH"])
    client: Any = redis.asyncio.Redis.from_url(os.environ["BASELINE_REDIS_URL"], protocol=2)

    @app.post("/v1/streams/{name}/predict")
    async def predict_payment(name: str, payment: Payment) -> Decision:
        x, day = payment.x, payment.t // DAY_SECONDS
        customer_key, pipeline = f"customer:{x.CUSTOMER_ID}", client.pipeline(transaction=False)
        pipeline.hincrby(customer_key, f"n{day}").hincrbyfloat(customer_key, f"s{day}", x.TX_AMOUNT)
        pipeline.expire(customer_key, COUNTER_TTL_SECONDS)
        pipeline.hgetall(customer_key).hgetall(f"terminal:{x.TERMINAL_ID}")
        *_, customer_fields, terminal_fields = await pipeline.execute()
        row = [x.TX_AMOUNT, payment.t % DAY_SECONDS < 7 * 3600, (day + 3) % 7 >= 5]
        row += compute_window_features(parse_totals(customer_fields), day)
        row += compute_window_features(parse_totals(terminal_fields), day - LABEL_DELAY_DAYS)
        risk = float(model.inplace_predict(np.array([row], np.float32))[0])
        decision = Decision(id=payment.id, decision="block" if risk > BLOCK_THRESHOLD else "allow", risk=risk)
        await client.xadd(f"decisions:{name}", decision.model_dump() | {"features": json.dumps(row)})
        return decision

    return app
