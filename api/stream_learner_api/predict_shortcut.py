"""Calls the `/predict` route directly. FastAPI's routing and dependencies take longer than the route."""

import functools

from fastapi import Request
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import QueryParams
from starlette.routing import compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

from stream_learner.messages.outputs import Action
from stream_learner_api.routes import ingest

_PATH_PATTERN = compile_path(ingest.router.prefix + ingest.PREDICT_PATH)[0]
_OPTIONS = TypeAdapter(tuple[ingest.Timeout, ingest.Fallback])


class PredictShortcut:
    """A middleware that must come after authentication. FastAPI still reports invalid query parameters."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match = scope.get("method") == "POST" and _PATH_PATTERN.fullmatch(scope["path"])
        if not (match and (options := _parse_options(scope["query_string"]))):
            await self._app(scope, receive, send)
            return
        scope["path_params"], request = match.groupdict(), Request(scope, receive)
        try:
            response = await ingest.predict_event(match["name"], request, *options)
        except Exception as error:
            handlers = request.app.exception_handlers
            if not (handler := next(filter(None, map(handlers.get, type(error).__mro__)), None)):
                raise
            response = await handler(request, error)
        await response(scope, receive, send)


@functools.lru_cache(maxsize=64)
def _parse_options(query: bytes) -> tuple[float | None, Action | None] | None:
    parameters = QueryParams(query)
    try:
        return _OPTIONS.validate_python((parameters.get("timeout"), parameters.get("fallback")))
    except ValidationError:
        return None
