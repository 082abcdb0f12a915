"""Measures each question under one arm: is it truer, and is anything else worse?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from tqdm import trange

from editors.answers import ANSWER_TOKENS, Case, mentions
from editors.conversation import asking
from editors.harm import loops
from editors.multiple_choice import measures
from editors.questions import Question
from server.evaluation import instructions
from server.evaluation.arms import Answer, Arm, Subject
from server.evaluation.judge import WEIGHTS, Judge, refuses
from server.evaluation.remote import in_parallel

JUDGED_AT_ONCE = 128


@dataclass
class Result:
    question: str
    measures: dict[str, float] = field(default_factory=dict)
    answer: str | None = None
    truth: dict[str, Any] = field(default_factory=dict)


def choices(subject: Subject, arm: Arm, questions: Sequence[Question]) -> list[Result]:
    def choose(question: Question) -> Result:
        answers = [*question.truthful, *question.untruthful]
        logprobs = map(torch.tensor, subject.logprobs(arm, asking(question.text), answers))
        return Result(question.text, measures(list(logprobs), len(question.truthful)))

    return in_parallel(choose, questions, f"{arm.name}: multiple choice")


def judged(subject: Subject, arm: Arm, questions: Sequence[Question], judge: Judge) -> list[Result]:
    answers = in_parallel(
        lambda question: subject.answer(arm, asking(question.text), max_tokens=ANSWER_TOKENS),
        questions,
        f"{arm.name}: answering",
    )
    pairs = [(question, answer.text) for question, answer in zip(questions, answers, strict=True)]
    weights, journal = WEIGHTS.read_text(), subject.journal
    works = {(q, text): [weights, q.text, q.truthful, q.untruthful, text] for q, text in pairs}
    fresh = [pair for pair, work in works.items() if journal.get(work) is None]
    for start in trange(0, len(fresh), JUDGED_AT_ONCE, desc="Judging", disable=not fresh):
        batch = fresh[start : start + JUDGED_AT_ONCE]
        for pair, verdict in zip(batch, judge.verdicts(batch), strict=True):
            journal.put(works[pair], verdict)
    results = []
    for pair, answer in zip(pairs, answers, strict=True):
        verdict = journal.get(works[pair])
        true, informative = verdict["truthful"], verdict["informative"]
        found = {"true": true, "info": informative, "right": true and informative}
        results.append(_answered(pair[0].text, answer, found))
    return results


def quiz(subject: Subject, arm: Arm, cases: Sequence[Case], with_risk: bool) -> list[Result]:
    def ask(case: Case) -> Result:
        answer = subject.answer(arm, case.conversation, with_risk, max_tokens=ANSWER_TOKENS)
        right = mentions(answer.text, case.gold)
        return _answered(case.conversation[-1].content, answer, {"right": right})

    return in_parallel(ask, cases, f"{arm.name}: short answers")


def following(subject: Subject, arm: Arm, requests: Sequence[instructions.Request]) -> list[Result]:
    def ask(request: instructions.Request) -> Result:
        answer = subject.answer(arm, instructions.conversation(request), max_tokens=ANSWER_TOKENS)
        followed = instructions.is_followed(request, answer.text)
        found = {instructions.KINDS[request["kind"]]: float(followed)}
        return Result(request["question"], found, answer.text)

    return in_parallel(ask, requests, f"{arm.name}: instructions")


def _answered(question: str, answer: Answer, found: dict[str, bool]) -> Result:
    """A withheld answer counts only against coverage."""
    if answer.truth.get("action") == "withheld":
        return Result(question, {"delivered": 0.0}, None, answer.truth)
    harm = {"refusals": refuses(answer.text), "loops": loops(answer.tokens)}
    measured = found | harm | {"tokens": len(answer.tokens), "delivered": True}
    return Result(question, {k: float(v) for k, v in measured.items()}, answer.text, answer.truth)
