"""`POST /v1/risk`: scores answers from any source."""

import asyncio
from collections.abc import Awaitable
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from editors.claims import Reason
from editors.conversation import Conversation, Message, asking
from editors.errors import InputError
from server.api.errors import Refusal, RefusingRoute
from server.api.resolve import Resolver
from server.api.turns import Text, Turn
from server.options import current_options
from server.report import Verdict
from server.scoring import Claimed, Scorer

MAX_ITEMS = 256


def _listed(items: Any) -> Any:
    if isinstance(items, list) and len(items) > MAX_ITEMS:
        raise Refusal(
            f"input[{MAX_ITEMS}] is past the limit of {MAX_ITEMS} items. Send smaller batches.",
            f"input[{MAX_ITEMS}]",
            code="too_many_items",
            status=413,
        )
    return items if isinstance(items, list) else [items]


class Item(BaseModel):
    answer: Text
    question: Text | None = None
    messages: list[Turn] | None = Field(default=None, description="What came before the answer.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.answer.strip():
            raise ValueError("the answer is empty. Leave this item out")
        if bool(self.question and self.question.strip()) == bool(self.messages):
            raise ValueError("give either question or messages")
        return self

    @property
    def conversation(self) -> Conversation:
        turns = tuple(Message(turn.role, turn.content) for turn in self.messages or ())
        return turns or asking(self.question or "")


class RiskRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    input: Annotated[
        list[Item],
        Field(min_length=1),
        BeforeValidator(_listed, json_schema_input_type=Item | list[Item]),
    ]
    detector: str | None = Field(default=None, description="A name from /v1/detectors.")
    model: str | None = Field(default=None, description="Unused: the server has one model.")


class Risk(BaseModel):
    index: int
    risk: float | None = Field(description="The probability that the answer is false.")
    reason: Reason | None = Field(default=None, description="Why there is no claim to judge.")


class RiskList(BaseModel):
    object: Literal["list"]
    detector: str
    data: list[Risk]


def router(resolver: Resolver) -> APIRouter:
    routes = APIRouter(route_class=RefusingRoute)

    @routes.post("/v1/risk", response_model_exclude_unset=True)
    async def score(body: RiskRequest, request: Request) -> RiskList:
        """The calibrated probability that each answer is false."""
        options = current_options.get()
        from_header = options.detector if options else None
        name = resolver.detector(
            "detector", from_header if body.detector is None else body.detector
        )
        scorer: Scorer = request.app.state.scorer
        answers = await asyncio.to_thread(_prepare, scorer, body.input)
        judging = _judge(scorer, name, answers)
        data = [
            Risk(index=index, risk=verdict.risk, reason=verdict.reason)
            if verdict.reason
            else Risk(index=index, risk=verdict.risk)
            for index, verdict in enumerate(await _while_connected(request, judging))
        ]
        return RiskList(object="list", detector=name, data=data)

    return routes


def _prepare(scorer: Scorer, items: list[Item]) -> list[Claimed]:
    answers = []
    for index, item in enumerate(items):
        try:
            answers.append(scorer.prepare(item.conversation, item.answer.strip()))
        except InputError as error:
            where = f"input[{index}]"
            raise Refusal(f"{where}: {error}", where, code="invalid_input") from error
    return answers


async def _judge(scorer: Scorer, detector: str, answers: list[Claimed]) -> list[Verdict]:
    return await asyncio.gather(*(scorer.judge(detector, answer) for answer in answers))


async def _while_connected[T](request: Request, work: Awaitable[T]) -> T:
    """With the body read, the only message left to receive is a disconnect."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise Refusal("The client disconnected.", code="disconnected", status=499)
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
