"""Routes for a stream's metrics and logs."""

import io
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse

from stream_learner.csv_export import write_rows
from stream_learner.messages.outputs import Document, Mistake
from stream_learner.metrics.schemas import History, Metrics, StreamStatus
from stream_learner.reports.formatting import format_mistake_row
from stream_learner_api import schemas
from stream_learner_api.dependencies import StreamClient
from stream_learner_api.schemas import describe_responses, make_json_response

router = APIRouter(prefix="/v1/streams", tags=["streams"])
EXPORT_PAGE_SIZE = 5000

Cursor = Annotated[int | None, Query(ge=1, lt=2**63, description="Return only entries with a lower `line`.")]
PageSize = Annotated[int, Query(ge=1, le=10_000)]


async def _get_mistake_filters(
    learner: str | None = None,
    error: Literal["false_positive", "false_negative"] | None = None,
    served: Annotated[bool | None, Query(description="If true, return only served predictions.")] = None,
) -> dict[str, Any]:
    return {"learner": learner, "error": error, "served": served}


MistakeFilters = Annotated[dict[str, Any], Depends(_get_mistake_filters)]


@router.get("", responses=describe_responses(schemas.StreamList))
def list_streams(client: StreamClient) -> Response:
    return make_json_response({"streams": client.streams()})


@router.delete("/{name}", status_code=204)
def delete_stream(name: str, client: StreamClient) -> None:
    """Delete the stream and all of its data."""
    client.delete(name)


@router.get("/{name}/status", responses=describe_responses(StreamStatus))
def get_status(name: str, client: StreamClient) -> Response:
    return make_json_response(client.status(name))


@router.get("/{name}/metrics", responses=describe_responses(Metrics))
def get_metrics(name: str, client: StreamClient) -> Response:
    return make_json_response(client.metrics(name))


@router.get("/{name}/history", responses=describe_responses(History))
def get_history(name: str, client: StreamClient) -> Response:
    return make_json_response(client.history(name))


@router.get("/{name}/experts", responses=describe_responses(dict[str, dict[str, Any]]))
def get_experts(name: str, client: StreamClient) -> Response:
    """Return each learner's hypothesis, version space or leading experts."""
    return make_json_response(client.experts(name))


@router.get("/{name}/mistakes", responses=describe_responses(schemas.MistakePage))
def list_mistakes(
    name: str,
    client: StreamClient,
    filters: MistakeFilters,
    id: str | None = None,
    before: Cursor = None,
    limit: PageSize = 100,
) -> Response:
    return make_json_response(client.mistakes(name, before=before, limit=limit, id=id, **filters))


@router.get("/{name}/mistakes.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def export_mistakes(
    name: str,
    client: StreamClient,
    filters: MistakeFilters,
    spreadsheet: Annotated[bool, Query(description="Also put an apostrophe before ids such as 007.")] = False,
) -> Response:
    """Export the whole mistake log, newest first. An apostrophe precedes text that looks like a formula."""

    def fetch_page(before: int | None) -> Document:
        return client.mistakes(name, before=before, limit=EXPORT_PAGE_SIZE, **filters)

    def generate_chunks(page: Document) -> Iterator[str]:
        rows: list[Any] = [Mistake.__struct_fields__]
        yield "\ufeff" if spreadsheet else ""  # spreadsheets detect UTF-8 by the byte order mark
        while True:
            rows += [format_mistake_row(mistake, spreadsheet).values() for mistake in page["mistakes"]]
            write_rows(buffer := io.StringIO(), rows)
            yield buffer.getvalue()
            if page["next"] is None:
                return
            rows, page = [], fetch_page(page["next"])

    headers = {"Content-Disposition": f'attachment; filename="{name}-mistakes.csv"'}
    return StreamingResponse(generate_chunks(fetch_page(None)), headers=headers, media_type="text/csv")


@router.get("/{name}/rejected", responses=describe_responses(schemas.RejectionPage))
def list_rejections(
    name: str, client: StreamClient, id: str | None = None, before: Cursor = None, limit: PageSize = 100
) -> Response:
    return make_json_response(client.rejected(name, before, limit, id=id))
