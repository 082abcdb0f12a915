"""Figures with their uncertainty, and tables of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 500


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def with_interval(
    statistic: Callable[[NDArray[np.int64]], float],
    questions: Sequence[int] | Sequence[str],
    labels: Sequence[bool] | None = None,
) -> Estimate:
    """A 95% bootstrap interval over questions. The statistic takes each row's weight.

    With `labels`, it is asked only of samples that have both kinds.
    """
    ids, group = np.unique(questions, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(ids), [1 / len(ids)] * len(ids), RESAMPLES)
    weights = (draw[group] for draw in draws)
    values = [statistic(w) for w in weights if labels is None or 0 < w @ labels < w.sum()]
    low, high = np.percentile(values, [2.5, 97.5])
    return Estimate(statistic(np.ones_like(group)), float(low), float(high))


def aligned(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
