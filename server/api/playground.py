"""Serves the playground: one page at `/`, and its files."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse
from starlette.routing import get_route_path  # type: ignore[attr-defined]

FOLDER = Path(__file__).parents[1] / "playground"
# Not guessed from the system's tables, since a browser refuses a module of the wrong type.
MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
FILES = {
    "/" if file.name == "index.html" else f"/playground/{file.name}": file
    for file in FOLDER.iterdir()
    if file.suffix in MEDIA_TYPES
}
METHODS = ("GET", "HEAD")
POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{kind} 'none'" for kind in ("base-uri", "form-action", "frame-ancestors")),
    "require-trusted-types-for 'script'",  # the browser refuses to parse a string as HTML
)
HEADERS = {
    "content-security-policy": "; ".join(POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",  # or an upgrade could mix old modules with new
}


def router() -> APIRouter:
    routes = APIRouter()
    for path in ("/", "/playground/{name}"):
        routes.add_api_route(path, _serve, methods=list(METHODS), include_in_schema=False)
    return routes


async def _serve(request: Request) -> FileResponse:
    file = FILES.get(get_route_path(request.scope))
    if file is None:
        raise HTTPException(404, "The playground has no such file. Its page is at /.")
    return FileResponse(file, media_type=MEDIA_TYPES[file.suffix], headers=HEADERS)
