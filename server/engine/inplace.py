"""An editor at work on a whole batch, in the same operations whatever the batch asks for."""

import torch
from torch import Tensor

from editors.base import Editor


class InPlace:
    """Runs the editor's module. The subclasses in `kernels` do the same in fewer launches."""

    def __init__(self, editor: Editor, strengths: Tensor) -> None:
        """`strengths` [most tokens, 1] is filled before each step."""
        self.editor, self.strengths = editor, strengths
        self.controls = (
            strengths.new_zeros(len(strengths), editor.controls) if editor.reads else strengths
        )

    def read(self, hidden: Tensor, residual: Tensor) -> None:
        count = len(hidden)
        self.controls[:count] = self.editor.control(hidden + residual, self.strengths[:count])

    def edit(self, x: Tensor, site: int) -> None:
        edited = self.editor(x, site, self.controls[: len(x)])
        # A select, since 0 × Δ would carry an overflow in Δ into an unsteered token.
        torch.where(self.strengths[: len(x)] != 0, edited, x, out=x)
