"""Puts each request's options in force, and echoes them in the response."""

import json
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.routing import get_route_path  # type: ignore[attr-defined]
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from editors.strength import spell
from server.api.annotate import Annotator
from server.api.errors import Refusal
from server.api.resolve import Resolver
from server.options import Options, current_options
from server.report import current_report


class OptionsMiddleware:
    """Plain ASGI: Starlette's BaseHTTPMiddleware would hide disconnects from vLLM."""

    def __init__(self, app: ASGIApp, resolver: Resolver) -> None:
        self.app = app
        self.resolver = resolver

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] not in ("POST", "PATCH"):
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        try:
            content = await _read(request, self.resolver.settings.max_body_bytes)
            body = _parse(content)
            options = self.resolver.resolve(get_route_path(scope), request.headers, body)
        except Refusal as refusal:
            return await refusal.response(scope, receive, send)
        except ClientDisconnect:
            return None
        if "truth" in body:
            del body["truth"]
            content = json.dumps(body).encode()
            MutableHeaders(scope=scope)["content-length"] = str(len(content))
        options_reset, report_reset = current_options.set(options), current_report.set([])
        if options:
            send = _echoing(send, options)
        if options and options.risk:
            send = Annotator(send, options, current_report.get())
        try:
            return await self.app(scope, _replaying(content, receive), send)
        finally:
            current_options.reset(options_reset)
            current_report.reset(report_reset)


async def _read(request: Request, limit: int) -> bytes:
    content = bytearray()
    declared = int(request.headers.get("content-length", 0))
    async for chunk in request.stream():
        content += chunk
        if max(declared, len(content)) > limit:
            raise Refusal(
                f"The body is over {limit} bytes. Send less, or raise --max-body-bytes.",
                code="body_too_large",
                status=413,
            )
    return bytes(content)


def _parse(content: bytes) -> dict[str, Any]:
    """What is not a JSON object has no options, and is vLLM's to accept or refuse."""
    try:
        body = json.loads(content)
    except ValueError:
        return {}
    except RecursionError:
        raise Refusal("The body is nested too deeply. Flatten it.", code="body_too_deep") from None
    return body if isinstance(body, dict) else {}


def _replaying(content: bytes, receive: Receive) -> Receive:
    pending: list[Message] = [{"type": "http.request", "body": content}]

    async def replay() -> Message:
        return pending.pop() if pending else await receive()

    return replay


def _echoing(send: Send, options: Options) -> Send:
    async def echo(message: Message) -> None:
        if message["type"] == "http.response.start" and message["status"] < 400:
            headers = MutableHeaders(scope=message)
            headers["x-truth-strength"] = spell(options.strength)
            if options.editor:
                headers["x-truth-editor"] = options.editor
        await send(message)

    return echo
