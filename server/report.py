"""What the engine client learns about a request's answers, on its way back to the HTTP layer."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypedDict

from editors.claims import Reason


class TokenRisk(TypedDict):
    token: str
    risk: float | None


@dataclass(frozen=True)
class Verdict:
    risk: float | None
    reason: Reason | None = None  # why there is no risk


@dataclass
class ChoiceReport:
    token_risks: list[TokenRisk] = field(default_factory=list)
    verdict: Verdict | None = None  # once the answer is whole


# One per choice, in the order that the response numbers them.
current_report: ContextVar[list[ChoiceReport]] = ContextVar("current_report")
