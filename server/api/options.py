"""Puts each request's options in force, and echoes them in the response."""

import json
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.routing import get_route_path  # type: ignore[attr-defined]
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from editors.strength import spell
from server.api import confinement
from server.api.annotate import Annotator, Grounds
from server.api.errors import Refusal, refusal_of
from server.api.limits import Limits, parse
from server.api.prompts import generates, prompts, takes_prompts
from server.api.resolve import Resolver
from server.grounding import Grounder
from server.options import Options, current_options
from server.report import current_report
from worldmodel import BeliefError


class OptionsMiddleware:
    """Plain ASGI: Starlette's BaseHTTPMiddleware would hide disconnects from vLLM."""

    def __init__(self, app: ASGIApp, resolver: Resolver, grounder: Grounder) -> None:
        self.app, self.resolver, self.grounder = app, resolver, grounder
        self.limits = Limits(resolver.settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        with ExitStack() as held:
            return await self._serve(scope, receive, send, held)

    async def _serve(self, scope: Scope, receive: Receive, send: Send, held: ExitStack) -> None:
        request, path, grounds = Request(scope, receive), get_route_path(scope), None
        has_body = request.method in ("POST", "PATCH")
        try:
            content = await self.limits.read(request, held) if has_body else b""
            body = parse(content)
            options = self.resolver.resolve(path, request.headers, body) if has_body else None
            is_changed = confinement.confine(path, body)
            self.limits.admit(request.method, path, body, held)
            if options and options.beliefs:
                confinement.require(options.beliefs, "x-truth-beliefs")
                if body and takes_prompts(path):
                    grounds = await self._ground(options.beliefs, path, body)
                    settle = (
                        self.grounder.settler(options.beliefs) if any(grounds.by_prompt) else None
                    )
                    options = replace(options, grounded=True, settle=settle)
        except Refusal as refusal:
            return await refusal.response(scope, receive, send)
        except ClientDisconnect:
            return None
        if not has_body:
            return await self.app(scope, receive, send)
        if "truth" in body or grounds or is_changed:
            body.pop("truth", None)
            content = json.dumps(body).encode()
            MutableHeaders(scope=scope)["content-length"] = str(len(content))
        options_reset, report_reset = current_options.set(options), current_report.set([])
        if options:
            send = _echoing(send, options)
        grounds = grounds if generates(path) else None
        if options and (options.risk or grounds):
            send = Annotator(send, options, current_report.get(), grounds)
        try:
            return await self.app(scope, _replaying(content, receive), send)
        finally:
            current_options.reset(options_reset)
            current_report.reset(report_reset)

    async def _ground(self, namespace: str, path: str, body: dict[str, Any]) -> Grounds:
        """Writes beliefs into the body's prompts."""
        found = prompts(path, body)
        try:
            used = await self.grounder.ground(namespace, found)
        except BeliefError as error:
            raise refusal_of(error, "x-truth-beliefs") from error
        each = body.get("n")
        return Grounds(used, each if isinstance(each, int) and each > 0 else 1)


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
