"""`POST /v1/beliefs/observe` and `POST /v1/beliefs/check`."""

from typing import Annotated, Self

from fastapi import APIRouter
from pydantic import AfterValidator, Field, model_validator

from editors.conversation import Message
from server.api.confinement import require
from server.api.turns import Text, Turn
from server.beliefs import Beliefs
from server.claims.person import THE_USER
from server.claims.reader import Reader
from worldmodel.inputs import DEFAULT_NAMESPACE, Id, NamespaceName, Source, Strict, Time
from worldmodel.records import Belief, Checked, Page


def _check_not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty. Send some text")
    return text


Words = Annotated[Text, AfterValidator(_check_not_blank)]


class NamedTurn(Turn):
    name: Id | None = None


class Observed(Strict):
    text: Words | None = None
    messages: list[NamedTurn] | None = Field(default=None, min_length=1)
    namespace: NamespaceName = DEFAULT_NAMESPACE
    speaker: Id = Field(default=THE_USER, description='Whom "I" means.')
    source: Source | None = None
    trust: float = Field(default=1.0, ge=0, le=1)
    observed_at: Time | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.text is None) == (self.messages is None):
            raise ValueError("give either text or messages")
        return self

    @property
    def turns(self) -> list[NamedTurn]:
        return self.messages or [NamedTurn(role="user", content=self.text or "")]

    @property
    def speakers(self) -> list[str]:
        """Names count only where they tell several users apart."""
        several = len({turn.name for turn in self.turns if turn.role == "user"}) > 1
        return [(turn.name if several else None) or self.speaker for turn in self.turns]


class ToCheck(Strict):
    text: Words
    namespace: NamespaceName = DEFAULT_NAMESPACE


def add_routes(routes: APIRouter, beliefs: Beliefs) -> None:
    @routes.post("/beliefs/observe")
    async def observe(body: Observed) -> Page[Belief]:
        """Learns from what the user says. Returns the beliefs that it created or gave evidence."""
        require(body.namespace)
        conversation = tuple(Message(turn.role, turn.content) for turn in body.turns)
        provenance = body.model_dump(include={"source", "trust", "observed_at"})
        changed = await beliefs.change(
            lambda world: Reader(world, beliefs.write).observe(
                conversation, body.speakers, body.namespace, provenance
            )
        )
        return Page[Belief](data=changed)

    @routes.post("/beliefs/check")
    async def check(body: ToCheck) -> Page[Checked]:
        """Marks each claim of the text. Nothing is stored."""
        require(body.namespace)
        checked = await beliefs.call(
            lambda world: Reader(world, beliefs.write).check(body.text, body.namespace)
        )
        return Page[Checked](data=checked)
