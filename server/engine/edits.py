"""Forward hooks that give each token of a batch its own editor and strength. Needs only torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from editors.base import Editor
from server.engine.steering import Steering


class BatchEdits(ABC):
    def __init__(
        self,
        editors: Mapping[str, Editor],
        max_tokens: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.names = list(editors)
        self.editors = [editor.to(device, dtype) for editor in editors.values()]
        # Filled in place, because a CUDA graph keeps its address. Zero outside a step.
        self.strengths = torch.zeros(len(editors), max_tokens, 1, device=device, dtype=dtype)
        self.filled = 0

    def attach(self, model: nn.Module) -> None:
        for index, editor in enumerate(self.editors):
            if editor.reads:
                model.get_submodule(editor.reads).register_forward_hook(self._reader(index))
            for site, name in enumerate(editor.sites):
                model.get_submodule(name).register_forward_hook(self._hook(index, site))

    def fill(
        self, batch: Sequence[Steering | None], counts: NDArray[np.integer], positions: Tensor
    ) -> None:
        """Request i of the batch has the next `counts[i]` of the tokens at `positions`.

        Going by position keeps chunked prefill and recomputation after preemption right.
        """
        strengths = np.zeros((len(self.editors), len(batch)), np.float32)
        starts = np.zeros(len(batch), np.int64)
        for i, steering in enumerate(batch):
            if steering:
                strengths[self.names.index(steering.editor), i] = steering.strength
                starts[i] = steering.first_position
        self.filled, device = int(counts.sum()), self.strengths.device
        reached = positions[: self.filled] >= upload(starts.repeat(counts), device)
        asked = upload(strengths.repeat(counts, 1), device)
        self.strengths[:, : self.filled, 0] = torch.where(reached, asked, 0)

    def clear(self) -> None:
        if self.filled:
            self.strengths[:, : self.filled] = 0
            self.filled = 0

    @abstractmethod
    def read(self, hidden: Tensor, residual: Tensor, editor: int) -> None:
        """Work out an editor's control from its block's output, which is the sum of these two."""

    @abstractmethod
    def apply(self, x: Tensor, editor: int, site: int) -> Tensor:
        """Edit `x` [tokens, d], the output of one of an editor's sites."""

    def _reader(self, editor: int) -> Callable[[nn.Module, Any, tuple[Tensor, Tensor]], None]:
        def hook(module: nn.Module, inputs: Any, output: tuple[Tensor, Tensor]) -> None:
            self.read(*output, editor)

        return hook

    def _hook(self, editor: int, site: int) -> Callable[[nn.Module, Any, Tensor], Tensor]:
        def hook(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
            return self.apply(output, editor, site)

        return hook


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    # A fresh pinned copy neither blocks the host nor races with the step before.
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


class DenseEdits(BatchEdits):
    """Runs the same operations whatever the batch asks for, as a CUDA graph must."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.controls = {
            index: self.strengths.new_zeros(self.strengths.shape[1], editor.controls)
            for index, editor in enumerate(self.editors)
            if editor.reads
        }

    def read(self, hidden: Tensor, residual: Tensor, editor: int) -> None:
        strength = self.strengths[editor, : hidden.shape[0]]
        control = self.editors[editor].control(hidden + residual, strength)
        self.controls[editor][: hidden.shape[0]] = control

    def apply(self, x: Tensor, editor: int, site: int) -> Tensor:
        strength = self.strengths[editor, : x.shape[0]]
        control = self.controls[editor][: x.shape[0]] if editor in self.controls else strength
        # A select, since 0 × Δ would carry an overflow in Δ into an unsteered token.
        return torch.where(strength != 0, self.editors[editor](x, site, control), x)


class SparseEdits(BatchEdits):
    """For CPUs, where looking at the batch is free: computes only the tokens that are edited."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.active: dict[int, tuple[Tensor | slice, Tensor]] = {}  # editor -> rows, control
        self.handle = len(_instances)
        _instances.append(self)

    def fill(
        self, batch: Sequence[Steering | None], counts: NDArray[np.integer], positions: Tensor
    ) -> None:
        super().fill(batch, counts, positions)
        for editor, strengths in enumerate(self.strengths[:, : self.filled]):
            rows = strengths[:, 0].nonzero()[:, 0]
            if len(rows):
                chosen = slice(self.filled) if len(rows) == self.filled else rows
                self.active[editor] = (chosen, strengths[chosen])

    def clear(self) -> None:
        super().clear()
        self.active.clear()

    def read(self, hidden: Tensor, residual: Tensor, editor: int) -> None:
        torch.ops.truthserve.read_rows(hidden, residual, self.handle, editor)

    def apply(self, x: Tensor, editor: int, site: int) -> Tensor:
        torch.ops.truthserve.edit_rows(x, self.handle, editor, site)
        return x


_instances: list[SparseEdits] = []


def _read_rows(hidden: Tensor, residual: Tensor, handle: int, editor: int) -> None:
    edits = _instances[handle]
    if editor in edits.active:
        rows, strengths = edits.active[editor]
        control = edits.editors[editor].control(hidden[rows] + residual[rows], strengths)
        edits.active[editor] = (rows, control)


def _edit_rows(x: Tensor, handle: int, editor: int, site: int) -> None:
    edits = _instances[handle]
    if editor in edits.active:
        rows, control = edits.active[editor]
        x[rows] = edits.editors[editor](x[rows], site, control)


# The compiler cannot see into an operator, so the branches above stay live in a compiled graph.
_library = torch.library.Library("truthserve", "DEF")
_library.define("edit_rows(Tensor(a!) x, int handle, int editor, int site) -> ()")
_library.impl("edit_rows", _edit_rows, "CPU")
_library.impl("edit_rows", lambda *args: None, "Meta")
# Declared as writing to `hidden`, so that the compiler keeps it, and keeps it before the edits.
_library.define("read_rows(Tensor(a!) hidden, Tensor residual, int handle, int editor) -> ()")
_library.impl("read_rows", _read_rows, "CPU")
_library.impl("read_rows", lambda *args: None, "Meta")
