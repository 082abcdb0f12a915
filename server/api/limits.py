"""Bounds the work that the server holds at once, so that more is refused at the door."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from starlette.requests import Request

from server.api.errors import Refusal
from server.api.verdicts import Json
from server.settings import Settings

BELIEF_ROUTES = ("/v1/beliefs", "/v1/namespaces", "/v1/judges")
# All the bodies held at once may be as large as this many of the largest.
LARGEST_BODIES = 32
# Python 3.14 parses tens of thousands of levels, which whatever reads the body next cannot take.
MAX_NESTING = 200


class Room:
    """Used only on the event loop, so it needs no lock."""

    def __init__(self, size: int, contents: str, flag: str) -> None:
        self.size, self.contents, self.flag, self.taken = size, contents, flag, 0

    def take(self, amount: int, until: ExitStack) -> None:
        if amount > self.size:
            raise Refusal(
                f"The server takes {self.size} {self.contents} at once, and the request has more. "
                f"Split it, or raise {self.flag}.",
                code="too_many_items",
                status=413,
            )
        if self.taken + amount > self.size:
            raise Refusal(
                f"The server is busy: it takes {self.size} {self.contents} at once. Try again "
                f"soon, or raise {self.flag}.",
                code="server_busy",
                status=429,
                headers={"Retry-After": "1"},
            )
        self.taken += amount
        until.callback(self._give_back, amount)

    def _give_back(self, amount: int) -> None:
        self.taken -= amount


class Limits:
    """What a request takes is given back when `until` closes."""

    def __init__(self, settings: Settings) -> None:
        self.largest = settings.max_body_bytes
        self.bytes = Room(LARGEST_BODIES * self.largest, "bytes of bodies", "--max-body-bytes")
        self.answers = Room(settings.max_queued, "answers", "--max-queued")
        # Apart, so that a backlog of writes holds up neither generation nor reads.
        calls = settings.max_belief_calls
        self.reads = Room(calls, "belief reads", "--max-belief-calls")
        self.writes = Room(calls, "belief writes", "--max-belief-calls")

    async def read(self, request: Request, until: ExitStack) -> bytes:
        content = bytearray()
        self._check_size(int(request.headers.get("content-length", 0)))
        async for chunk in request.stream():
            self._check_size(len(content) + len(chunk))
            self.bytes.take(len(chunk), until)
            content += chunk
        return bytes(content)

    def admit(self, method: str, path: str, body: Json, until: ExitStack) -> None:
        if path.startswith(BELIEF_ROUTES):
            (self.reads if method == "GET" else self.writes).take(1, until)
        elif body:
            self.answers.take(_prompts(path, body) * _choices(body), until)

    def _check_size(self, size: int) -> None:
        if size > self.largest:
            raise Refusal(
                f"The body is over {self.largest} bytes. Send less, or raise --max-body-bytes.",
                code="body_too_large",
                status=413,
            )


def parse(content: bytes) -> Json:
    """What is not a JSON object has no options, and is vLLM's to accept or refuse."""
    try:
        body = json.loads(content)
        may_be_deep = content.count(b"[") + content.count(b"{") > MAX_NESTING
        if not (may_be_deep and _is_too_deep(body)):
            return body if isinstance(body, dict) else {}
    except ValueError:
        return {}
    except RecursionError:
        pass
    raise Refusal(
        f"The body is nested more than {MAX_NESTING} deep. Flatten it.", code="body_too_deep"
    )


def _is_too_deep(body: object) -> bool:
    level: Sequence[Any] = [[body]]
    for _ in range(MAX_NESTING + 1):
        groups = (one.values() if isinstance(one, dict) else one for one in level)
        level = [one for group in groups for one in group if isinstance(one, (dict, list))]
    return bool(level)


def _prompts(path: str, body: Json) -> int:
    """A list of tokens or of messages is one prompt."""
    kinds: dict[str, Any] = {"prompt": str | list, "messages": list, "items": str | list}
    if path == "/v1/risk":
        kinds = {"input": dict}
    sizes = (
        len(given)
        for key, kind in kinds.items()
        if isinstance(given := body.get(key), list) and given and isinstance(given[0], kind)
    )
    return max(sizes, default=1)


def _choices(body: Json) -> int:
    """What is malformed counts once, and is vLLM's to refuse."""
    most = 1
    for holder in (body, body.get("sampling_params")):
        with suppress(TypeError, KeyError, ValueError, OverflowError):
            most = max(most, int(float(holder["n"])))  # type: ignore[index]
    return most
