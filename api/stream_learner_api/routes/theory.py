"""Routes for the learning theory calculators."""

from typing import Annotated

from fastapi import APIRouter, Query

from stream_learner.theory.calculators import CALCULATORS, wrap_calculator
from stream_learner.theory.plans import Plan, stream_plan
from stream_learner_api.dependencies import StreamClient

router = APIRouter(prefix="/v1/theory", tags=["theory"])

for path, calculator in CALCULATORS.items():
    router.get(f"/{path}")(wrap_calculator(calculator, lambda help_text: Query(description=help_text)))


@router.get("/streams/{name}")
def get_stream_plan(
    name: str,
    client: StreamClient,
    epsilon: Annotated[float, Query(description="The maximum true error.")] = 0.1,
    delta: Annotated[float, Query(description="The maximum probability of exceeding epsilon.")] = 0.05,
) -> Plan:
    """Return each learner's pool size, its current bound, and the labels needed for `epsilon` and `delta`."""
    return stream_plan(client, name, epsilon, delta)
