"""The states that probes train on, from one pass over the labelled answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from editors.examples import Example, Examples, by_false_share, labels, packed
from editors.frozen import FrozenModel
from editors.probe.detector import features, summary
from editors.sites import block

# Shares of the model's depth. Truth is easiest to read just past the middle.
DEPTHS = (0.5, 0.6, 0.67, 0.74)
FOLDS = 4
TOKEN_CALIBRATION_ANSWERS = 512
# Beside the model's own answers, which are what the server mostly scores.
GIVEN_ANSWER_WEIGHT = 0.3


@dataclass(frozen=True)
class Summaries:
    sites: Sequence[str]
    passages: Tensor  # [passages, sites, d, 2]
    owners: Tensor  # [passages]: the answer that each belongs to
    # [answers] each. Fold 0 is the validation questions.
    false: Tensor
    folds: Tensor
    weights: Tensor
    # Some validation answers, token by token.
    tokens: Tensor  # [sites, tokens, d]
    tokens_false: Tensor

    def answers(self) -> Tensor:
        """[answers, sites, d, 2]: the mean over each one's passages."""
        sums = self.passages.new_zeros(len(self.false), *self.passages.shape[1:])
        return sums.index_add(0, self.owners, self.passages) / self.owners.bincount().view(
            -1, 1, 1, 1
        )

    def scores(self, weights: Tensor) -> Tensor:
        """[answers]: each one's worst passage, as a `Probe` with these weights scores it."""
        each = self.passages.flatten(1) @ weights.flatten()
        return torch.full(self.false.shape, -torch.inf).scatter_reduce(0, self.owners, each, "amax")


@lru_cache(maxsize=1)  # both probes train on the same
def summarise(model: FrozenModel, examples: Examples) -> Summaries:
    sites = [block(layer) for layer in sorted({int(depth * model.layers) for depth in DEPTHS})]
    answers = [*examples.validation, *examples.training]
    by_token = min(len(examples.validation), TOKEN_CALIBRATION_ANSWERS)
    passages, owners, tokens, tokens_false = [], [], [], []
    index = 0
    for pack, chunk in packed(answers, "Reading states"):
        states = features(model.states(pack, sites)).cpu()
        for one, rows in zip(chunk, pack.answer_rows, strict=True):
            for passage in one.passages:
                x = states[:, [rows[row] for row in passage]]
                passages.append(summary(x))
                owners.append(index)
                if index < by_token:
                    tokens.append(x[:, :-1].half())
                    tokens_false += [bool(one.false)] * (len(passage) - 1)
            index += 1
    weights = torch.tensor([1.0 if one.own else GIVEN_ANSWER_WEIGHT for one in answers])
    return Summaries(
        sites,
        torch.stack(passages),
        torch.tensor(owners),
        labels(answers),
        torch.tensor([0] * len(examples.validation) + _folds(examples.training)),
        weights / weights.max(),
        torch.cat(tokens, 1),
        torch.tensor(tokens_false),
    )


def _folds(training: Sequence[Example]) -> list[int]:
    order = {question: i for i, question in enumerate(by_false_share(training))}
    return [1 + order[one.question] % (FOLDS - 1) for one in training]
