"""The options in force for a request, on their way from the HTTP layer to the engine client."""

from contextvars import ContextVar
from dataclasses import dataclass

# Our key in vLLM's `extra_args`, which clients can also write to.
EXTRA_ARGS_KEY = "truthserve"
ALIAS_SUFFIX = ":truthful"


@dataclass(frozen=True)
class Options:
    strength: float
    editor: str | None  # None only when the server has none, and then the strength is 0
    from_token: int | None = None


current_options: ContextVar[Options | None] = ContextVar("current_options", default=None)
