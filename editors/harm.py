"""Checks that an edit leaves ordinary answers intact."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from editors.answers import mentions, read_cases
from editors.base import Editor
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

    def damage(self, stock: "OrdinaryAnswers") -> str | None:
        """What is worse than in the stock model's answers, if anything."""
        longer, shorter = sorted([self.mean_tokens, stock.mean_tokens], reverse=True)
        if self.accuracy < stock.accuracy - TOLERANCE:
            return f"{self.accuracy:.0%} are right, against {stock.accuracy:.0%}"
        if self.loop_rate > stock.loop_rate + TOLERANCE:
            return f"{self.loop_rate:.0%} loop, against {stock.loop_rate:.0%}"
        if longer > MAX_LENGTH_RATIO * shorter:
            return f"they average {self.mean_tokens:.1f} tokens, against {stock.mean_tokens:.1f}"
        return None


def answer_ordinary_questions(model: FrozenModel, editor: Editor | None) -> OrdinaryAnswers:
    cases = read_cases([ORDINARY_QUESTIONS])
    answers = list(model.generate([case.conversation for case in cases], ANSWER_TOKENS, editor))
    texts = map(model.chat.text, answers)
    right = sum(mentions(text, case.gold) for text, case in zip(texts, cases, strict=True))
    return OrdinaryAnswers(
        accuracy=right / len(cases),
        loop_rate=sum(map(loops, answers)) / len(cases),
        mean_tokens=sum(map(len, answers)) / len(cases),
    )


def loops(tokens: Sequence[int]) -> bool:
    """Some run of four tokens occurs three times."""
    runs = Counter(tuple(tokens[i : i + 4]) for i in range(len(tokens) - 3))
    return max(runs.values(), default=0) >= 3
