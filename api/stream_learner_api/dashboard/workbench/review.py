"""The review queue, claims and verdicts."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Response
from msgspec import Struct

from stream_learner.errors import Conflict, NotFound
from stream_learner_api.archive_threads import run_in_archive_thread
from stream_learner_api.dashboard.workbench.context import PAGE_SIZE, Context, WorkbenchContext, parse_form
from stream_learner_api.dependencies import RequestBody
from stream_learner_api.permissions import Role, require_role

MAX_SKIPPED_IDS = 50  # they are kept in the URL; an earlier one is offered again
router = APIRouter()

SkippedIds = Annotated[list[str], Query(default_factory=list)]


class ClaimForm(Struct):
    previous_name: str = ""  # set when the analyst changes their name


class VerdictForm(Struct):
    note: str = ""


@router.get("/review")
@run_in_archive_thread
def get_queue_page(context: Context, before: str | None = None) -> Response:
    queue = context.client.list_reviews(context.stream_name, before=before, limit=PAGE_SIZE)
    return context.render_template("queue", queue=queue, before=before, now_ms=time.time() * 1000)


@router.post("/review/next")
@require_role(Role.REVIEW)
@run_in_archive_thread
def open_next_review(context: Context, skip: SkippedIds) -> Response:
    if link := _claim_next_review(context, skip):
        return context.render_redirect(link)
    return context.render_redirect(context.build_link("review"), "No other payment is waiting for you.")


@router.post("/review/claim")
@require_role(Role.REVIEW)
@run_in_archive_thread
def claim_review(context: Context, body: RequestBody, id: str) -> Response:
    """Claim the open payment or renew its claim, and render the reason if that fails."""
    if previous_name := parse_form(body, ClaimForm).previous_name:
        context.client.release_review(context.stream_name, previous_name)
    try:
        context.client.claim_review(context.stream_name, context.analyst, id)
    except (Conflict, NotFound) as error:
        return context.render_template("claim", problem=str(error))
    return context.render_template("claim")


@router.post("/review/release")
@require_role(Role.REVIEW)
def release_review(context: Context) -> Response:
    context.client.release_review(context.stream_name, context.analyst)
    return context.render_redirect(context.build_link("review"))


@router.post("/review/verdict")
@require_role(Role.REVIEW)
@run_in_archive_thread
def submit_verdict(
    context: Context, body: RequestBody, id: str, y: bool, skip: SkippedIds, reviewing: bool = False
) -> Response:
    """Record a verdict. Then open the next payment if `reviewing`, and otherwise the same one."""
    note = parse_form(body, VerdictForm).note.strip() or None
    context.client.submit_verdict(context.stream_name, id, y, reviewer=context.analyst, note=note)
    message = f"Marked {id} as {'fraud' if y else 'legitimate'}."
    if not reviewing:
        return context.render_redirect(context.build_link("payment", id=id), message)
    link = _claim_next_review(context, skip)
    return context.render_redirect(link or context.build_link("review"), message, verdict_id=id)


def _claim_next_review(context: WorkbenchContext, skip: list[str]) -> str | None:
    """Return the link to the next payment that is not in `skip`, or None if there is none."""
    review = context.client.claim_review(context.stream_name, context.analyst, skip=skip)["review"]
    if review is None:
        return None
    return context.build_link("payment", id=review["id"], reviewing=1, skip=skip[-MAX_SKIPPED_IDS:])
