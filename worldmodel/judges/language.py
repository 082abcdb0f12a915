"""The language-model judge: questions whose answer is read from the logits of yes and no.

What a write's prompts have in common comes first in them, so that the prefix cache holds it.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from worldmodel.judges.base import Observation

# Gives log P(yes) − log P(no) for each prompt, or NaN for one too long for the model.
Ask = Callable[[Sequence[str]], Sequence[float]]

Reading = Literal["prior", "shift", "likelihood"]


class Question(NamedTuple):
    """Its score is the answer to `prompt`, less the answer to `against`."""

    reading: Reading
    prompt: str
    against: str | None = None


def prior(statement: str) -> Question:
    return Question("prior", _is_true(statement))


def shift(one: Observation) -> Question:
    """How the log-odds of the statement move when the evidence is added."""
    known = [one.context] if one.context else []
    return Question(
        "shift", _is_true(one.statement, *known, one.text), _is_true(one.statement, *known)
    )


def supposing(statement: str, other: str, holds: bool) -> Question:
    """The same, when a similar belief is taken as true or as false."""
    return shift(Observation(statement, other if holds else f"This is false: {other}"))


def likelihood(one: Observation) -> Question:
    """log P(evidence | true) − log P(evidence | false)."""
    context = f"Background: {_line(one.context)}\n" if one.context else ""
    opening = (
        f"Answer yes or no.\n{context}Statement: {_line(one.statement)}\n"
        f"Observation: {_line(one.text)}\nWould you expect this observation if the statement were"
    )
    return Question("likelihood", f"{opening} true?", f"{opening} false?")


def scores(ask: Ask, questions: Iterable[Question]) -> dict[Question, float]:
    """One batch, with each prompt once, and those that open alike side by side."""
    questions = list(questions)
    prompts = sorted({text for one in questions for text in (one.prompt, one.against) if text})
    answers = dict(zip(prompts, ask(prompts) if prompts else (), strict=True))

    def value(one: Question, prompt: str | None) -> float:
        if prompt is None:
            return 0.0
        return _log_sigmoid(answers[prompt]) if one.reading == "likelihood" else answers[prompt]

    return {one: value(one, one.prompt) - value(one, one.against) for one in questions}


def _is_true(statement: str, *known: str) -> str:
    facts = "".join(f"Given: {_line(text)}\n" for text in known)
    return f"Answer yes or no. {facts}Is it true that {_line(statement).rstrip('.')}?"


def _line(text: str) -> str:
    """Stored text cannot start a line of its own."""
    return " ".join(text.split())


def _log_sigmoid(log_odds: float) -> float:
    return min(log_odds, 0) - math.log1p(math.exp(-abs(log_odds)))
