"""Routes for the lists that rules read."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from msgspec import Struct

from stream_learner_api import list_schemas
from stream_learner_api.dependencies import RequestBody, StreamClient, decode_body
from stream_learner_api.permissions import Role, require_role
from stream_learner_api.schemas import describe_request, describe_responses, make_json_response

router = APIRouter(prefix="/v1/streams/{name}/lists", tags=["lists"])

ListName = Annotated[str, Path(alias="list")]


class ListChangeRequest(Struct, forbid_unknown_fields=True):
    """`ttl` is a duration such as 30d, after which the added values expire."""

    add: list[str | int | float | bool] = []
    remove: list[str | int | float | bool] = []
    ttl: str | None = None
    author: str | None = None


@router.get("", responses=describe_responses(list_schemas.ListIndex))
def get_lists(name: str, client: StreamClient) -> Response:
    return make_json_response(client.get_lists(name))


@router.get("/{list}", responses=describe_responses(list_schemas.ListPage))
def get_list(
    name: str,
    list_name: ListName,
    client: StreamClient,
    search: Annotated[str | None, Query(description="A substring, in any case.")] = None,
    before: Annotated[int | None, Query(ge=0, lt=2**63, description="The previous page's `next`.")] = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> Response:
    """Return a page of the list's values, newest first."""
    return make_json_response(client.get_list(name, list_name, search=search, before=before, limit=limit))


@router.post(
    "/{list}",
    responses=describe_responses(list_schemas.ListChangeResult, 200, 202),
    openapi_extra=describe_request(ListChangeRequest),
)
@require_role(Role.REVIEW)
def update_list(name: str, list_name: ListName, body: RequestBody, client: StreamClient) -> Response:
    """Create or change a list, in order with the events. A 202 means stored, but not yet applied."""
    change = decode_body(body, ListChangeRequest)
    result = client.update_list(name, list_name, change.add, change.remove, change.ttl, author=change.author)
    return make_json_response(result, 200 if result["applied"] else 202)


@router.delete("/{list}", status_code=204)
@require_role(Role.REVIEW)
def delete_list(name: str, list_name: ListName, client: StreamClient) -> None:
    """Delete a list that the spec does not name."""
    client.delete_list(name, list_name)
