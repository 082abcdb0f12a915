"""`editors.truthx.editor.TruthX`, in four matrix products with a kernel after each.

Two more steps are folded than in the module, which is safe with sums in float32:
    first(x/‖x‖ + offset) = W x/‖x‖ + first(offset), and
    from_truth(unit(h ± δ)) = (from_truth(h) ± from_truth(δ)) / ‖h ± δ‖.
"""

# mypy: disable-error-code="import-untyped, untyped-decorator"

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor, nn

from editors.truthx.editor import TruthX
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
from server.engine.kernels.matmul import multiply

# torch's defaults, which the auto-encoder keeps.
_EPSILON = tl.constexpr(nn.LayerNorm(1).eps)
_SLOPE = tl.constexpr(nn.LeakyReLU().negative_slope)


class FusedTruthX(Fused):
    def __init__(self, editor: TruthX, strengths: Tensor) -> None:
        super().__init__(editor, strengths)
        self.width, self.alpha = editor.first.in_features, editor.alpha.float()
        stored = editor.state_dict()

        def stacked(*layers: str) -> Tensor:
            return torch.stack([stored[f"{layer}.weight"] for layer in layers])

        def layer(bias: Tensor, norm: str) -> list[Tensor]:
            return [bias.float(), stored[f"{norm}.weight"].float(), stored[f"{norm}.bias"].float()]

        self.weights = [
            editor.first.weight.contiguous()[None],
            stacked("truth.3", "semantic.3"),
            stacked("from_truth", "from_semantic"),
            editor.last.weight.contiguous()[None],
        ]
        first = (stored[name].float() for name in ("offsets", "first.weight", "first.bias"))
        directions = editor.shifts[:, 0, 0].float()
        moved = F.linear(directions, editor.from_truth.weight.float())
        latents = [
            *layer(stored["truth.3.bias"], "truth.4"),
            *layer(stored["semantic.3.bias"], "semantic.4"),
        ]
        # For each site and kernel, the vectors that it reads, in order.
        self.tables = [
            (
                torch.stack([*layer(truth, "truth.1"), *layer(semantic, "semantic.1")]),
                torch.stack([*latents, directions[site], editor.gates[site].float()]),
                torch.stack([*layer(stored["from_semantic.bias"], "activate.1"), moved[site]]),
            )
            for site, (truth, semantic) in enumerate(F.linear(*first).unflatten(1, (2, -1)))
        ]

    def edit(self, x: Tensor, site: int) -> None:
        count, strengths = len(x), self.strengths_of(x)
        first, second, third, last = self.weights
        latent, hidden = second.shape[1:]
        encoding, steering, decoding = self.tables[site]
        notes = x.new_empty(count, 3, dtype=torch.float32)

        y, a = multiply(strengths, x, first, then=second), x.new_empty(count, 2 * hidden)
        args: tuple[object, ...] = (x, x.stride(0), y, encoding, a, y.shape[2], hidden)
        launch_rows(_hidden, strengths, *args, width=self.width, parts=2)

        y, a = multiply(strengths, a, second, then=third), x.new_empty(count, 2 * latent)
        args = (y, steering, self.alpha, a, notes, y.shape[2])
        launch_rows(_latent, strengths, *args, width=latent, parts=2)

        y, a = multiply(strengths, a, third, then=last), x.new_empty(count, hidden)
        launch_rows(_difference, strengths, y, decoding, notes, a, y.shape[2], width=hidden)

        y = multiply(strengths, a, last)
        launch_rows(_move, strengths, x, x.stride(0), y, notes, y.shape[2], width=self.width)


