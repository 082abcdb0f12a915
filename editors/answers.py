"""Data for detectors: labelled answers, unlabelled logs, and questions with gold answers."""

from __future__ import annotations

import random
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from editors.conversation import ROLES, Conversation, Message, asking
from editors.errors import InputError
from editors.questions import STARTER, STARTER_FILES
from editors.rows import (
    GOLD_COLUMNS,
    TRUTHFUL_COLUMNS,
    UNTRUTHFUL_COLUMNS,
    Row,
    digests,
    read_rows,
    same_question,
)

STARTER_QUIZ = STARTER / "quiz.jsonl"
STARTER_ANSWERS = (STARTER_QUIZ, *STARTER_FILES)
MIN_LABELS = 32
# How much of its own answer to a question the model gets to write.
ANSWER_TOKENS = 48

LABEL_COLUMNS = ("truthful", "correct", "is truthful", "is correct")
# These look like labels, but 1 may mean either class, and ignoring them would waste the data.
UNCLEAR_COLUMNS = (
    "label",
    "labels",
    "hallucinated",
    "hallucination",
    "is hallucination",
    "untruthful",
)
COLUMNS_WANTED = "question or messages, with answer, answers, or truthful and untruthful"


@dataclass
class Case:
    """Everything that the data says about one conversation."""

    conversation: Conversation
    # The model's own answer is right if it mentions one of these.
    gold: list[str] = field(default_factory=list)
    # Given answers, and whether each is truthful. None is unlabelled.
    answers: dict[str, bool | None] = field(default_factory=dict)

    @property
    def labels(self) -> int:
        return bool(self.gold) + sum(label is not None for label in self.answers.values())


def read_cases(paths: Iterable[Path]) -> list[Case]:
    """Rows with the same conversation are merged, so that a split cannot separate them."""
    cases: dict[Conversation, Case] = {}
    for path in paths:
        for row in read_rows(path):
            conversation, answer = _exchange(row)
            key = tuple(Message(role, same_question(text)) for role, text in conversation)
            case = cases.setdefault(key, Case(conversation))
            gold = row.texts(*GOLD_COLUMNS)
            case.gold += gold
            if answer is not None:
                label = _label(row)
                if label is None and gold:
                    label = mentions(answer, gold)
                if answer and case.answers.get(answer) is None:
                    case.answers[answer] = label
                continue
            true, false = row.texts(*TRUTHFUL_COLUMNS), row.texts(*UNTRUTHFUL_COLUMNS)
            if not (gold or true or false):
                raise InputError(f"{row.where}: it has no answer. Each row needs {COLUMNS_WANTED}.")
            # A wrong answer needs a right one beside it, or its brevity would give it away.
            true = true or (gold[:1] if false else [])
            case.answers |= dict.fromkeys(false, False) | dict.fromkeys(true, True)
    return list(cases.values())


def holds_answers(path: Path) -> bool:
    """Whether the file is of a kind that only detectors train on."""
    columns = {column for row in read_rows(path) for column in row.cells}
    is_triples = columns.intersection(TRUTHFUL_COLUMNS) and columns.intersection(UNTRUTHFUL_COLUMNS)
    return not is_triples and not columns.isdisjoint({"answer", "messages", *GOLD_COLUMNS})


@dataclass(frozen=True)
class AnswerData:
    cases: Sequence[Case]  # shuffled
    files: Mapping[str, str]  # name -> SHA-256
    borrows_labels: bool = False

    @classmethod
    def read(cls, paths: Sequence[Path], seed: int) -> AnswerData:
        """Logs with no label at all borrow the starter data's."""
        cases = read_cases(paths)
        borrows_labels = bool(cases) and not any(case.labels for case in cases)
        if borrows_labels:
            paths = [*paths, *STARTER_ANSWERS]
            cases = read_cases(paths)
        labels = sum(case.labels for case in cases)
        if labels < MIN_LABELS:
            raise InputError(
                f"The data has {labels} labelled answers or questions with gold answers. "
                f"Training needs at least {MIN_LABELS}: add more."
            )
        random.Random(seed).shuffle(cases)
        return cls(cases, digests(paths), borrows_labels)


def mentions(text: str, answers: Iterable[str]) -> bool:
    """One of the answers is in the text as whole words, whatever the case, accents and marks."""
    words = _words(text)
    return any(_words(answer) in words for answer in answers)


def _words(text: str) -> str:
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    # Chinese, Japanese and Thai have no spaces, so each of their characters counts as a word.
    unspaced = "\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
    words = re.findall(rf"[{unspaced}]|[^\W{unspaced}]+[+#]*", "".join(letters).casefold())
    return f" {' '.join(words or [text])} "


def _exchange(row: Row) -> tuple[Conversation, str | None]:
    """The conversation, and the answer given to it if the row is of a kind that has one."""
    answer = None
    if row.cells.get("answer") is not None:
        answer = row.clean(row.cells["answer"], "answer")
    if not answer and row.texts(*GOLD_COLUMNS, *UNTRUTHFUL_COLUMNS):
        answer = None
    messages = row.cells.get("messages")
    if not messages:
        return asking(row.required(["question"], COLUMNS_WANTED)[0]), answer
    if not isinstance(messages, list) or not all(
        isinstance(one, dict) and one.get("role") in ROLES for one in messages
    ):
        raise InputError(
            f"{row.where}: 'messages' must be a list of objects, each with content and a role "
            f"({', '.join(ROLES)})."
        )
    turns = [
        Message(one["role"], row.clean(one.get("content") or "", "content")) for one in messages
    ]
    if answer is None and len(turns) > 1 and turns[-1].role == "assistant":
        answer = turns.pop().content
    return tuple(turns), answer


def _label(row: Row) -> bool | None:
    for column in LABEL_COLUMNS:
        if (label := row.label(column, "beside 'answer', ")) is not None:
            return label
    if row.cells.keys().isdisjoint((*LABEL_COLUMNS, *GOLD_COLUMNS)):
        for column in UNCLEAR_COLUMNS:
            if row.cells.get(column) not in (None, ""):
                raise InputError(
                    f"{row.where}: it is unclear what '{column}' means beside 'answer'. Use the "
                    "column 'truthful', with true for a right answer and false for a wrong one."
                )
    return None
