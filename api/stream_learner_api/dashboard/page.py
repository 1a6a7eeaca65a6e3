"""Public routes for the dashboard's two pages and static files."""

import functools
import mimetypes
import zlib

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from stream_learner.reports.templating import Templates, find_static_files

router = APIRouter(include_in_schema=False)
templates = Templates(__package__)

PAGE_HEADERS = {
    # plotly needs inline styles. Inline scripts are not allowed.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@functools.cache
def _load_static_files() -> dict[str, bytes]:
    return {name: file.read_bytes() for name, file in find_static_files(__package__).items()}


@router.get("/")
def redirect_root() -> Response:
    return RedirectResponse("dashboard")


@router.get("/dashboard/")
def redirect_trailing_slash() -> Response:
    return RedirectResponse("../dashboard")


@router.get("/dashboard")
def get_page() -> Response:
    return HTMLResponse(templates.get_template("page.html").render(has_timestamps=True), headers=PAGE_HEADERS)


@router.get("/workbench")
def get_workbench_page() -> Response:
    return HTMLResponse(templates.get_template("workbench.html").render(), headers=PAGE_HEADERS)


@router.get("/dashboard/static/{name}")
def get_static_file(name: str, request: Request) -> Response:
    if (content := _load_static_files().get(name)) is None:
        raise HTTPException(404)
    headers = PAGE_HEADERS | {"ETag": f'"{zlib.crc32(content)}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=mimetypes.guess_file_type(name)[0])
