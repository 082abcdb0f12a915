"""What every detector provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from editors.base import Editor


class Detector(nn.Module, ABC):
    """Turns hidden states into the probability that an answer is false.

    `read` runs on the device and leaves a few numbers per token; the rest needs only those.
    """

    # Whether it reads the model as it generates, and so can score each token.
    streams: ClassVar[bool] = False
    reads: Sequence[str]  # the sites whose outputs `read` takes
    calibration: Tensor  # slope and intercept, from a score to log-odds

    def __init__(self, sites: Sequence[str], tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.sites = tuple(sites)
        self.register_buffer("calibration", tensors["calibration"].float())

    def steering(self) -> Editor | None:
        """An edit that must be in force at every position while it reads."""
        return None

    @abstractmethod
    def read(self, states: Tensor) -> Tensor:
        """[sites, tokens, d] -> readings [tokens, k]."""

    @abstractmethod
    def pool(self, readings: Tensor) -> Tensor:
        """One passage's readings [tokens, k] -> a score, which is higher when it is false."""

    def token_risks(self, readings: Tensor) -> Tensor:
        """[tokens, k] -> [tokens], for a detector that streams."""
        raise TypeError(f"{type(self).__name__} scores only whole answers.")

    def score(self, readings: Tensor, passages: Sequence[Sequence[int]]) -> Tensor:
        """An answer is as doubtful as its worst passage.

        An answer that was cut off lacks the reading after its last token.
        """
        present = ([row for row in rows if row < len(readings)] for rows in passages)
        return torch.stack([self.pool(readings[rows]) for rows in present]).max()

    def risk(self, readings: Tensor, passages: Sequence[Sequence[int]]) -> float:
        slope, intercept = self.calibration
        return float(torch.sigmoid(slope * self.score(readings, passages) + intercept))
