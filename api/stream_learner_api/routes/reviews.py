"""Routes for the review queue, its claims and verdicts."""

from typing import Annotated

from fastapi import APIRouter, Response
from msgspec import Meta, Struct

from stream_learner_api import archive_schemas
from stream_learner_api.archive_threads import run_in_archive_thread
from stream_learner_api.dependencies import RequestBody, StreamClient, decode_body
from stream_learner_api.permissions import Role, require_role
from stream_learner_api.routes.archive import PageCursor
from stream_learner_api.schemas import describe_request, describe_responses, make_json_response

router = APIRouter(prefix="/v1/streams/{name}", tags=["reviews"])
MAX_SKIPPED_IDS = 1000


class VerdictRequest(Struct, forbid_unknown_fields=True):
    y: bool | Annotated[int, Meta(ge=0, le=1)]
    reviewer: str | None = None
    note: str | None = None


class ClaimRequest(Struct, forbid_unknown_fields=True):
    """With no `id`, claim the most valuable event that is neither claimed nor in `skip`."""

    reviewer: str
    id: str | int | None = None
    skip: Annotated[list[str | int], Meta(max_length=MAX_SKIPPED_IDS)] = []


@router.get("/reviews", responses=describe_responses(archive_schemas.ReviewPage))
@run_in_archive_thread
def list_reviews(name: str, client: StreamClient, before: PageCursor = None, limit: int = 50) -> Response:
    """Return the events that were sent to review and have no label, most valuable first."""
    return make_json_response(client.list_reviews(name, before=before, limit=limit))


@router.post(
    "/reviews/{id:text}",
    responses=describe_responses(archive_schemas.Event),
    openapi_extra=describe_request(VerdictRequest),
)
@require_role(Role.REVIEW)
def submit_verdict(name: str, id: str, body: RequestBody, client: StreamClient) -> Response:
    """Give or change a verdict, and return the event. After a 504, the verdict is still applied."""
    verdict = decode_body(body, VerdictRequest)
    event = client.submit_verdict(name, id, bool(verdict.y), reviewer=verdict.reviewer, note=verdict.note)
    return make_json_response(event)


@router.post(
    "/claims",
    responses=describe_responses(archive_schemas.ClaimResponse),
    openapi_extra=describe_request(ClaimRequest),
)
@require_role(Role.REVIEW)
@run_in_archive_thread
def claim_review(name: str, body: RequestBody, client: StreamClient) -> Response:
    """Reserve one event for a reviewer for 10 minutes. A repeated request renews the claim."""
    claim = decode_body(body, ClaimRequest)
    return make_json_response(client.claim_review(name, claim.reviewer, claim.id, skip=claim.skip))


@router.delete("/claims", status_code=204)
@require_role(Role.REVIEW)
def release_review(name: str, reviewer: str, client: StreamClient) -> None:
    """Return the reviewer's claimed event to the queue."""
    client.release_review(name, reviewer)
