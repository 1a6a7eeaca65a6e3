"""The spec's history, and rollbacks."""

from fastapi import APIRouter, Response

from stream_learner.errors import NotFound
from stream_learner.spec.difference import find_spec_changes
from stream_learner.spec.model import load_spec
from stream_learner_api.dashboard.workbench.context import Context

VERSIONS_PER_PAGE = 15
router = APIRouter()


@router.get("/history")
def get_history_page(context: Context, before: int | None = None) -> Response:
    versions = context.client.specs(context.stream_name, before=before, limit=VERSIONS_PER_PAGE + 1)
    next_cursor = versions[-2]["version"] if len(versions) > VERSIONS_PER_PAGE else None
    return context.render_template(
        "history", versions=versions[:VERSIONS_PER_PAGE], before=before, next_cursor=next_cursor
    )


@router.get("/rollback")
def get_rollback_page(context: Context, version: int) -> Response:
    """Show what a rollback to `version` would change and lose."""
    client, stream_name = context.client, context.stream_name
    current_spec, current_version = context.load_versioned_spec()
    targets = client.specs(stream_name, before=version + 1, limit=1)
    if not targets or targets[0]["version"] != version:
        raise NotFound(f"the history has no version {version}")
    plan = client.rollback_spec(stream_name, version, restart=True, force=True, dry_run=True)
    return context.render_template(
        "rollback",
        target=targets[0],
        current_version=current_version,
        differences=find_spec_changes(current_spec, load_spec(targets[0]["spec"])),
        plan=plan,
    )


@router.post("/rollback/confirm")
def roll_back_spec(
    context: Context, version: int, expected_version: int, restart: bool = False, force: bool = False
) -> Response:
    """`restart` and `force` are set only if the page listed the losses that they allow."""
    context.client.rollback_spec(
        context.stream_name,
        version,
        restart=restart,
        force=force,
        author=context.analyst,
        expected_version=expected_version,
    )
    return context.render_redirect(context.build_link("history"), f"Rolled back to version {version}.")
