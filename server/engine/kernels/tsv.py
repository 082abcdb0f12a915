"""`editors.tsv.modules.TsvEditor`, in one kernel."""

# mypy: disable-error-code="import-untyped, untyped-decorator"

import triton
import triton.language as tl
from torch import Tensor

from editors.tsv.modules import TsvEditor
from server.engine.kernels.chain import Fused, launch_rows, own_token, put, skips, vector, wait


class FusedTsv(Fused):
    def __init__(self, editor: TsvEditor, strengths: Tensor) -> None:
        super().__init__(editor, strengths)
        self.shift, self.width = editor.shift.contiguous(), len(editor.shift)

    def edit(self, x: Tensor, site: int) -> None:
        launch_rows(_add, self.strengths_of(x), x, x.stride(0), self.shift, width=self.width)


@triton.jit
def _add(
    strengths: tl.tensor,
    x: tl.tensor,
    stride: tl.tensor,
    shift: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    token, strength = own_token(strengths)
    if skips(strength != 0, OVERLAP):
        return
    wait(OVERLAP)
    x += token * stride
    put(x, 0, vector(x, 0, WIDTH, BLOCK) + strength * vector(shift, 0, WIDTH, BLOCK), WIDTH, BLOCK)
