"""Forward hooks that keep the states that detectors read. Needs only torch.

The compiled graph only copies states. Detectors run after it, on the tokens that asked for them,
so a batch that asks for no risk pays for those copies at most.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from editors.detector import Detector
from server.engine.edits import upload
from server.engine.parts import Part

# By request id: a position, and the readings [tokens, k] from there on.
StepReadings = dict[str, tuple[int, NDArray[np.float32]]]


class Wanted(NamedTuple):
    request_id: str
    detector: str
    position: int
    rows: range  # of the batch


@dataclass(frozen=True)
class Transfer:
    """One step's readings, on their way from the device."""

    parts: list[tuple[list[Wanted], Tensor]]
    arrived: torch.cuda.Event | None

    def wait(self) -> StepReadings:
        if self.arrived:
            self.arrived.synchronize()
        return {
            one.request_id: (one.position, rows.numpy())
            for wanted, readings in self.parts
            for one, rows in zip(wanted, readings.split([len(w.rows) for w in wanted]), strict=True)
        }


class BatchReadings:
    def __init__(
        self,
        detectors: Mapping[str, Detector],
        shape: tuple[int, int],  # the most tokens in a batch, and the model's width
        device: torch.device,
        dtype: torch.dtype,
        also: Iterable[str] = (),  # blocks to keep, though no detector reads them
    ) -> None:
        self.device = device
        self.detectors = {name: detector.to(device) for name, detector in detectors.items()}
        sites = [*(site for detector in detectors.values() for site in detector.reads), *also]
        self.states = {site: torch.zeros(shape, device=device, dtype=dtype) for site in sites}

    def attach(self, model: nn.Module) -> None:
        for site, kept in self.states.items():
            model.get_submodule(site).register_forward_hook(_keeping(kept))

    def expect(self, wanted: bool) -> None:
        """Whether this step's forward pass must keep its states."""
        _copying.needed = wanted

    def clear(self) -> None:
        _copying.needed = True

    @torch.no_grad()
    def read(self, batch: Iterable[Wanted]) -> Transfer:
        groups: dict[str, list[Wanted]] = {}
        for one in batch:
            groups.setdefault(one.detector, []).append(one)
        parts = []
        for name, wanted in groups.items():
            detector = self.detectors[name]
            rows = upload(np.array([row for one in wanted for row in one.rows]), self.device)
            states = torch.stack([self.states[site][rows] for site in detector.reads])
            parts.append((wanted, detector.read(states.float()).to("cpu", non_blocking=True)))
        on_gpu = self.device.type == "cuda"
        return Transfer(parts, torch.cuda.current_stream().record_event() if on_gpu else None)


def _keeping(kept: Tensor) -> Callable[[nn.Module, Any, Any], None]:
    def hook(module: nn.Module, inputs: Any, output: tuple[Tensor, Tensor]) -> None:
        torch.ops.truthserve.keep(kept, *output)

    return hook


_copying = Part()


def _keep(kept: Tensor, hidden: Tensor, residual: Tensor) -> None:
    # vLLM's blocks leave this sum to the next one.
    _copying.run(torch.add, hidden, residual, out=kept[: len(hidden)])


# Traced, an assignment to a slice could become a copy of the whole buffer.
_library = torch.library.Library("truthserve", "FRAGMENT")
_library.define("keep(Tensor(a!) kept, Tensor hidden, Tensor residual) -> ()")
_library.impl("keep", _keep, "CompositeExplicitAutograd")
_library.impl("keep", lambda *args: None, "Meta")
