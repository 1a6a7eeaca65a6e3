"""Converts exceptions to JSON responses with a one-line `detail`."""

import asyncio
import contextlib
from typing import Any
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from stream_learner import errors
from stream_learner_api.schemas import (
    ErrorResponse,
    describe_responses,
    make_error_response,
    make_json_response,
)

_STATUS_CODES: dict[type[Exception], int] = {
    errors.NotFound: 404,
    errors.VersionConflict: 412,
    errors.Conflict: 409,
    errors.InvalidInput: 422,
    errors.Backlogged: 429,
    errors.ArchiveNotConfigured: 501,
    errors.StateError: 503,
    errors.StoreError: 503,
    errors.PredictionTimeout: 504,
    ClientDisconnect: 400,
}


async def _handle_error(request: Request, error: Exception) -> Response:
    status_code = next(code for error_type, code in _STATUS_CODES.items() if isinstance(error, error_type))
    detail = str(error).encode(errors="backslashreplace").decode()
    if isinstance(error, errors.MessageError) and error.message_ids:
        with contextlib.suppress(errors.StreamLearnerError):  # the caller must get this error, and no other
            await asyncio.to_thread(
                request.app.state.client.record_rejection, request.path_params["name"], error
            )
    headers = {"Retry-After": "1"} if status_code in (429, 503) else None
    position = error.position if isinstance(error, errors.InvalidInput) else None
    return make_json_response(ErrorResponse(detail, position), status_code, headers)


async def _handle_not_found(request: Request, error: HTTPException) -> Response:
    """Remove a trailing slash with a relative redirect, which preserves a path prefix added by a proxy."""
    parent_segment, last_segment = f"/{request.scope['path']}".split("/")[-2:]
    if parent_segment and not last_segment:
        query = f"?{request.url.query}" if request.url.query else ""
        return RedirectResponse(f"../{quote(parent_segment)}{query}")
    return make_error_response(404, error.detail)


async def _handle_invalid_parameters(request: Request, error: RequestValidationError) -> Response:
    details = (f"{'.'.join(map(str, item['loc'][1:]))}: {item['msg']}" for item in error.errors())
    return make_error_response(422, "; ".join(details))


EXCEPTION_HANDLERS: dict[Any, Any] = {
    **dict.fromkeys(_STATUS_CODES, _handle_error),
    RequestValidationError: _handle_invalid_parameters,
    404: _handle_not_found,
}
ERROR_RESPONSES = describe_responses(
    ErrorResponse,
    *(401, 403, 404, 408, 409, 412, 413, 422, 429, 501, 503, 504),
    description="`detail` gives the cause",
)
