"""Writes risks, what was done about them, and the beliefs used into vLLM's responses."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.types import Message, Send

from server.api.verdicts import Json, charge, withhold
from server.options import Options
from server.report import ChoiceReport, Verdict
from worldmodel.records import Related

# The routes that have no choices speak OpenAI's Responses, Anthropic's or Cohere's dialect.
TOOL_CALL_TYPES = ("function_call", "custom_tool_call", "tool_use", "tool-call-start")
SNAPSHOT_EVENTS = ("response.completed", "response.incomplete")
LAST_EVENTS = ("message_delta", "message-end")


@dataclass(frozen=True)
class Grounds:
    by_prompt: Sequence[Sequence[Related]]
    choices_each: int

    def of(self, choice: int) -> list[Json]:
        prompt = min(choice // self.choices_each, len(self.by_prompt) - 1)
        return [belief.model_dump() for belief in self.by_prompt[prompt]]


class Annotator:
    """Stands in for an ASGI `send`."""

    def __init__(
        self, send: Send, options: Options, report: list[ChoiceReport], grounds: Grounds | None
    ) -> None:
        """`report` stays empty unless a risk is asked for, of a route that generates."""
        self.send, self.options, self.report, self.grounds = send, options, report, grounds
        self.held: Message | None = None  # a whole response's start, until its body is known
        self.streaming = False
        self.buffer = b""
        self.tokens_sent: Counter[int] = Counter()
        self.calling_tools: set[int] = set()

    async def __call__(self, message: Message) -> None:
        if message["type"] == "http.response.start" and message["status"] == 200:
            kind = MutableHeaders(scope=message).get("content-type", "")
            self.streaming = kind.startswith("text/event-stream")
            if kind.startswith("application/json") and (self.report or self.grounds):
                self.held = message
                return
        elif message["type"] == "http.response.body" and (self.held or self.streaming):
            self.buffer += message.get("body", b"")
            more = message.get("more_body", False)
            if not self.held:
                message = {**message, "body": self._whole_lines(more)}
            elif more:
                return
            else:
                message = {**message, "body": self._whole(MutableHeaders(scope=self.held))}
                await self.send(self.held)
        await self.send(message)

    @property
    def _last(self) -> int:
        """A route with no choices may generate several times, and answers with the last."""
        return max(len(self.report) - 1, 0)

    def _whole(self, headers: MutableHeaders) -> bytes:
        response = json.loads(self.buffer)
        parts = [(choice["index"], choice) for choice in response.get("choices", ())]
        parts = parts or [(self._last, response)]
        for index, part in parts:
            self._notice_tool_calls(index, part)
            self._attach(part, index, final=True)
        charge(response.get("usage"), self.report)
        body, first = _encode(response), parts[0][1].get("truth", {})
        if self.report:
            headers["x-truth-risk"] = json.dumps(first.get("risk"))
        if "action" in first:
            headers["x-truth-action"] = first["action"]
        headers["content-length"] = str(len(body))
        return body

    def _whole_lines(self, more: bool) -> bytes:
        *lines, self.buffer = self.buffer.split(b"\n")
        return b"".join(self._line(line) + b"\n" for line in lines) + (b"" if more else self.buffer)

    def _line(self, line: bytes) -> bytes:
        if not (line.startswith(b"data: {") and (self.report or self.grounds)):
            return line
        event = json.loads(line.removeprefix(b"data: "))
        for choice in event.get("choices", ()):
            self._notice_tool_calls(choice["index"], choice)
            final = bool(choice.get("finish_reason"))
            # A chat stream opens with a chunk that has a role and no token.
            if final or "role" not in (choice.get("delta") or {}):
                self._attach(choice, choice["index"], final)
        about = [self.report[choice["index"]] for choice in event.get("choices", ()) if self.report]
        for part in (event, event.get("response"), event.get("delta")):
            if isinstance(part, dict):
                charge(part.get("usage"), about or self.report)
        if kind := event.get("type"):
            index = self._last
            self._notice_tool_calls(index, event)
            if kind in SNAPSHOT_EVENTS:
                self.tokens_sent[index] = 0
                self._attach(event["response"], index, final=True)
            elif kind in LAST_EVENTS or kind.endswith("delta"):
                self._attach(event, index, final=kind in LAST_EVENTS)
        return b"data: " + _encode(event)

    def _attach(self, part: Json, index: int, final: bool) -> None:
        truth = self._risks(index, final) if self.report else {}
        if final and self.grounds:
            truth["beliefs"] = self.grounds.of(index)
        if truth:
            part["truth"] = truth
        if "refusal" in truth:
            withhold(part, truth["refusal"])

    def _risks(self, index: int, final: bool) -> Json:
        """What has not been sent yet about this choice."""
        choice, truth = self.report[index], dict[str, Any]()
        is_tool_call = index in self.calling_tools
        if final and choice.verdict:
            verdict = Verdict(None, "tool_call") if is_tool_call else choice.verdict
            truth = {"risk": verdict.risk, "detector": self.options.detector}
            if verdict.reason:
                truth["reason"] = verdict.reason
            if choice.action:
                truth["action"] = choice.action
            if choice.action == "withheld":
                truth["refusal"] = (
                    f"The answer was withheld: its risk of being false was {verdict.risk}, and "
                    f"the request allows {self.options.max_risk}."
                )
        if self.options.risk == "tokens":
            fresh = choice.token_risks[self.tokens_sent[index] :]
            self.tokens_sent[index] += len(fresh)
            truth["token_risks"] = (
                [one | {"risk": None} for one in fresh] if is_tool_call else fresh
            )
        return truth

    def _notice_tool_calls(self, index: int, part: Json) -> None:
        # A forced call is bare JSON, which only vLLM's response tells from an answer.
        pieces: list[Any] = [part]
        for key in ("message", "delta", "output", "item", "content", "content_block"):
            value = part.get(key)
            pieces += value if isinstance(value, list) else [value]
        for piece in pieces:
            if isinstance(piece, dict) and (
                piece.get("tool_calls") or piece.get("type") in TOOL_CALL_TYPES
            ):
                self.calling_tools.add(index)


def _encode(value: Json) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
