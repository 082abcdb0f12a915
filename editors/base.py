"""What every editing method provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

from torch import Tensor, nn


class Editor(nn.Module, ABC):
    """Moves the outputs of some modules. Training, evaluation and serving all run this class.

    Every learned number must live in a tensor: a compiled graph bakes Python numbers in.
    """

    # Whether it can set its own strength, token by token.
    adapts: ClassVar[bool] = False
    # A block below every site, whose output `control` takes. Without one, the control is the
    # strength. An edit never depends on another position, so caching and preemption stay right.
    reads: str | None = None
    controls = 1

    def __init__(self, sites: Sequence[str], tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.sites = tuple(sites)

    def control(self, state: Tensor, strength: Tensor) -> Tensor:
        """[tokens, controls], for `state` [tokens, d] and `strength` [tokens, 1]."""
        return strength

    @abstractmethod
    def forward(self, x: Tensor, site: int, control: Tensor) -> Tensor:
        """The output `x` [tokens, d] of `self.sites[site]`, edited."""


class LocalEditor(Editor):
    """Edits each output from that output alone."""

    @abstractmethod
    def delta(self, x: Tensor, site: int) -> Tensor:
        """The change at strength 1."""

    def forward(self, x: Tensor, site: int, control: Tensor) -> Tensor:
        """x + strength·Δ."""
        return x.addcmul(control, self.delta(x, site))


@dataclass(frozen=True)
class Fit:
    """What training learned: enough to build an `Editor` or a `Detector`."""

    sites: Sequence[str]
    tensors: Mapping[str, Tensor]
    metrics: Mapping[str, float] = field(default_factory=dict)
    # Other values for some tensors, each a candidate for what strength 1 means.
    settings: Sequence[Mapping[str, Tensor]] = ()
    # Whether they are known to go from the most gain to the least, so that few need scoring.
    settings_are_ranked: bool = False

    def at(self, setting: Mapping[str, Tensor]) -> "Fit":
        return replace(self, tensors={**self.tensors, **setting}, settings=())
