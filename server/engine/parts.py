"""Work in a forward pass that only some steps need."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch


class Part:
    """Doing it in a step that does not need it must be harmless."""

    # Set while `graphs` watches a capture, and does the work in `run`'s place.
    recorder: ClassVar[Callable[["Part", Callable[[], object]], None] | None] = None

    # True between steps, so that vLLM's dummy runs warm it up and count its memory.
    needed = True

    def run(self, work: Callable[..., object], *args: Any, **named: Any) -> None:
        """Call this inside an operator, since a compiler would freeze the branch."""
        if Part.recorder:
            Part.recorder(self, lambda: work(*args, **named))
        elif self.needed or _capturing():
            work(*args, **named)


def _capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
