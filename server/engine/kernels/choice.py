"""Gives an editor its kernels, once they have matched its module on this very device."""

import copy
import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from editors.base import Editor
from editors.truthx.editor import TruthX
from editors.tsv.modules import TsvEditor
from editors.tuned.editor import Tuned
from server.engine.inplace import InPlace
from server.engine.kernels.chain import Fused
from server.engine.kernels.matmul import TILES
from server.engine.kernels.truthx import FusedTruthX
from server.engine.kernels.tsv import FusedTsv
from server.engine.kernels.tuned import FusedTuned

KINDS: dict[type[Editor], Callable[[Any, Tensor], Fused]] = {
    TruthX: FusedTruthX,
    TsvEditor: FusedTsv,
    Tuned: FusedTuned,
}
# Of the edit's length: far above bfloat16's rounding, and far below a fault.
TOLERANCE = 0.1

logger = logging.getLogger(__name__)


def fastest(editor: Editor, strengths: Tensor) -> InPlace:
    if kind := KINDS.get(type(editor)):
        try:
            fused = kind(editor, strengths)
            _check(fused)
            return fused
        except Exception:  # Triton's errors share no base with those of its compilers
            logger.exception("%s runs without its kernels, and so slower.", type(editor).__name__)
        finally:
            strengths.zero_()
    return InPlace(editor, strengths)


@torch.no_grad()
def _check(fused: Fused) -> None:
    """Tries every size of tile, so that no request has to wait for a kernel to compile."""
    counts = [min(least + 7, len(fused.strengths)) for least in TILES]
    strengths = fused.strengths[: counts[-1]].fill_(1)
    strengths[1::3] = 0
    module = InPlace(copy.deepcopy(fused.editor).float(), strengths.float())
    generator = torch.Generator().manual_seed(0)
    for count in counts:
        hidden, residual, x = torch.randn(3, count, fused.width, generator=generator).to(strengths)
        x /= 1000  # or rounding it would hide an edit that does not grow with it
        before, expected = x.clone(), x.to(torch.float32, copy=True)
        if fused.editor.reads:
            module.read(hidden.float(), residual.float())
            fused.read(hidden, residual)
        module.edit(expected, 0)
        fused.edit(x, 0)
        error, change = (x - expected).norm(), (before - expected).norm()
        rounding = torch.finfo(x.dtype).eps / 2 * expected.norm()
        if not error <= TOLERANCE * change + rounding:
            raise ArithmeticError(f"{count} tokens are {error:.3g} off, in an edit of {change:.3g}")
