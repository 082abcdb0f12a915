"""The registry of editing methods. Imports are deferred, so that listing them needs no torch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from editors.base import Editor, Fit
    from editors.frozen import FrozenModel
    from editors.questions import Question

    Trainer = Callable[[FrozenModel, Sequence[Question], Sequence[Question]], Fit]


@dataclass(frozen=True)
class Method:
    editor_path: str
    trainer_path: str

    @property
    def editor(self) -> type[Editor]:
        return cast("type[Editor]", resolve_name(self.editor_path))

    @property
    def trainer(self) -> Trainer:
        """Called with the model, the training questions and the validation questions."""
        return cast("Trainer", resolve_name(self.trainer_path))


METHODS = {
    "truthx": Method("editors.truthx.editor:TruthX", "editors.truthx.training:fit"),
}
