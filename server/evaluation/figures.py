"""AUROC and calibration, as numbers, a table and a plot."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from editors.calibration import BINS, auroc, calibration_error
from server.evaluation.intervals import Estimate, aligned, with_interval
from server.evaluation.risk import LOGPROB, Scored


@dataclass(frozen=True)
class Figures:
    answers: int
    auroc: Estimate
    auroc_over_logprob: Estimate  # on the same answers
    calibration_error: float | None  # only detectors give probabilities


def measure(rows: Sequence[Scored], detectors: Collection[str]) -> dict[str, Figures]:
    """A method that scored only true answers, or only false ones, has no figures."""
    figures = {}
    for method in dict.fromkeys(name for row in rows for name in row.scores):
        scored = [row for row in rows if method in row.scores]
        if len({row.false for row in scored}) == 2:
            figures[method] = _figures(scored, method, method in detectors)
    return figures


def table(figures: Mapping[str, Figures]) -> str:
    lines = [
        ["Method", "Answers", "AUROC (95% interval)", "Over log-probability", "Calibration error"]
    ]
    for method, one in figures.items():
        gain = "" if method == LOGPROB else f"{one.auroc_over_logprob:+.3f}"
        error = "" if one.calibration_error is None else f"{one.calibration_error:.3f}"
        lines.append([method, str(one.answers), f"{one.auroc:.3f}", gain, error])
    return aligned(lines)


def plot(rows: Sequence[Scored], figures: Mapping[str, Figures], path: Path) -> None:
    figure = Figure(figsize=(11, 5), layout="constrained")
    roc, reliability = figure.subplots(1, 2)
    for index, (method, one) in enumerate(figures.items()):
        false = [row.false for row in rows if method in row.scores]
        scores, colour = _scores(rows, method), f"C{index}"
        style = "--" if one.calibration_error is None else "-"
        label = f"{method}: {one.auroc.value:.3f}"
        roc.plot(*roc_curve(false, scores)[:2], style, color=colour, label=label)
        if one.calibration_error is not None:
            share, risk = calibration_curve(false, scores, n_bins=BINS, strategy="quantile")
            label = f"{method}: {one.calibration_error:.3f}"
            reliability.plot(risk, share, "o-", color=colour, label=label)
    roc.set(title="ROC", xlabel="True answers flagged", ylabel="False answers flagged")
    reliability.set(title="Reliability", xlabel="Risk", ylabel="Share that was false")
    for axes, title in ((roc, "AUROC"), (reliability, "Calibration error")):
        axes.plot([0, 1], [0, 1], ":", color="grey")
        axes.legend(title=title, loc="lower right")
    figure.savefig(path)


def _figures(rows: Sequence[Scored], method: str, is_detector: bool) -> Figures:
    false, questions = [row.false for row in rows], [row.question for row in rows]
    scores, baseline = _scores(rows, method), _scores(rows, LOGPROB)
    return Figures(
        len(rows),
        with_interval(lambda w: auroc(scores, false, w), questions, false),
        with_interval(
            lambda w: auroc(scores, false, w) - auroc(baseline, false, w), questions, false
        ),
        calibration_error(scores, false) if is_detector else None,
    )


def _scores(rows: Sequence[Scored], method: str) -> NDArray[np.float64]:
    return np.array([row.scores[method] for row in rows if method in row.scores], dtype=float)
