"""Who may call the server."""

import hashlib
import ipaddress
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.routing import get_route_path  # type: ignore[attr-defined]
from starlette.types import ASGIApp, Receive, Scope, Send

from server.api import confinement, playground
from server.api.errors import Refusal
from server.grants import Grant, Keys, current_grant

OPEN_PATHS = {"/health"}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class AccessMiddleware:
    """With keys, all but health and the playground's files need one. Without, only local callers
    get in: a web page can make a browser call loopback, but cannot hide its own Origin or Host."""

    def __init__(self, app: ASGIApp, keys: Keys, origins: Sequence[str]) -> None:
        self.app = app
        self.grants = {_hash(key.encode()): grant for key, grant in keys.items()}
        self.origins = set(origins)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        grant = None
        if scope["type"] != "lifespan" and not _is_open(scope):
            try:
                grant = self._check(scope)
            except Refusal as refusal:
                return await refusal.response(scope, receive, send)
        current_grant.set(grant)
        return await self.app(scope, receive, send)

    def _check(self, scope: Scope) -> Grant | None:
        if not self.grants:
            self._check_local(Headers(scope=scope))
            return None
        if grant := self._grant_of(Headers(scope=scope)):
            confinement.check_route(grant, scope.get("method", ""), get_route_path(scope))
        return grant

    def _grant_of(self, headers: Headers) -> Grant | None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offered = (
            token.strip() if scheme.lower() == "bearer" else "",
            headers.get("x-api-key", ""),
        )
        for key in offered:
            if (hashed := _hash(key.encode("latin-1"))) in self.grants:
                return self.grants[hashed]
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
