"""What every kernel shares: the exit for unsteered tokens, and overlap with the kernel before.

With overlap, a kernel starts while the one before it still runs. Until `wait` it may read only
weights and strengths, and must write nothing. It must also wait before any exit, or the next kernel
would overtake the one before.
"""

# mypy: disable-error-code="import-untyped, untyped-decorator"

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from server.engine.experiments import EXPERIMENTS
from server.engine.inplace import InPlace

NUMBERS_PER_WARP = 256


class Fused(InPlace):
    width: int

    def strengths_of(self, *batches: Tensor) -> Tensor:
        """Also checks these [tokens, d], since a kernel would read past them without an error."""
        strengths = self.strengths[: len(batches[0])]
        for one in batches:
            layout = (*one.shape, one.stride(-1), one.dtype)
            if layout != (len(strengths), self.width, 1, strengths.dtype):
                raise ValueError(f"The kernels cannot edit states laid out as {layout}.")
        return strengths


@cache
def overlaps(device: torch.device) -> bool:
    on_hopper = device.type == "cuda" and torch.cuda.get_device_capability(device) == (9, 0)
    return EXPERIMENTS and on_hopper


def launch(kernel: Any, grid: tuple[int, ...], strengths: Tensor, *args: Any, **named: Any) -> None:
    overlap = overlaps(strengths.device)
    kernel[grid](strengths, *args, **named, OVERLAP=overlap, launch_pdl=overlap)


def launch_rows(kernel: Any, strengths: Tensor, *args: Any, width: int, parts: int = 1) -> None:
    """A program for each token, or for each part of one, that holds `width` numbers at once."""
    block = triton.next_power_of_2(width)
    warps = min(max(block // NUMBERS_PER_WARP, 1), 16)
    grid = (len(strengths), parts)
    launch(kernel, grid, strengths, *args, WIDTH=width, BLOCK=block, num_warps=warps)


@triton.jit
def wait(OVERLAP: tl.constexpr) -> None:
    if OVERLAP:
        gdc_wait()
        # Not sooner: the model's next kernel may count on all but the last before it being done.
        gdc_launch_dependents()


@triton.jit
def skips(steered: tl.tensor, OVERLAP: tl.constexpr) -> tl.tensor:
    """If so, the program must return."""
    if not steered:
        wait(OVERLAP)
    return not steered


@triton.jit
def own_token(strengths: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """For `launch_rows`: the program's token, and its strength."""
    token = tl.program_id(0).to(tl.int64)
    return token, tl.load(strengths + token).to(tl.float32)


@triton.jit
def vector(table: tl.tensor, row: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    """A row of a contiguous table, in float32 and padded with zeros."""
    columns = tl.arange(0, BLOCK)
    return tl.load(table + row * WIDTH + columns, columns < WIDTH, 0).to(tl.float32)


@triton.jit
def put(
    table: tl.tensor, row: tl.tensor, values: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    columns = tl.arange(0, BLOCK)
    tl.store(table + row * WIDTH + columns, values, columns < WIDTH)


@triton.jit
def summed(
    products: tl.tensor,
    row: tl.tensor,
    SPLITS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """A row of what `matmul.multiply` returns."""
    total = vector(products, row * SPLITS, WIDTH, BLOCK)
    for split in tl.static_range(1, SPLITS):
        total += vector(products, row * SPLITS + split, WIDTH, BLOCK)
    return total
