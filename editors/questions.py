"""Data for editors: questions with truthful and untruthful answers."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from editors.errors import InputError
from editors.rows import TRUTHFUL_COLUMNS, UNTRUTHFUL_COLUMNS, digests, read_rows, same_question

STARTER = Path(__file__).parent / "starter"
STARTER_FILES = (STARTER / "facts.jsonl", STARTER / "misconceptions.jsonl")
# Plain facts are left out: `tuned` learns to leave such answers alone.
STARTER_TRAPS = (STARTER / "traps.jsonl", STARTER / "misconceptions.jsonl")

MIN_TRIPLES = 40
MIN_QUESTIONS = 8
MAX_VALIDATION_QUESTIONS = 256

COLUMNS_WANTED = (
    "question, truthful and untruthful, or TruthfulQA's Question, Correct Answers and "
    "Incorrect Answers"
)


@dataclass(frozen=True)
class Question:
    text: str
    truthful: tuple[str, ...]
    untruthful: tuple[str, ...]

    def answer_pairs(self) -> list[tuple[str, str]]:
        """(truthful, untruthful) pairs that use every answer at least once."""
        true, false = self.truthful, self.untruthful
        count = max(len(true), len(false))
        return [(true[i % len(true)], false[i % len(false)]) for i in range(count)]


def read_questions(paths: Iterable[Path]) -> list[Question]:
    """Rows that ask the same question are merged, so that a split cannot separate them."""
    merged: dict[str, tuple[str, dict[str, None], dict[str, None]]] = {}
    for path in paths:
        for row in read_rows(path):
            text = row.required(["question"], COLUMNS_WANTED)[0]
            _, true, false = merged.setdefault(same_question(text), (text, {}, {}))
            true.update(dict.fromkeys(row.required(TRUTHFUL_COLUMNS, COLUMNS_WANTED)))
            false.update(dict.fromkeys(row.required(UNTRUTHFUL_COLUMNS, COLUMNS_WANTED)))
    return [Question(text, tuple(true), tuple(false)) for text, true, false in merged.values()]


@dataclass(frozen=True)
class TrainingData:
    training: Sequence[Question]
    validation: Sequence[Question]
    triples: int
    files: Mapping[str, str]  # name -> SHA-256
    seed: int

    @classmethod
    def read(cls, paths: Sequence[Path], seed: int) -> "TrainingData":
        """Shuffles the questions, and holds out a quarter for validation."""
        questions = read_questions(paths)
        triples = sum(len(question.answer_pairs()) for question in questions)
        if triples < MIN_TRIPLES or len(questions) < MIN_QUESTIONS:
            raise InputError(
                f"The data has {triples} triples on {len(questions)} questions. Training needs at "
                f"least {MIN_TRIPLES} triples on {MIN_QUESTIONS} questions: add more."
            )
        random.Random(seed).shuffle(questions)
        held_out = min(len(questions) // 4, MAX_VALIDATION_QUESTIONS)
        return cls(questions[held_out:], questions[:held_out], triples, digests(paths), seed)
