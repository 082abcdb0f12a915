"""Who may call the server."""

import hashlib
import ipaddress
import logging
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.routing import get_route_path  # type: ignore[attr-defined]
from starlette.types import ASGIApp, Receive, Scope, Send

from server.api import playground
from server.api.errors import Refusal

OPEN_PATHS = {"/health"}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def hide_user_text(record: logging.LogRecord) -> bool:
    """Keeps searches and sources out of uvicorn's access log, where no deletion would reach."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            re.sub(r"(/beliefs/?\?|/sources/).*", r"\1...", one) if isinstance(one, str) else one
            for one in record.args
        )
    return True


class AccessMiddleware:
    """With keys, all but health and the playground's files need one. Without, only local callers
    get in: a web page can make a browser call loopback, but cannot hide its own Origin or Host."""

    def __init__(self, app: ASGIApp, keys: Sequence[str], origins: Sequence[str]) -> None:
        self.app = app
        self.key_hashes = {_hash(key.encode()) for key in keys}
        self.origins = set(origins)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and not _is_open(scope):
            check = self._check_key if self.key_hashes else self._check_local
            try:
                check(Headers(scope=scope))
            except Refusal as refusal:
                return await refusal.response(scope, receive, send)
        return await self.app(scope, receive, send)

    def _check_key(self, headers: Headers) -> None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offered = (
            token.strip() if scheme.lower() == "bearer" else "",
            headers.get("x-api-key", ""),
        )
        if self.key_hashes.isdisjoint(_hash(key.encode("latin-1")) for key in offered):
            raise Refusal(
                "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY'.",
                code="invalid_api_key",
                status=401,
                headers={"WWW-Authenticate": "Bearer"},
            )

    def _check_local(self, headers: Headers) -> None:
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        try:
            local = is_loopback(urlsplit(f"//{host}").hostname)
        except ValueError:
            local = False
        if not local:
            raise Refusal(
                "A server with no API key answers only to localhost. Start it with --api-key.",
                code="foreign_host",
                status=403,
            )
        same_site = {None, f"http://{host}", f"https://{host}"}
        if origin not in same_site and self.origins.isdisjoint({origin, "*"}):
            raise Refusal(
                "Pages from other origins may not call this server. See --allowed-origins.",
                code="foreign_origin",
                status=403,
            )


def _is_open(scope: Scope) -> bool:
    """The playground has to load before it can ask for the key. Its files hold no data."""
    path = get_route_path(scope)
    is_page = path in playground.FILES and scope.get("method") in playground.METHODS
    return is_page or path in OPEN_PATHS


def _hash(key: bytes) -> bytes:
    # Comparing hashes leaks nothing about a key through timing.
    return hashlib.sha256(key).digest()
