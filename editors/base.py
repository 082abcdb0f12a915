"""What every editing method provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor, nn


class Editor(nn.Module, ABC):
    """Moves the outputs of some modules. Training, evaluation and serving all run this class.

    Every learned number must live in a tensor: a compiled graph bakes Python numbers in.
    """

    def __init__(self, sites: Sequence[str], tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.sites = tuple(sites)

    @abstractmethod
    def delta(self, x: Tensor, site: int) -> Tensor:
        """The change at strength 1 to the output `x` [tokens, d] of `self.sites[site]`."""

    def forward(self, x: Tensor, site: int, strength: Tensor) -> Tensor:
        """x + strength·Δ, for `x` [tokens, d] and `strength` [tokens, 1]."""
        return x.addcmul(strength, self.delta(x, site))


@dataclass(frozen=True)
class Fit:
    """What training learned: enough to build an `Editor` or a `Detector`."""

    sites: Sequence[str]
    tensors: Mapping[str, Tensor]
    metrics: Mapping[str, float] = field(default_factory=dict)
    # Other values for some tensors, each a candidate for what strength 1 means.
    settings: Sequence[Mapping[str, Tensor]] = ()

    def at(self, setting: Mapping[str, Tensor]) -> "Fit":
        return replace(self, tensors={**self.tensors, **setting}, settings=())
