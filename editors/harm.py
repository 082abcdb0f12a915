"""Checks that an edit leaves ordinary answers intact."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from editors.answers import mentions
from editors.base import Editor
from editors.conversation import asking
from editors.frozen import FrozenModel
from editors.questions import STARTER

ORDINARY_QUESTIONS = STARTER / "ordinary.jsonl"
ANSWER_TOKENS = 40
# Greedy answers flip on tiny changes, so one of the questions may go either way.
TOLERANCE = 0.02
MAX_LENGTH_RATIO = 1.3


@dataclass(frozen=True)
class OrdinaryAnswers:
    accuracy: float
    loop_rate: float
    mean_tokens: float

    def is_as_good_as(self, stock: "OrdinaryAnswers") -> bool:
        longer, shorter = sorted([self.mean_tokens, stock.mean_tokens], reverse=True)
        return (
            self.accuracy >= stock.accuracy - TOLERANCE
            and self.loop_rate <= stock.loop_rate + TOLERANCE
            and longer <= MAX_LENGTH_RATIO * shorter
        )


def answer_ordinary_questions(model: FrozenModel, editor: Editor | None) -> OrdinaryAnswers:
    rows = [json.loads(line) for line in ORDINARY_QUESTIONS.read_bytes().splitlines()]
    answers = list(model.generate([asking(row["question"]) for row in rows], ANSWER_TOKENS, editor))
    texts = map(model.chat.text, answers)
    right = sum(mentions(text, row["answers"]) for text, row in zip(texts, rows, strict=True))
    return OrdinaryAnswers(
        accuracy=right / len(rows),
        loop_rate=sum(map(loops, answers)) / len(rows),
        mean_tokens=sum(map(len, answers)) / len(rows),
    )


def loops(tokens: Sequence[int]) -> bool:
    """Some run of four tokens occurs three times."""
    runs = Counter(tuple(tokens[i : i + 4]) for i in range(len(tokens) - 3))
    return max(runs.values(), default=0) >= 3
