"""`editors.tuned.editor.Tuned`, in three kernels where it reads and one at each site."""

# mypy: disable-error-code="import-untyped, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from editors.strength import AUTO
from editors.tuned.editor import Tuned
from server.engine.kernels.chain import (
    Fused,
    launch_rows,
    own_token,
    put,
    skips,
    summed,
    vector,
    wait,
)
from server.engine.kernels.matmul import add_product, multiply

_AUTO = tl.constexpr(AUTO)
# What torch's rms_norm uses for every type of float32's size or less.
_EPSILON = tl.constexpr(torch.finfo(torch.float32).eps)


class FusedTuned(Fused):
    def __init__(self, editor: Tuned, strengths: Tensor) -> None:
        super().__init__(editor, strengths)
        layers = editor.down, editor.gate, editor.probe
        self.weight = torch.cat([layer.weight for layer in layers])[None]
        self.width = len(editor.mean)
        self.bias = torch.cat([layer.bias for layer in layers])
        self.standard = torch.stack([editor.mean, editor.precision])
        self.scale = editor.alpha.float() * editor.size.float()
        self.up = [weight.contiguous() for weight in editor.up.parameters()]

    def read(self, hidden: Tensor, residual: Tensor) -> None:
        strengths, features = self.strengths_of(hidden, residual), hidden.new_empty(hidden.shape)
        launch_rows(
            _features,
            *(strengths, hidden, hidden.stride(0), residual, residual.stride(0)),
            *(self.standard, features),
            width=self.width,
        )
        products = multiply(strengths, features, self.weight)
        launch_rows(
            _control,
            *(strengths, products, self.bias, self.scale, self.controls, products.shape[2]),
            width=len(self.bias),
        )

    def edit(self, x: Tensor, site: int) -> None:
        add_product(self.strengths_of(x), self.controls[: len(x)], self.up[site], x)


@triton.jit
def _features(
    strengths: tl.tensor,
    hidden: tl.tensor,
    hidden_stride: tl.tensor,
    residual: tl.tensor,
    residual_stride: tl.tensor,
    standard: tl.tensor,
    features: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    token, strength = own_token(strengths)
    if skips(strength != 0, OVERLAP):
        return
    mean, precision = vector(standard, 0, WIDTH, BLOCK), vector(standard, 1, WIDTH, BLOCK)
    wait(OVERLAP)
    state = vector(hidden + token * hidden_stride, 0, WIDTH, BLOCK)
    state += vector(residual + token * residual_stride, 0, WIDTH, BLOCK)
    state *= tl.rsqrt(tl.sum(state * state) / WIDTH + _EPSILON)
    put(features, token, (state - mean) * precision, WIDTH, BLOCK)


@triton.jit
def _control(
    strengths: tl.tensor,
    products: tl.tensor,
    biases: tl.tensor,
    scale: tl.tensor,
    controls: tl.tensor,
    SPLITS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """A row holds the outputs of `down`, and then the gate's and the probe's."""
    token, strength = own_token(strengths)
    if skips(strength != 0, OVERLAP):
        return
    columns = tl.arange(0, BLOCK)
    size = tl.load(scale)
    bias = vector(biases, 0, WIDTH, BLOCK)
    wait(OVERLAP)
    row = summed(products, token, SPLITS, WIDTH, BLOCK) + bias
    gate = tl.sum(tl.where(columns == WIDTH - 2, row, 0))
    probe = tl.sum(tl.where(columns == WIDTH - 1, row, 0))
    strength = tl.where(strength == _AUTO, tl.clamp(probe, 0, 1), strength)
    tanh = 2 * tl.sigmoid(2 * row) - 1
    put(controls, token, tanh * (strength * tl.sigmoid(gate) * size), WIDTH - 2, BLOCK)
