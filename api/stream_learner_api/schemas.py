"""Response types, and the OpenAPI descriptions of msgspec types."""

from typing import Any

import msgspec
from fastapi import Response
from msgspec import Struct

from stream_learner.messages.outputs import Mistake, Rejection
from stream_learner.metrics.schemas import SpecVersion, StreamStatus

_REFERENCE_TEMPLATE = "#/components/schemas/{name}"
component_schemas: dict[str, Any] = {}  # filled by `describe_responses` and `describe_request`


class ErrorResponse(Struct, omit_defaults=True):
    """`position` has the start and end offsets of an error in a rule's text."""

    detail: str
    position: tuple[int, int] | None = None


class AcceptedResponse(Struct):
    accepted: int


class ProbeResponse(Struct):
    status: str


class StreamList(Struct):
    streams: list[StreamStatus]


class SpecList(Struct):
    specs: list[SpecVersion]


class MistakePage(Struct):
    """Mistakes, newest first. Pass `next` as `before` until it is null. A filtered page may be short."""

    mistakes: list[Mistake]
    next: int | None


class RejectionPage(Struct):
    rejected: list[Rejection]
    next: int | None


def describe_responses(body_type: Any, *status_codes: int, description: str = "Success") -> dict[Any, Any]:
    content = _describe_json(body_type)
    return {code: {"description": description, "content": content} for code in status_codes or [200]}


def describe_alternatives(*body_types: Any) -> dict[Any, Any]:
    options = [_describe_json(body_type)["application/json"]["schema"] for body_type in body_types]
    return {200: {"description": "Success", "content": {"application/json": {"schema": {"anyOf": options}}}}}


def describe_request(body_type: Any, *text_media_types: str) -> dict[str, Any]:
    text_content = {media_type: {"schema": {"type": "string"}} for media_type in text_media_types}
    return {"requestBody": {"required": True, "content": _describe_json(body_type) | text_content}}


def make_json_response(body: Any, status_code: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status_code, headers, "application/json")


def make_error_response(status_code: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return make_json_response(ErrorResponse(detail), status_code, headers)


def _describe_json(body_type: Any) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([body_type], ref_template=_REFERENCE_TEMPLATE)
    component_schemas.update(components)
    return {"application/json": {"schema": schema}}
