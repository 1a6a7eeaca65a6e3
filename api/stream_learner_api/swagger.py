"""Serves Swagger UI at `/docs` from local files. Its links are relative, so they work under a path prefix."""

import importlib.resources

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse

from stream_learner_api.dashboard.page import PAGE_HEADERS, templates

router = APIRouter(include_in_schema=False)

_START_SCRIPT = 'SwaggerUIBundle({ url: new URL("openapi.json", location).href, dom_id: "#docs" });'
_MEDIA_TYPES = {"swagger-ui.css": "text/css", "swagger-ui-bundle.js": "text/javascript"}


@router.get("/docs")
def get_swagger_page() -> Response:
    return HTMLResponse(templates.get_template("swagger.html").render(), headers=PAGE_HEADERS)


@router.get("/docs/start.js")
def get_start_script() -> Response:
    return Response(_START_SCRIPT, headers=PAGE_HEADERS, media_type="text/javascript")


@router.get("/docs/{name}")
def get_swagger_file(name: str) -> Response:
    if name not in _MEDIA_TYPES:
        raise HTTPException(404)
    file = importlib.resources.files("fastapi_offline") / "static" / name
    return Response(file.read_bytes(), headers=PAGE_HEADERS, media_type=_MEDIA_TYPES[name])
