"""A linear read of a few blocks' outputs, cheap enough to run on every generated token."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from editors.detector import Detector


class Probe(Detector):
    """Tensors: `weights` [sites, d, 2], for a passage's mean state and for its last;
    `calibration`; and `token_calibration`."""

    streams = True
    weights: Tensor
    token_calibration: Tensor

    def __init__(self, sites: Sequence[str], tensors: Mapping[str, Tensor]) -> None:
        super().__init__(sites, tensors)
        self.reads = self.sites
        self.register_buffer("weights", tensors["weights"].float())
        self.register_buffer("token_calibration", tensors["token_calibration"].float())

    def read(self, states: Tensor) -> Tensor:
        return torch.bmm(features(states), self.weights).sum(0)

    def pool(self, readings: Tensor) -> Tensor:
        return summary(readings).trace()

    def token_risks(self, readings: Tensor) -> Tensor:
        slope, intercept = self.token_calibration
        return torch.sigmoid(slope * readings[:, 0] + intercept)


def features(states: Tensor) -> Tensor:
    """A state's length varies far more with the token than with the truth, so it is dropped."""
    return F.normalize(states.float(), dim=-1)


def summary(x: Tensor) -> Tensor:
    """A passage's mean and its last, from [..., tokens, n] to [..., n, 2]."""
    return torch.stack([x.mean(-2), x[..., -1, :]], -1)
