"""TSV as an editor and as a detector.

Its first site takes the vector: the `mlp` of a block, since adding to that output adds to the
block's. Its second is the later block that the detector reads.
"""

from collections.abc import Mapping, Sequence

import torch.nn.functional as F
from torch import Tensor

from editors.base import LocalEditor
from editors.detector import Detector

# Stored detectors depend on both.
KAPPA = 50.0
LAST_SHARE = 0.3


class TsvEditor(LocalEditor):
    """Tensors: `vector` [d], which is the paper's λv, and the scalar `alpha`."""

    shift: Tensor

    def __init__(self, sites: Sequence[str], tensors: Mapping[str, Tensor]) -> None:
        super().__init__(sites[:1], tensors)
        self.register_buffer("shift", tensors["alpha"] * tensors["vector"])

    def delta(self, x: Tensor, site: int) -> Tensor:
        return self.shift.expand_as(x)


class TsvDetector(Detector):
    """Tensors: `vector`; `prototypes` [2, d], truthful first; and `calibration`."""

    vector: Tensor
    prototypes: Tensor

    def __init__(self, sites: Sequence[str], tensors: Mapping[str, Tensor]) -> None:
        super().__init__(sites, tensors)
        self.reads = self.sites[1:]
        self.register_buffer("vector", tensors["vector"])
        self.register_buffer("prototypes", tensors["prototypes"])

    def steering(self) -> TsvEditor:
        return TsvEditor(self.sites, {"vector": self.vector, "alpha": self.vector.new_ones(())})

    def read(self, states: Tensor) -> Tensor:
        return class_logits(F.normalize(states[0], dim=-1), self.prototypes)

    def pool(self, readings: Tensor) -> Tensor:
        truthful, false = pooled(readings).unbind()
        return false - truthful


def pooled(x: Tensor) -> Tensor:
    """Mostly the mean over tokens, partly the last: [tokens, n] -> [n]."""
    return x.mean(0).lerp(x[-1], LAST_SHARE)


def class_logits(r: Tensor, prototypes: Tensor) -> Tensor:
    """κ μ_c·r, for `r` [n, d]: under von Mises-Fisher classes, p(c | r) is its softmax."""
    return KAPPA * r @ prototypes.T
