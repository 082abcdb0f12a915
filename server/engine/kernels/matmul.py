"""Matrix products for few tokens, which skip each tile that holds no steered one."""

# mypy: disable-error-code="import-untyped, untyped-decorator"

from functools import cache
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from server.engine.kernels.chain import launch, skips, wait

PREFETCH_BYTES = tl.constexpr(4096)
MAX_SPLITS = 8


class Tile(NamedTuple):
    tokens: int
    outputs: int
    inputs: int
    warps: int
    stages: int
    programs: int  # the inputs are split until a tile of tokens has about this many


# By the least number of tokens that each is for.
TILES = {
    1: Tile(16, 64, 128, 4, 4, 128),
    17: Tile(32, 64, 128, 4, 4, 128),
    65: Tile(128, 128, 64, 8, 4, 64),
    513: Tile(128, 128, 64, 8, 4, 1),
}
THIN = Tile(16, 128, 32, 4, 1, 1)  # for few inputs


def multiply(strengths: Tensor, x: Tensor, weight: Tensor, then: Tensor | None = None) -> Tensor:
    """[tokens, groups · inputs] by [groups, outputs, inputs], as float32 partial sums
    [tokens, groups, splits, outputs]. Meanwhile the weights `then` start on their way to the cache.
    """
    groups, outputs, inputs = weight.shape
    tile = TILES[max(least for least in TILES if least <= len(x))]
    tiles = groups * triton.cdiv(outputs, tile.outputs)
    splits = max(min(tile.programs // tiles, inputs // tile.inputs, MAX_SPLITS), 1)
    products = x.new_empty(len(x), groups, splits, outputs, dtype=torch.float32)
    _launch(strengths, x, weight, products, then, tile, splits, adds=False)
    return products


def add_product(strengths: Tensor, x: Tensor, weight: Tensor, to: Tensor) -> None:
    """Adds x [tokens, inputs] by [outputs, inputs] to the steered rows of `to`."""
    _launch(strengths, x, weight[None], to, None, THIN, 1, adds=True)


def _launch(
    strengths: Tensor,
    x: Tensor,
    weight: Tensor,
    out: Tensor,
    then: Tensor | None,
    tile: Tile,
    splits: int,
    adds: bool,
) -> None:
    groups, outputs, inputs = weight.shape
    grid = (triton.cdiv(outputs, tile.outputs), groups * splits, triton.cdiv(len(x), tile.tokens))
    stage_bytes = (tile.tokens + tile.outputs) * tile.inputs * x.element_size()
    chunks = 0 if then is None else then.nbytes // PREFETCH_BYTES.value
    launch(
        _matmul,
        grid,
        *(strengths, x, weight, out, weight if then is None else then),
        *(len(x), chunks, x.stride(0), out.stride(0)),
        *(outputs, inputs, splits, tile.tokens, tile.outputs, tile.inputs, adds),
        num_warps=tile.warps,
        num_stages=max(min(tile.stages, _shared_bytes(x.device) // stage_bytes), 1),
    )


@cache
def _shared_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return 0
    properties: Any = torch.cuda.get_device_properties(device)
    return int(properties.shared_memory_per_block_optin)


@triton.jit(do_not_specialize=["count", "chunks"])
def _matmul(
    strengths: tl.tensor,
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    then: tl.tensor,
    count: tl.tensor,
    chunks: tl.tensor,
    x_stride: tl.tensor,
    out_stride: tl.tensor,
    OUTPUTS: tl.constexpr,
    INPUTS: tl.constexpr,
    SPLITS: tl.constexpr,
    TILE_TOKENS: tl.constexpr,
    TILE_OUTPUTS: tl.constexpr,
    TILE_INPUTS: tl.constexpr,
    ADDS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    tokens = tl.program_id(2).to(tl.int64) * TILE_TOKENS + tl.arange(0, TILE_TOKENS)
    steered = tl.load(strengths + tokens, tokens < count, 0) != 0
    if skips(tl.max(steered.to(tl.int32)) != 0, OVERLAP):
        return
    STEPS: tl.constexpr = (INPUTS + SPLITS * TILE_INPUTS - 1) // (SPLITS * TILE_INPUTS)
    group, split = tl.program_id(1) // SPLITS, tl.program_id(1) % SPLITS
    outputs = tl.program_id(0) * TILE_OUTPUTS + tl.arange(0, TILE_OUTPUTS)
    inputs = split * STEPS * TILE_INPUTS + tl.arange(0, TILE_INPUTS)
    weight += (group * OUTPUTS + outputs[:, None]) * INPUTS
    x += tokens[None, :] * x_stride + group * INPUTS
    # Transposed, since tensor cores want 64 rows but take few columns.
    total = tl.zeros((TILE_OUTPUTS, TILE_TOKENS), tl.float32)
    wait(OVERLAP)
    for step in range(STEPS):
        at = inputs + step * TILE_INPUTS
        inside = at < INPUTS
        left = tl.load(weight + at[None, :], (outputs < OUTPUTS)[:, None] & inside[None, :], 0)
        right = tl.load(x + at[:, None], steered[None, :] & inside[:, None], 0)
        total = tl.dot(left, right, total, input_precision="ieee")
    if OVERLAP and not ADDS:
        _prefetch(then, chunks)
    out += tokens[None, :] * out_stride + tl.program_id(1) * OUTPUTS + outputs[:, None]
    kept = steered[None, :] & (outputs < OUTPUTS)[:, None]
    if ADDS:
        total += tl.load(out, kept).to(tl.float32)
    tl.store(out, total, kept)


@triton.jit
def _prefetch(start: tl.tensor, chunks: tl.tensor) -> None:
    """The programs of the first tile of tokens share out the chunks."""
    programs = tl.num_programs(0) * tl.num_programs(1)
    chunk = tl.arange(0, 256) * programs + tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    tl.inline_asm_elementwise(
        "{ .reg .pred p; setp.ne.s32 p, $2, 0; @p cp.async.bulk.prefetch.L2.global [$1], $2; }",
        "=r,l,r",
        [
            start.to(tl.int64) + chunk.to(tl.int64) * PREFETCH_BYTES,
            tl.where((chunk < chunks) & (tl.program_id(2) == 0), PREFETCH_BYTES, 0),
        ],
        dtype=tl.int32,
        is_pure=False,
        pack=1,
    )
