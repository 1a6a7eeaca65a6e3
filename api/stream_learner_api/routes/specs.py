"""Routes for a stream's spec and its versions."""

import re
import reprlib
import tomllib
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Header, Query, Request, Response

from stream_learner.errors import NotFound, SpecError, VersionConflict
from stream_learner.messages.outputs import Document
from stream_learner.spec.model import Spec
from stream_learner.spec.plan import Plan
from stream_learner_api import schemas
from stream_learner_api.dependencies import RequestBody, StreamClient, decode_body
from stream_learner_api.schemas import describe_request, describe_responses, make_json_response

router = APIRouter(prefix="/v1/streams/{name}", tags=["specs"])
_SPEC_REQUEST = describe_request(Spec, "application/toml")
_ETAG_PATTERN = re.compile(r'(?:W/)?"([0-9]{1,18})"|([0-9]{1,18})')  # a compressing proxy adds W/


class SpecPlan(Plan):
    """What a change of the spec keeps, adds, restarts and removes."""


class RollbackRequest(msgspec.Struct, forbid_unknown_fields=True):
    version: Annotated[int, msgspec.Meta(ge=1)]


def _get_change_options(
    name: str,
    client: StreamClient,
    dry_run: bool = False,
    restart: Annotated[bool, Query(description="Reset the learners whose state cannot be kept.")] = False,
    force: Annotated[bool, Query(description="End the label windows that the plan counts.")] = False,
    author: Annotated[str | None, Query(description="Recorded with the new version.")] = None,
    if_match: Annotated[
        str | None, Header(description="The ETag of GET. If the spec has changed since, the status is 412.")
    ] = None,
) -> dict[str, Any]:
    options = {"dry_run": dry_run, "restart": restart, "force": force, "author": author}
    if if_match == "*":  # any version, but the stream must exist
        try:
            client.spec(name)
        except NotFound as error:
            raise VersionConflict(str(error)) from None
    elif if_match is not None:
        if not (match := _ETAG_PATTERN.fullmatch(if_match)):
            raise VersionConflict(
                f'If-Match must be the ETag of the spec, such as "7", got {reprlib.repr(if_match)}'
            )
        return options | {"expected_version": int(match[1] or match[2])}
    return options


ChangeOptions = Annotated[dict[str, Any], Depends(_get_change_options)]


@router.put("", responses=describe_responses(SpecPlan, 200, 201), openapi_extra=_SPEC_REQUEST)
def put_spec(
    name: str, body: RequestBody, request: Request, client: StreamClient, options: ChangeOptions
) -> Response:
    """Create a stream, or change its spec in order with its events. The plan lists what the change loses."""
    try:
        if "toml" in request.headers.get("content-type", ""):
            document = tomllib.loads(body.decode("utf-8-sig"))
        else:
            document = msgspec.json.decode(body, type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise SpecError(f"a spec must be a JSON object, or TOML sent as application/toml: {error}") from None
    return _make_plan_response(client.apply(name, document, **options), options["dry_run"])


@router.get("", responses=describe_responses(Spec))
def get_spec(name: str, client: StreamClient) -> Response:
    """Return the latest spec. The ETag header is its version."""
    document, version = client.get_versioned_spec(name)
    return make_json_response(document, headers={"ETag": f'"{version}"', "Cache-Control": "no-store"})


@router.get("/specs", responses=describe_responses(schemas.SpecList))
def list_specs(
    name: str,
    client: StreamClient,
    before: Annotated[int | None, Query(ge=1, lt=2**63, description="Return only lower versions.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 20,
) -> Response:
    """Return the spec's versions, newest first, each with its author and its difference from the previous."""
    return make_json_response({"specs": client.specs(name, before=before, limit=limit)})


@router.post(
    "/rollback", responses=describe_responses(SpecPlan), openapi_extra=describe_request(RollbackRequest)
)
def roll_back_spec(name: str, body: RequestBody, client: StreamClient, options: ChangeOptions) -> Response:
    """Apply an earlier version's spec as a new version."""
    plan = client.rollback_spec(name, decode_body(body, RollbackRequest).version, **options)
    return _make_plan_response(plan, options["dry_run"])


def _make_plan_response(plan: Document, is_dry_run: bool) -> Response:
    if is_dry_run:
        return make_json_response(plan)
    return make_json_response(plan, 201 if plan["created"] else 200, {"ETag": f'"{plan["version"]}"'})