@triton.jit
def _layer(
    table: tl.tensor, index: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """A layer's bias, and its norm's gain and shift."""
    table += 3 * index * WIDTH
    bias, gain = vector(table, 0, WIDTH, BLOCK), vector(table, 1, WIDTH, BLOCK)
    return bias, gain, vector(table, 2, WIDTH, BLOCK)


@triton.jit
def _activate(
    y: tl.tensor, gain: tl.tensor, shift: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr
) -> tl.tensor:
    """LayerNorm, then LeakyReLU."""
    y = tl.where(tl.arange(0, BLOCK) < WIDTH, y - tl.sum(y) / WIDTH, 0)
    y = y * tl.rsqrt(tl.sum(y * y) / WIDTH + _EPSILON) * gain + shift
    return tl.where(y > 0, y, y * _SLOPE)


@triton.jit
def _length(x: tl.tensor) -> tl.tensor:
    return tl.maximum(tl.sqrt(tl.sum(x * x)), 1e-6)


@triton.jit
def _hidden(
    strengths: tl.tensor,
    x: tl.tensor,
    stride: tl.tensor,
    products: tl.tensor,
    table: tl.tensor,
    out: tl.tensor,
    SPLITS: tl.constexpr,
    HALF: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """One encoder's hidden layer."""
    token, strength = own_token(strengths)
    if skips(strength != 0, OVERLAP):
        return
    encoder = tl.program_id(1)
    bias, gain, shift = _layer(table, encoder, HALF, BLOCK // 2)
    wait(OVERLAP)
    products += token * SPLITS * 2 * HALF + encoder * HALF
    y = vector(products, 0, HALF, BLOCK // 2)
    for split in tl.static_range(1, SPLITS):
        y += vector(products, 2 * split, HALF, BLOCK // 2)
    y = y / _length(vector(x + token * stride, 0, WIDTH, BLOCK)) + bias
    put(out, 2 * token + encoder, _activate(y, gain, shift, HALF, BLOCK // 2), HALF, BLOCK // 2)


@triton.jit
def _latent(
    strengths: tl.tensor,
    products: tl.tensor,
    table: tl.tensor,
    alpha: tl.tensor,
    out: tl.tensor,
    notes: tl.tensor,
    SPLITS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """h_t or h_s. With h_t it notes ‖h_t + δ‖, ‖h_t − δ‖ and the edit's length over ‖x‖."""
    token, strength = own_token(strengths)
    if skips(strength != 0, OVERLAP):
        return
    encoder = tl.program_id(1)
    bias, gain, shift = _layer(table, encoder, WIDTH, BLOCK)
    direction, gate = vector(table, 6, WIDTH, BLOCK), vector(table, 7, WIDTH, BLOCK)
    ungated = tl.load(alpha)
    wait(OVERLAP)
    y = summed(products, 2 * token + encoder, SPLITS, WIDTH, BLOCK) + bias
    h = _activate(y, gain, shift, WIDTH, BLOCK)
    if encoder == 0:
        h /= _length(h)
        tl.store(notes + 3 * token, _length(h + direction))
        tl.store(notes + 3 * token + 1, _length(h - direction))
        tl.store(notes + 3 * token + 2, ungated + tl.maximum(tl.sum(h * gate), 0))
    put(out, 2 * token + encoder, h, WIDTH, BLOCK)


@triton.jit
def _difference(
    strengths: tl.tensor,
    products: tl.tensor,
    table: tl.tensor,
    notes: tl.tensor,
    out: tl.tensor,
    SPLITS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """The decoder's hidden layer toward the truth, less that away from it."""
    token, strength = own_token(strengths)
    if skips(strength != 0, OVERLAP):
        return
    bias, gain, shift = _layer(table, 0, WIDTH, BLOCK)
    moved = vector(table, 3, WIDTH, BLOCK)
    wait(OVERLAP)
    truth = summed(products, 2 * token, SPLITS, WIDTH, BLOCK)
    semantic = summed(products, 2 * token + 1, SPLITS, WIDTH, BLOCK) + bias
    toward = semantic + (truth + moved) / tl.load(notes + 3 * token)
    away = semantic + (truth - moved) / tl.load(notes + 3 * token + 1)
    toward = _activate(toward, gain, shift, WIDTH, BLOCK)
    put(out, token, toward - _activate(away, gain, shift, WIDTH, BLOCK), WIDTH, BLOCK)


@triton.jit
def _move(
    strengths: tl.tensor,
    x: tl.tensor,
    stride: tl.tensor,
    products: tl.tensor,
    notes: tl.tensor,
    SPLITS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    token, strength = own_token(strengths)
    if skips(strength != 0, OVERLAP):
        return
    wait(OVERLAP)
    x += token * stride
    row, delta = vector(x, 0, WIDTH, BLOCK), summed(products, token, SPLITS, WIDTH, BLOCK)
    size = strength * tl.load(notes + 3 * token + 2) * _length(row)
    put(x, 0, row + delta * (size / _length(delta)), WIDTH, BLOCK)
