"""Creates the FastAPI application."""

import importlib.metadata
from typing import Any

from fastapi import FastAPI

from stream_learner.client.sync_client import Client
from stream_learner.settings import Settings
from stream_learner_api import error_handlers, schemas, swagger
from stream_learner_api.auth import AuthMiddleware, check_auth_settings
from stream_learner_api.dashboard import page
from stream_learner_api.dashboard import routes as dashboard
from stream_learner_api.dependencies import UploadUsage
from stream_learner_api.predict_shortcut import PredictShortcut
from stream_learner_api.routes import (
    archive,
    ingest,
    lists,
    probes,
    process_metrics,
    prometheus,
    reviews,
    specs,
    streams,
    theory,
)

REDIS_TIMEOUT_SECONDS = 2  # a slower Redis reply results in a 503
_ROUTE_MODULES = (
    *(probes, ingest, specs, streams, archive, reviews, lists, theory),
    *(prometheus, process_metrics, dashboard, swagger, page),
)


class Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        components = document.setdefault("components", {})
        components["schemas"] = components.get("schemas", {}) | schemas.component_schemas
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return document | {"security": [{"token": []}, {}], "servers": [{"url": "."}]}


def create_client(redis_url: str, settings: Settings) -> Client:
    """Create a client that never retries, so that the HTTP caller decides whether to."""
    return Client(
        redis_url,
        archive_url=settings.archive_url,
        data_dir=settings.data_dir,
        timeout=REDIS_TIMEOUT_SECONDS,
        retry_timeout=0,
        max_backlog=settings.max_backlog,
    )


def create_app(client: Client, settings: Settings) -> FastAPI:
    check_auth_settings(settings)
    app = Application(
        title="stream-learner",
        version=importlib.metadata.version("stream-learner"),
        responses=error_handlers.ERROR_RESPONSES,
        exception_handlers=error_handlers.EXCEPTION_HANDLERS,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.client, app.state.settings, app.state.upload_usage = client, settings, UploadUsage()
    for module in _ROUTE_MODULES:
        app.include_router(module.router)
    public_routes = [*probes.router.routes, *page.router.routes]
    app.add_middleware(PredictShortcut)  # the last middleware to be added runs first
    app.add_middleware(AuthMiddleware, settings=settings, routes=app.routes, public_routes=public_routes)
    return app
