"""A FastAPI checkout that gets a fraud decision within 100 ms, whatever has failed.

Set STREAM_LEARNER_REDIS_URL to the service's Redis, and run `uvicorn examples.checkout:app --port 8001`.
"""

import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import FastAPI, Request
from pydantic import BaseModel, Field

from stream_learner import AsyncClient
from stream_learner.errors import NotFound

STREAM = "checkout"
TIMEOUT_SECONDS = 0.1
MAX_UNCHECKED_AMOUNT = 1000  # a larger payment is declined if no prediction arrives


class Payment(BaseModel):
    id: str = Field(min_length=1, max_length=256)
    amount: float = Field(gt=0, allow_inf_nan=False)
    country: str


@contextlib.asynccontextmanager
async def open_client(app: FastAPI) -> AsyncIterator[None]:
    async with AsyncClient(os.environ["STREAM_LEARNER_REDIS_URL"]) as client:
        try:
            await client.spec(STREAM)
        except NotFound:
            await client.put_spec(STREAM, Path(__file__).with_name("spec.toml"))
        app.state.fraud = client
        yield


app = FastAPI(lifespan=open_client)


@app.post("/payments")
async def create_payment(payment: Payment, request: Request) -> dict[str, bool]:
    prediction = await request.app.state.fraud.predict(
        STREAM,
        payment.model_dump(exclude={"id"}),
        id=payment.id,
        timeout=TIMEOUT_SECONDS,
        fallback="allow" if payment.amount <= MAX_UNCHECKED_AMOUNT else "block",
    )
    return {"accepted": prediction["decision"] != "block", "fallback": prediction.get("fallback", False)}


@app.post("/payments/{payment_id}/outcome", status_code=202)
async def report_outcome(payment_id: str, is_fraud: bool, request: Request) -> None:
    await request.app.state.fraud.send(STREAM, {"id": payment_id, "y": is_fraud})
