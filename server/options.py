"""The options in force for a request, on their way from the HTTP layer to the engine client."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal, NamedTuple

# Our key in vLLM's `extra_args`, which clients can also write to.
EXTRA_ARGS_KEY = "truthserve"
ALIAS_SUFFIX = ":truthful"

RiskLevel = Literal["answer", "tokens"]
# An answer's sentences -> the risk of each that beliefs settle
Settle = Callable[[Sequence[str]], Awaitable[Mapping[str, float]]]


class Edit(NamedTuple):
    editor: str
    strength: float


@dataclass(frozen=True)
class Options:
    strength: float
    editor: str | None  # None only when the server has none, and then the strength is 0
    from_token: int | None = None
    answer_only: bool = False  # no log-probabilities before `from_token`
    risk: RiskLevel | None = None
    detector: str | None = None  # set exactly when `risk` is
    max_risk: float | None = None
    retry_strength: float = 0.0  # 0 when no more steering is possible
    offers_tools: bool = False
    beliefs: str | None = None  # a namespace
    grounded: bool = False  # whether the prompt has been given those beliefs
    settle: Settle | None = None  # set when the prompt was given any

    @property
    def edit(self) -> Edit | None:
        return Edit(self.editor, self.strength) if self.editor and self.strength else None


current_options: ContextVar[Options | None] = ContextVar("current_options", default=None)
