"""Measures a server's world model on labelled beliefs, judge by judge and combined."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import expit

from editors.calibration import auroc, calibration_error
from server.evaluation.intervals import Estimate, aligned, with_interval
from server.evaluation.remote import Remote, in_parallel
from worldmodel.bayes import logit
from worldmodel.judges.examples import Example

COMBINED = "combined"
# These give log-odds, so each also has a confidence, from an even prior.
CALIBRATED = ("entailment", "plain_entailment")
UNMOVED = 0.02
ROWS_PER_CALL = 8


@dataclass
class Judged:
    example: Example
    prior: float
    confidence: float
    scores: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Figures:
    rows: int
    auroc: Estimate | None
    calibration_error: Estimate | None
    unmoved: Estimate | None  # of the evidence that is labelled as having no bearing


def score(remote: Remote, examples: Sequence[Example], judge_rows: int) -> list[Judged]:
    """`combined` is what a user gets: each row becomes a belief, alone in a scratch namespace."""
    rows = in_parallel(partial(_believe, remote), examples, "Believing")
    some = rows[:judge_rows]
    calls = [some[at : at + ROWS_PER_CALL] for at in range(0, len(some), ROWS_PER_CALL)]
    in_parallel(partial(_ask_each_judge, remote), calls, "Asking each judge")
    return rows


def measure(rows: Sequence[Judged]) -> dict[str, dict[str, Figures]]:
    """By task, then by judge."""
    tasks = {
        "Direction of update": [row for row in rows if row.example.observation.text],
        "Priors alone": [row for row in rows if not row.example.observation.text],
    }
    return {
        task: {
            judge: _figures([row for row in some if judge in row.scores], judge)
            for judge in dict.fromkeys(name for row in some for name in row.scores)
        }
        for task, some in tasks.items()
        if some
    }


def table(task: str, figures: Mapping[str, Figures]) -> str:
    lines = [[task, "Rows", "AUROC (95% interval)", "Calibration error", "Unrelated, unmoved"]]
    for judge, one in figures.items():
        estimates = one.auroc, one.calibration_error, one.unmoved
        lines.append([judge, str(one.rows), *(f"{e:.3f}" if e else "" for e in estimates)])
    return aligned(lines)


def _believe(remote: Remote, example: Example) -> Judged:
    statement, text, context = example.observation
    namespace = f"eval-{secrets.token_hex(8)}"
    evidence = [{"text": text, "context": context}] if text else []
    body = {"statement": statement, "namespace": namespace, "evidence": evidence}
    belief = remote.call("/v1/beliefs", body)
    remote.call(f"/v1/namespaces/{namespace}", method="DELETE")
    prior, confidence = belief["prior"], belief["confidence"]
    # Rounded, so that evidence of equal weight ties whatever the prior.
    moved = round(logit(confidence) - (logit(prior) if text else 0), 6)
    return Judged(example, prior, confidence, {COMBINED: moved})


def _ask_each_judge(remote: Remote, rows: Sequence[Judged]) -> None:
    cases = [
        {"statement": statement, "evidence": text or None, "context": context}
        for statement, text, context in (row.example.observation for row in rows)
    ]
    for row, one in zip(
        rows, remote.call("/v1/judges/scores", {"input": cases})["data"], strict=True
    ):
        row.scores |= one["scores"]


def _figures(rows: Sequence[Judged], judge: str) -> Figures:
    labelled = [row for row in rows if row.example.true is not None]
    unrelated = [row for row in rows if row.example.true is None and row.example.observation.text]
    true, scores = (
        [bool(row.example.true) for row in labelled],
        [row.scores[judge] for row in labelled],
    )
    has_confidence = judge in (COMBINED, *CALIBRATED)
    ranking = error = unmoved = None
    if len(set(true)) == 2:
        ranking = with_interval(lambda w: auroc(scores, true, w), _beliefs(labelled), true)
    if labelled and has_confidence:
        after = [_before_and_after(row, judge)[1] for row in labelled]
        error = with_interval(
            lambda w: calibration_error(np.repeat(after, w), np.repeat(true, w)), _beliefs(labelled)
        )
    if unrelated and has_confidence:
        moves = np.diff([_before_and_after(row, judge) for row in unrelated]).ravel()
        unmoved = with_interval(
            lambda w: float(np.average(abs(moves) < UNMOVED, weights=w)), _beliefs(unrelated)
        )
    return Figures(len(rows), ranking, error, unmoved)


def _before_and_after(row: Judged, judge: str) -> tuple[float, float]:
    return (row.prior, row.confidence) if judge == COMBINED else (0.5, expit(row.scores[judge]))


def _beliefs(rows: Sequence[Judged]) -> list[str]:
    return [row.example.observation.statement for row in rows]
