"""Liveness and readiness probes."""

from fastapi import APIRouter, Response

from stream_learner_api.dependencies import StreamClient
from stream_learner_api.schemas import ProbeResponse, describe_responses, make_json_response

router = APIRouter(tags=["probes"], responses=describe_responses(ProbeResponse))


@router.get("/healthz")
async def check_liveness() -> Response:
    """Succeeds if the API process is running."""
    return make_json_response(ProbeResponse("ok"))


@router.get("/readyz")
def check_readiness(client: StreamClient) -> Response:
    """Succeeds if Redis accepts writes."""
    client.ping()
    return make_json_response(ProbeResponse("ok"))
