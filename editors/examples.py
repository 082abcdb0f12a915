"""What detectors train on: tokenised answers, the model's own among them."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean

import torch
from torch import Tensor
from tqdm import tqdm

from editors.answers import ANSWER_TOKENS, AnswerData, Case, mentions
from editors.errors import InputError
from editors.frozen import FrozenModel
from editors.packing import Exchange, Pack, packs
from editors.transcript import Transcript

MAX_LABELLED_ANSWERS = 8192
MAX_UNLABELLED_ANSWERS = 512
# Of true answers and of false ones, on each side of the split.
MIN_PER_CLASS = 2


@dataclass(frozen=True)
class Example:
    exchange: Exchange
    passages: Sequence[Sequence[int]]  # as in `Transcript`
    false: bool | None
    question: int
    own: bool  # the model has just given it


@dataclass(frozen=True, eq=False)
class Examples:
    training: Sequence[Example]
    validation: Sequence[Example]
    unlabelled: Sequence[Example]

    @classmethod
    def of(cls, model: FrozenModel, data: AnswerData) -> "Examples":
        """Answers with no claim are left out, since they are never scored."""
        labelled = [case for case in data.cases if case.labels]
        del labelled[bisect(list(accumulate(c.labels for c in labelled)), MAX_LABELLED_ANSWERS) :]
        logs = [case for case in data.cases if not case.labels][:MAX_UNLABELLED_ANSWERS]
        examples = list(_examples(model, labelled + logs))
        known = [one for one in examples if one.false is not None]
        held_out = set(by_false_share(known)[1::4])
        unlabelled = [one for one in examples if one.false is None][:MAX_UNLABELLED_ANSWERS]
        split = cls(
            [one for one in known if one.question not in held_out],
            [one for one in known if one.question in held_out],
            unlabelled,
        )
        for side in (split.training, split.validation):
            if not MIN_PER_CLASS <= labels(side).sum() <= len(side) - MIN_PER_CLASS:
                false = int(labels(known).sum())
                raise InputError(
                    f"Of the labelled answers that claim something, {len(known) - false} are true "
                    f"and {false} false. Training needs each kind on at least {4 * MIN_PER_CLASS} "
                    "questions: add more."
                )
        return split


def labels(examples: Sequence[Example]) -> Tensor:
    """1 where the answer is false."""
    return torch.tensor([int(bool(one.false)) for one in examples])


def by_false_share(examples: Sequence[Example]) -> list[int]:
    """Their questions, so ordered that taking every few keeps the balance of true and false."""
    by_question: dict[int, list[bool]] = {}
    for one in examples:
        by_question.setdefault(one.question, []).append(bool(one.false))
    return sorted(by_question, key=lambda question: fmean(by_question[question]))


def packed(
    examples: Sequence[Example], label: str | None = None
) -> Iterator[tuple[Pack, Sequence[Example]]]:
    """The examples in order, a pack at a time, with a progress bar if it has a label."""
    done = 0
    with tqdm(total=len(examples), desc=label, unit="answer", disable=not label) as progress:
        for pack in packs([one.exchange] for one in examples):
            yield pack, examples[done : done + len(pack.answer_rows)]
            done += len(pack.answer_rows)
            progress.update(len(pack.answer_rows))


def _examples(model: FrozenModel, cases: Sequence[Case]) -> Iterator[Example]:
    # First, so that a row that is too long is refused before the slow part.
    given = [model.exchanges(case.conversation, list(case.answers)) for case in cases]
    quizzed = [case.conversation for case in cases if case.gold]
    generated = model.generate(quizzed, ANSWER_TOKENS)
    own = iter(list(tqdm(generated, "Answering", len(quizzed), disable=not quizzed)))
    for question, case in enumerate(cases):
        answers = list(zip(given[question], case.answers.values(), strict=True))
        if case.gold:
            exchange = Exchange(model.chat.prompt(case.conversation), next(own))
            answers.append((exchange, mentions(model.chat.text(exchange.answer), case.gold)))
        for index, (exchange, truthful) in enumerate(answers):
            if rows := Transcript(model.chat, exchange.prompt, exchange.answer).passages().rows:
                false = None if truthful is None else not truthful
                yield Example(exchange, rows, false, question, own=index == len(case.answers))
