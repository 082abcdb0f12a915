"""Reads the residual stream once, and writes to several later modules."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from editors.base import Editor
from editors.strength import AUTO


class Tuned(Editor):
    """Its first site is the block that it reads. Tensors: `mean` and `precision` [d], which
    standardise that block's output; the layers `gate`, `probe`, `down` and `up.N`; and the scalar
    `alpha`, in units of `size`."""

    adapts = True
    mean: Tensor
    precision: Tensor
    size: Tensor
    alpha: Tensor

    def __init__(self, sites: Sequence[str], tensors: Mapping[str, Tensor]) -> None:
        super().__init__(sites[1:], tensors)
        self.reads = sites[0]
        self.controls, width = tensors["down.weight"].shape
        self.gate, self.probe = nn.Linear(width, 1), nn.Linear(width, 1)
        self.down = nn.Linear(width, self.controls)
        self.up = nn.ModuleList(nn.Linear(self.controls, width, bias=False) for _ in self.sites)
        self.register_buffer("mean", torch.empty(width))
        self.register_buffer("precision", torch.empty(width))
        self.register_buffer("size", torch.empty(()))
        self.register_buffer("alpha", torch.empty(()))
        self.load_state_dict(tensors)
        self.requires_grad_(False)

    def features(self, state: Tensor) -> Tensor:
        return (F.rms_norm(state, state.shape[-1:]) - self.mean) * self.precision

    def control(self, state: Tensor, strength: Tensor) -> Tensor:
        """strength · α · sigmoid(g·s) · tanh(D s), where s is the standardised state.

        Under `auto`, the strength is the probe's output, clipped to [0, 1].
        """
        s = self.features(state)
        strength = torch.where(strength == AUTO, self.probe(s).clamp(0, 1), strength)
        weight: Tensor = strength * self.gate(s).sigmoid() * (self.alpha * self.size)
        return torch.tanh(self.down(s)) * weight

    def forward(self, x: Tensor, site: int, control: Tensor) -> Tensor:
        """x + U_site · control."""
        edited: Tensor = x + self.up[site](control)
        return edited
