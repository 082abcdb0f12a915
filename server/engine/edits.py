"""Forward hooks that give each token of a batch its own editor and strength. Needs only torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from editors.base import Editor
from server.engine.inplace import InPlace
from server.engine.parts import Part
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
        self.handle = len(_instances)
        _instances.append(self)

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
        if not any(batch):
            return
        # One upload: a row of strengths for each editor, and a last one of first positions.
        table = np.zeros((len(self.editors) + 1, len(batch)), np.float32)
        for i, steering in enumerate(batch):
            if steering:
                table[self.names.index(steering.editor), i] = steering.strength
                table[-1, i] = steering.first_position
        self.filled = int(counts.sum())
        asked = upload(table.repeat(counts, 1), self.strengths.device)
        early = positions[: self.filled] < asked[-1]
        self.strengths[:, : self.filled, 0] = asked[:-1].masked_fill_(early, 0)

    def clear(self) -> None:
        if self.filled:
            self.strengths[:, : self.filled] = 0
            self.filled = 0

    def read(self, hidden: Tensor, residual: Tensor, editor: int) -> None:
        """Work out an editor's control from its block's output, which is the sum of these two."""
        torch.ops.truthserve.read_rows(hidden, residual, self.handle, editor)

    def apply(self, x: Tensor, editor: int, site: int) -> Tensor:
        """Edit `x` [tokens, d], the output of one of an editor's sites, in place."""
        torch.ops.truthserve.edit_rows(x, self.handle, editor, site)
        return x

    @abstractmethod
    def read_rows(self, hidden: Tensor, residual: Tensor, editor: int) -> None:
        """What `read` does, out of the compiler's sight."""

    @abstractmethod
    def edit_rows(self, x: Tensor, editor: int, site: int) -> None:
        """What `apply` does, out of the compiler's sight."""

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


def has_kernels(device: torch.device) -> bool:
    on_nvidia = device.type == "cuda" and not torch.version.hip
    return on_nvidia and torch.cuda.get_device_capability(device) >= (8, 0)


class DenseEdits(BatchEdits):
    """For GPUs: never looks at the device's data, so that a CUDA graph can capture it."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        runner: Callable[[Editor, Tensor], InPlace] = InPlace
        if has_kernels(self.strengths.device):
            from server.engine.kernels.choice import fastest  # a CPU may lack Triton

            runner = fastest
        self.running = list(map(runner, self.editors, self.strengths))
        self.parts = [Part() for _ in self.editors]

    def fill(
        self, batch: Sequence[Steering | None], counts: NDArray[np.integer], positions: Tensor
    ) -> None:
        super().fill(batch, counts, positions)
        used = {steering.editor for steering in batch if steering}
        for name, part in zip(self.names, self.parts, strict=True):
            part.needed = name in used

    def clear(self) -> None:
        super().clear()
        for part in self.parts:
            part.needed = True

    def read_rows(self, hidden: Tensor, residual: Tensor, editor: int) -> None:
        self.parts[editor].run(self.running[editor].read, hidden, residual)

    def edit_rows(self, x: Tensor, editor: int, site: int) -> None:
        self.parts[editor].run(self.running[editor].edit, x, site)


class SparseEdits(BatchEdits):
    """For CPUs, where looking at the batch is free: computes only the tokens that are edited."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.active: dict[int, tuple[Tensor | slice, Tensor]] = {}  # editor -> rows, control

    def fill(
        self, batch: Sequence[Steering | None], counts: NDArray[np.integer], positions: Tensor
    ) -> None:
        super().fill(batch, counts, positions)
        if not self.filled:
            return
        for editor, strengths in enumerate(self.strengths[:, : self.filled]):
            rows = strengths[:, 0].nonzero()[:, 0]
            if len(rows):
                chosen = slice(self.filled) if len(rows) == self.filled else rows
                self.active[editor] = (chosen, strengths[chosen])

    def clear(self) -> None:
        super().clear()
        self.active.clear()

    def read_rows(self, hidden: Tensor, residual: Tensor, editor: int) -> None:
        if editor in self.active:
            rows, strengths = self.active[editor]
            control = self.editors[editor].control(hidden[rows] + residual[rows], strengths)
            self.active[editor] = (rows, control)

    def edit_rows(self, x: Tensor, editor: int, site: int) -> None:
        if editor in self.active:
            rows, control = self.active[editor]
            x[rows] = self.editors[editor](x[rows], site, control)


_instances: list[BatchEdits] = []


def _read_rows(hidden: Tensor, residual: Tensor, handle: int, editor: int) -> None:
    _instances[handle].read_rows(hidden, residual, editor)


def _edit_rows(x: Tensor, handle: int, editor: int, site: int) -> None:
    _instances[handle].edit_rows(x, editor, site)


# The compiler cannot see into an operator, so the branches above stay live in a compiled graph.
_library = torch.library.Library("truthserve", "DEF")
_library.define("edit_rows(Tensor(a!) x, int handle, int editor, int site) -> ()")
_library.impl("edit_rows", _edit_rows, "CompositeExplicitAutograd")
_library.impl("edit_rows", lambda *args: None, "Meta")
# Declared as writing to `hidden`, so that the compiler keeps it, and keeps it before the edits.
_library.define("read_rows(Tensor(a!) hidden, Tensor residual, int handle, int editor) -> ()")
_library.impl("read_rows", _read_rows, "CompositeExplicitAutograd")
_library.impl("read_rows", lambda *args: None, "Meta")
