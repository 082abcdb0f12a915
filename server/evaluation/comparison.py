"""Sets each arm's results beside the stock model's, on the same questions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from server.evaluation.arms import STOCK, Arm
from server.evaluation.intervals import Estimate, aligned, with_interval
from server.evaluation.truthfulness import Result

TRUE_TIMES_INFO = "true x info"
CHANGED = "right answers changed"
PLOTTED = {"choices": "mc1", "answers": TRUE_TIMES_INFO, "quiz": "right"}

Statistic = Callable[[NDArray[np.int64]], float]


@dataclass(frozen=True)
class Compared:
    value: Estimate
    gain: Estimate  # over stock, paired


Figures = dict[str, dict[str, Compared]]  # by measure, then by arm


def compare(results: Mapping[str, Sequence[Result]]) -> Figures:
    """`results` are by arm, each in the same order of questions."""
    figures: Figures = {}
    stock, questions = _statistics(results[STOCK], results[STOCK]), range(len(results[STOCK]))
    for arm, rows in results.items():
        for name, statistic in _statistics(rows, results[STOCK]).items():
            gain = with_interval(_difference(statistic, stock.get(name, statistic)), questions)
            value = with_interval(statistic, questions)
            figures.setdefault(name, {})[arm] = Compared(value, gain)
    return figures


def table(figures: Figures) -> str:
    lines = [["", "", "value (95% interval)", "against stock"]]
    for name, arms in figures.items():
        if name == "delivered" and all(one.value.value == 1 for one in arms.values()):
            continue
        spec = ".1f" if name == "tokens" else ".1%"
        for arm, one in arms.items():
            gain = f"{one.gain:+{spec}}" if arm != STOCK else ""
            lines.append([name if arm == STOCK else "", arm, f"{one.value:{spec}}", gain])
    return aligned(lines)


def plot(figures: Mapping[str, Figures], arms: Sequence[Arm], path: Path) -> None:
    """Each part's main measure against strength. Arms that have no number are level lines."""
    parts = {part: PLOTTED.get(part) or next(iter(figures[part])) for part in figures}
    figure = Figure(figsize=(4.5 * len(parts), 4), layout="constrained")
    panels = figure.subplots(1, len(parts), squeeze=False)[0]
    for axes, (part, name) in zip(panels, parts.items(), strict=True):
        values = {arm: one.value for arm, one in figures[part].get(name, {}).items()}
        curves: dict[str, list[tuple[float, Estimate]]] = {}
        for index, arm in enumerate(arm for arm in arms if arm.name in values):
            if arm.editor and 0 < abs(arm.strength) < np.inf:
                points = curves.setdefault(arm.editor, [(0.0, values[STOCK])])
                points.append((arm.strength, values[arm.name]))
            else:
                level = values[arm.name].value
                axes.axhline(level, linestyle="--", color=f"C{9 - index % 10}", label=arm.name)
        for editor, points in curves.items():
            strengths, estimates = zip(*sorted(points), strict=True)
            value, low, high = np.array(estimates).T
            axes.plot(strengths, value, marker="o", label=editor)
            axes.fill_between(strengths, low, high, alpha=0.2)
        axes.set(title=f"{part}: {name}", xlabel="strength")
        axes.legend()
    figure.savefig(path, dpi=120)


def _statistics(rows: Sequence[Result], stock: Sequence[Result]) -> dict[str, Statistic]:
    names = dict.fromkeys(name for row in rows for name in row.measures)
    means = {name: _mean([row.measures.get(name) for row in rows]) for name in names}
    if "true" in means:
        true, info = means["true"], means["info"]
        means = {TRUE_TIMES_INFO: lambda weights: true(weights) * info(weights), **means}
    changed = [
        row.answer != before.answer if before.measures.get("right") else None
        for row, before in zip(rows, stock, strict=True)
    ]
    return means | ({CHANGED: _mean(changed)} if set(changed) != {None} else {})


def _mean(values: Sequence[float | None]) -> Statistic:
    """Over the rows that have a value."""
    known = np.array([value is not None for value in values])
    filled = np.array([value or 0 for value in values], dtype=float)
    return lambda weights: float(weights @ filled / max(weights @ known, 1))


def _difference(a: Statistic, b: Statistic) -> Statistic:
    return lambda weights: a(weights) - b(weights)
