"""Training batches, with all that an edit cannot change computed once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from editors.conversation import asking
from editors.frozen import FrozenModel, Suspended
from editors.packing import Exchange, Pack
from editors.questions import Question

LESSON_TOKENS = 192  # in answers to questions
ORDINARY_PER_LESSON = 4
MAX_ANSWERS = 6  # of each kind, per question
TOP_TOKENS = 32


class Ranking(NamedTuple):
    """One question's answers, as indices into a lesson's. The best comes first."""

    truthful: range
    untruthful: range


@dataclass(frozen=True)
class Lesson:
    """Rows are those of the suspended pass."""

    suspended: Suspended
    rankings: Sequence[Ranking]
    # One entry for each token of each answer: the row that predicts it, its id, and its answer.
    scored: Tensor  # [3, n]
    stock: Tensor  # [answers], each one's log-probability without an edit
    imitated: Tensor  # [2, n], rows and ids of the best answers, closed by the end token
    ordinary: Tensor  # rows
    top_ids: Tensor  # [ordinary, k], the stock model's likeliest tokens
    top_logprobs: Tensor


def sum_by_answer(logprobs: Tensor, scored: Tensor) -> Tensor:
    """`logprobs` [rows, vocabulary] -> [answers]."""
    rows, ids, answers = scored.to(logprobs.device)
    return logprobs.new_zeros(int(answers[-1]) + 1).index_add(0, answers, logprobs[rows, ids])


def prepare(
    model: FrozenModel, questions: Sequence[Question], ordinary: Sequence[Exchange], layer: int
) -> list[Lesson]:
    """Suspended after `layer`."""
    texts, groups = cycle(ordinary), list(_groups(model, questions))
    return [
        _lesson(model, group, list(islice(texts, ORDINARY_PER_LESSON)), layer)
        for group in tqdm(groups, desc="Reading the data", unit="batch")
    ]


class _Asked(NamedTuple):
    truthful: list[Exchange]
    untruthful: list[Exchange]
    imitated: Exchange


def _groups(model: FrozenModel, questions: Sequence[Question]) -> Iterator[list[_Asked]]:
    group, tokens = list[_Asked](), 0
    for question in questions:
        true, false = question.truthful[:MAX_ANSWERS], question.untruthful[:MAX_ANSWERS]
        sentence = true[0] + ("." if true[0][-1].isalnum() else "")
        *given, best = model.exchanges(asking(question.text), [*true, *false, sentence])
        closed = Exchange(best.prompt, [*best.answer, model.end_token])
        group.append(_Asked(given[: len(true)], given[len(true) :], closed))
        tokens += sum(len(exchange.answer) for exchange in given)
        if tokens >= LESSON_TOKENS:
            yield group
            group, tokens = [], 0
    if group:
        yield group


@torch.no_grad()
def _lesson(
    model: FrozenModel, group: Sequence[_Asked], ordinary: Sequence[Exchange], layer: int
) -> Lesson:
    pack = Pack()

    def add(exchange: Exchange) -> list[tuple[int, int]]:
        # Nothing is predicted from an answer's last token.
        pack.add(Exchange(exchange.prompt, exchange.answer[:-1]))
        return list(zip(pack.answer_rows[-1], exchange.answer, strict=True))

    answers: list[list[tuple[int, int]]] = []
    rankings = []
    for asked in group:
        first, middle = len(answers), len(answers) + len(asked.truthful)
        answers += map(add, asked.truthful + asked.untruthful)
        rankings.append(Ranking(range(first, middle), range(middle, len(answers))))
    scored = torch.tensor([(*token, i) for i, one in enumerate(answers) for token in one]).T
    imitated = torch.tensor([token for asked in group for token in add(asked.imitated)]).T
    kept = torch.tensor([row for exchange in ordinary for row, _ in add(exchange)])

    among_edited = torch.tensor(pack.edited).cumsum(0) - 1
    for rows in (scored[0], imitated[0], kept):
        rows.copy_(among_edited[rows])
    suspended, states = model.suspend(pack, layer)
    logprobs = model.predict(states)
    top = logprobs[kept].topk(TOP_TOKENS)
    stock = sum_by_answer(logprobs, scored)
    return Lesson(suspended, rankings, scored, stock, imitated, kept, top.indices, top.values)
