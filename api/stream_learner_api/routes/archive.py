"""Routes that search, export, backtest and erase archived events."""

import itertools
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from msgspec import Struct
from pydantic import BaseModel, Field

from stream_learner.messages.outputs import Action
from stream_learner_api import archive_schemas
from stream_learner_api.archive_threads import (
    run_in_archive_thread,
    run_in_erasure_thread,
    run_in_scan_thread,
)
from stream_learner_api.dependencies import RequestBody, StreamClient, decode_body
from stream_learner_api.permissions import Role, require_role
from stream_learner_api.schemas import describe_request, describe_responses, make_json_response

router = APIRouter(prefix="/v1/streams/{name}", tags=["archive"])

_CURSOR_DESCRIPTION = "The `next` of the previous page."
PageCursor = Annotated[str | None, Query(description=_CURSOR_DESCRIPTION)]


class EventQuery(BaseModel, extra="forbid"):
    """A misspelt filter would select every event, so it is rejected. An empty value means no filter."""

    where: str | None = Field(None, description="A rule, such as `card_id == 'c7' and amount > 100`.")
    since: str | None = Field(None, description="The earliest event time: ISO 8601, or seconds since 1970.")
    until: str | None = Field(None, description="The end of the range of event times, which is excluded.")


class FilteredQuery(EventQuery):
    decision: str | None = Field(None, description="allow, review or block")
    label: str | None = Field(None, description="true, false or none")


class SearchQuery(FilteredQuery):
    before: str | None = Field(None, description=_CURSOR_DESCRIPTION)
    limit: int = 50


class ExportQuery(FilteredQuery):
    spreadsheet: bool = Field(False, description="Also put an apostrophe before ids such as 007.")


class SegmentQuery(EventQuery):
    by: str | None = Field(None, description="A feature's name.")
    period: str | None = Field(None, description="day, week or month")
    limit: int = Field(50, description="How many of the most frequent values to list.")


class BacktestRequest(Struct, forbid_unknown_fields=True):
    when: str
    then: Action = "block"
    since: str | float | None = None
    until: str | float | None = None


class ErasureRequest(Struct, forbid_unknown_fields=True):
    feature: str
    value: str | int | float | bool


class ErasureResult(Struct):
    """`erased` counts events. If `applied` is false, the erasure is stored, and finishes by itself."""

    erased: int | None
    applied: bool


@router.get("/events", responses=describe_responses(archive_schemas.EventPage))
@run_in_archive_thread
def search_events(name: str, client: StreamClient, query: Annotated[SearchQuery, Query()]) -> Response:
    """Return the events that meet every filter, last received first. A filtered page may be short."""
    return make_json_response(client.search_events(name, **query.model_dump()))


@router.get("/events.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
@run_in_scan_thread
def export_events(name: str, client: StreamClient, query: Annotated[ExportQuery, Query()]) -> Response:
    """Export the events that meet every filter, oldest first. A failure ends the response incompletely."""
    chunks = client.stream_events_csv(name, **query.model_dump())
    first_chunk = next(chunks)  # raises any error while it can still set the status
    return StreamingResponse(
        run_in_scan_thread.iterate_chunks(itertools.chain([first_chunk], chunks)),
        headers={"Content-Disposition": f'attachment; filename="{name}-events.csv"'},
        media_type="text/csv",
    )


@router.get("/events/{id:text}", responses=describe_responses(archive_schemas.Event))
def get_event(name: str, id: str, client: StreamClient) -> Response:
    """Return one event, also after its label window. With the database down, return what Redis has."""
    return make_json_response(client.event(name, id))


@router.post(
    "/backtest",
    responses=describe_responses(archive_schemas.Backtest),
    openapi_extra=describe_request(BacktestRequest),
)
@require_role(Role.READ)
@run_in_scan_thread
def backtest_rule(name: str, body: RequestBody, client: StreamClient) -> Response:
    """Return what a decision rule would have done to the archived events. Nothing is changed."""
    rule = decode_body(body, BacktestRequest)
    return make_json_response(
        client.backtest_rule(name, rule.when, rule.then, since=rule.since, until=rule.until)
    )


@router.get("/segments", responses=describe_responses(archive_schemas.SegmentList))
@run_in_scan_thread
def get_segments(name: str, client: StreamClient, query: Annotated[SegmentQuery, Query()]) -> Response:
    """Return the performance for each value of a feature, and for each period."""
    options = query.model_dump(exclude={"by", "period"})
    return make_json_response(client.get_segments(name, query.by or None, query.period or None, **options))


@router.post(
    "/erase",
    responses=describe_responses(ErasureResult, 200, 202),
    openapi_extra=describe_request(ErasureRequest),
)
@run_in_erasure_thread
def erase_value(name: str, body: RequestBody, client: StreamClient) -> Response:
    """Erase the events that have a value, and its profiles and list entries. A 202 means not yet finished."""
    erasure = decode_body(body, ErasureRequest)
    result = client.erase_value(name, erasure.feature, erasure.value)
    return make_json_response(result, 200 if result["applied"] else 202)


@router.get("/suggestions", responses=describe_responses(archive_schemas.SuggestionList))
@run_in_scan_thread
def suggest_rules(name: str, client: StreamClient) -> Response:
    """Return the rules that would have saved most, each backtested on a period that did not choose it."""
    return make_json_response(client.suggest_rules(name))
