"""Searches of the archive, and its segments."""

import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response

from stream_learner.errors import InvalidInput, RuleError
from stream_learner.messages.outputs import Document
from stream_learner_api.archive_threads import run_in_archive_thread, run_in_scan_thread
from stream_learner_api.dashboard.workbench.context import PAGE_SIZE, Context, WorkbenchContext, build_query
from stream_learner_api.dashboard.workbench.keys import build_key_condition

router = APIRouter()


async def _build_filters(
    feature: str = "",
    value: str = "",
    where: str = "",
    decision: str | None = None,
    label: str | None = None,
    since: datetime.date | None = None,
    through: datetime.date | None = None,
) -> Document:
    """Convert the search form's fields to the archive's filters. Both dates are inclusive."""
    conditions = [where] if where.strip() else []
    if value.strip():
        if not feature:
            raise InvalidInput(f"choose the feature whose value is {value[:80]!r}")
        conditions = [build_key_condition({feature: value.strip()}), *(f"({text})" for text in conditions)]
    has_end = through is not None and through < datetime.date.max
    return {
        "where": " and ".join(conditions) or None,
        "decision": decision,
        "label": label,
        "since": since and since.isoformat(),
        "until": (through + datetime.timedelta(days=1)).isoformat() if through and has_end else None,
    }


Filters = Annotated[Document, Depends(_build_filters)]


def list_feature_names(context: WorkbenchContext) -> list[str]:
    """Return the names of the archived features, with those that the service computes last."""
    names = context.client.get_archive_summary(context.stream_name)["features"]
    return sorted(names, key=lambda name: ("." in name, name.casefold()))


@router.get("/search")
@run_in_archive_thread
def get_search_page(context: Context, request: Request) -> Response:
    spec, _ = context.load_versioned_spec()
    return context.render_template(
        "search",
        params=dict(request.query_params),
        feature_names=list_feature_names(context),
        default_feature=next((name for profile in spec.profiles for name in profile.by), ""),
    )


@router.get("/search/results")
@run_in_archive_thread
def get_search_results(
    context: Context, request: Request, filters: Filters, before: str | None = None
) -> Response:
    try:
        page = context.client.search_events(context.stream_name, **filters, before=before, limit=PAGE_SIZE)
    except RuleError as error:
        return context.render_template("rule_check", when=filters["where"], error=error)
    export_url = (
        f"v1/streams/{context.stream_name}/events.csv{build_query(filters | {'spreadsheet': 'true'})}"
    )
    return context.render_template(
        "search_results", page=page, params=dict(request.query_params), export_url=export_url
    )


@router.get("/segments")
@run_in_archive_thread
def get_segments_page(context: Context, request: Request) -> Response:
    params = dict(request.query_params) or {"period": "week"}
    return context.render_template("segments", params=params, feature_names=list_feature_names(context))


@router.get("/segments/results")
@run_in_scan_thread
def get_segment_results(
    context: Context,
    filters: Filters,
    by: str | None = None,
    period: Literal["all", "day", "week", "month"] = "all",
) -> Response:
    selection = {key: filters[key] for key in ("where", "since", "until")}
    try:
        result = context.client.get_segments(
            context.stream_name, by, None if period == "all" else period, **selection
        )
    except RuleError as error:
        return context.render_template("rule_check", when=filters["where"], error=error)
    return context.render_template("segment_results", result=result)
