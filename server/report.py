"""What the engine client learns about a request's answers, on its way back to the HTTP layer."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict

from editors.claims import Reason


class TokenRisk(TypedDict):
    token: str
    risk: float | None


@dataclass(frozen=True)
class Verdict:
    risk: float | None
    reason: Reason | None = None  # why there is no risk


class Cost(NamedTuple):
    prompt_tokens: int = 0
    completion_tokens: int = 0


@dataclass
class ChoiceReport:
    token_risks: list[TokenRisk] = field(default_factory=list)
    verdict: Verdict | None = None  # once the answer is whole
    action: Literal["kept", "retried", "withheld"] | None = None  # under `max_risk`
    unsent: Cost = field(default_factory=Cost)  # what the route's own usage leaves out


# One per choice, in the order that the response numbers them.
current_report: ContextVar[list[ChoiceReport]] = ContextVar("current_report")
