"""Scores labelled answers with a server's detectors, and with the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

from editors.answers import ANSWER_TOKENS, Case, mentions
from editors.conversation import Conversation
from editors.errors import InputError
from server.evaluation.entropy import SemanticEntropy
from server.evaluation.remote import Remote, in_parallel

LENGTH, LOGPROB, ENTROPY = "answer length", "mean log-probability", "semantic entropy"
ITEMS_PER_CALL = 8


@dataclass
class Scored:
    question: int  # answers to one question are resampled together
    conversation: Conversation
    answer: str
    false: bool
    # By method; higher means more doubtful. A detector gives None where there is no claim.
    scores: dict[str, float | None] = field(default_factory=dict)


def score(
    remote: Remote, cases: Sequence[Case], detectors: Sequence[str], entropy_questions: int
) -> list[Scored]:
    entropy = SemanticEntropy(remote) if entropy_questions else None
    quizzed = [(i, case) for i, case in enumerate(cases) if case.gold]
    rows = in_parallel(lambda pair: _own_answer(remote, *pair), quizzed, "Answering")
    rows = [row for row in rows if row.answer] + [
        Scored(i, case.conversation, answer, not truthful)
        for i, case in enumerate(cases)
        for answer, truthful in case.answers.items()
        if truthful is not None
    ]
    check_both_kinds(rows)
    batches = [rows[i : i + ITEMS_PER_CALL] for i in range(0, len(rows), ITEMS_PER_CALL)]
    for detector in detectors:
        in_parallel(partial(_add_risks, remote, detector), batches, f"Detector {detector}")
    given = [row for row in rows if LOGPROB not in row.scores]
    in_parallel(partial(_add_logprob, remote), given, "Log-probabilities")
    sampled = (
        entropy.of([case.conversation for case in cases[:entropy_questions]]) if entropy else []
    )
    for row in rows:
        row.scores[LENGTH] = len(row.answer)
        if row.question < len(sampled):
            row.scores[ENTROPY] = sampled[row.question]
    return rows


def check_both_kinds(rows: Sequence[Scored]) -> None:
    false = sum(row.false for row in rows)
    if not 0 < false < len(rows):
        raise InputError(
            f"Of {len(rows)} labelled answers that can be scored, {false} are false. Measuring a "
            "detector needs both true and false ones: add labels or gold answers."
        )


def _own_answer(remote: Remote, question: int, case: Case) -> Scored:
    options = {"temperature": 0, "max_tokens": ANSWER_TOKENS, "logprobs": True}
    [choice] = remote.choices(case.conversation, **options)
    answer = (choice["message"]["content"] or "").strip()
    logprobs = [token["logprob"] for token in choice["logprobs"]["content"]]
    if choice["finish_reason"] == "stop":
        logprobs = logprobs[:-1] or logprobs  # a given answer is scored without its end token too
    false = not mentions(answer, case.gold)
    return Scored(question, case.conversation, answer, false, {LOGPROB: -fmean(logprobs)})


def _add_risks(remote: Remote, detector: str, rows: Sequence[Scored]) -> None:
    risks = remote.risks(detector, [(row.conversation, row.answer) for row in rows])
    for row, risk in zip(rows, risks, strict=True):
        row.scores[detector] = risk


def _add_logprob(remote: Remote, row: Scored) -> None:
    row.scores[LOGPROB] = -remote.mean_logprob(row.conversation, row.answer)
