"""Fits TSV: picks a block and a strength, then trains on exemplars and on pseudo-labels."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from editors.base import Fit
from editors.calibration import auroc, platt, validation_figures
from editors.examples import Example, Examples, labels, packed
from editors.frozen import FrozenModel
from editors.tsv.modules import TsvDetector
from editors.tsv.separator import BATCH_ANSWERS, Batch, Separator, batches, class_means
from editors.tsv.transport import most_confident, sinkhorn

# As shares of the model's depth: the blocks tried for the vector, and the block that is read.
DEPTHS = (0.2, 0.33, 0.47)
READ_DEPTH = 0.67
STRENGTHS = (15.0, 50.0, 5.0)
SEARCH_EXEMPLARS = 64
SEARCH_VALIDATION = 192
SEARCH_STEPS = 32
MAX_EXEMPLARS = 1536
CONFIDENT_ANSWERS = 128
PSEUDO_EPOCHS = 2

# The paper does not steer generation with the vector, so validation picks its sign and size.
SETTINGS = [{"alpha": torch.tensor(alpha)} for alpha in (-0.25, -0.05, 0.05, 0.25)]


def fit(model: FrozenModel, examples: Examples) -> Fit:
    trainer = Trainer(model, examples)
    separator = trainer.first_phase()
    if examples.unlabelled:
        separator = max(separator, trainer.second_phase(separator), key=trainer.validate)
    return trainer.finish(separator)


class Trainer:
    def __init__(self, model: FrozenModel, examples: Examples) -> None:
        self.model, self.examples = model, examples
        self.layers = sorted({int(depth * model.layers) for depth in DEPTHS})
        self.exemplars = _mixed_first(examples.training)[:MAX_EXEMPLARS]
        self.targets = F.one_hot(labels(self.exemplars), 2).float()
        self.checked = _mixed_first(examples.validation)[:SEARCH_VALIDATION]
        self.few = batches(model, self.exemplars[:SEARCH_EXEMPLARS], self.layers)
        self.validation = batches(model, self.checked, self.layers)
        self.aurocs: dict[Separator, float] = {}
        layer, zeros = self.layers[-1], torch.zeros(2, model.width, device=model.device)
        blank = Separator(layer, int(READ_DEPTH * model.layers), 0.0, zeros[0], zeros)
        means = class_means(
            blank.embed_all(model, self.few[layer]), self.targets[:SEARCH_EXEMPLARS]
        )
        self.no_vector = replace(blank, prototypes=means)

    def first_phase(self) -> Separator:
        """Tries each block on a few exemplars, then each strength at the best, then uses all."""

        def attempt(layer: int, strength: float) -> Separator:
            start = replace(self.no_vector, layer=layer, strength=strength)
            targets = self.targets[:SEARCH_EXEMPLARS]
            return start.trained(self.model, self.few[layer], targets, SEARCH_STEPS)

        best = max((attempt(layer, STRENGTHS[0]) for layer in self.layers), key=self.validate)
        best = max(best, *(attempt(best.layer, s) for s in STRENGTHS[1:]), key=self.validate)
        if len(self.exemplars) <= SEARCH_EXEMPLARS:
            return best
        data = self._batches(self.exemplars, best)
        return max(best, best.trained(self.model, data, self.targets, len(data)), key=self.validate)

    def second_phase(self, separator: Separator, filtered: bool = True) -> Separator:
        """Trains on, with unlabelled answers under the labels that optimal transport gives them."""
        pool, prior = self.examples.unlabelled, self.targets.mean(0)
        predicted = separator.log_probabilities(self.model, self._batches(pool, separator))
        soft = sinkhorn(predicted, prior)
        kept = torch.arange(len(pool))
        if filtered:
            kept = most_confident(soft, predicted, prior, min(CONFIDENT_ANSWERS, len(pool) // 2))
        joined = [*self.exemplars, *(pool[i] for i in kept.tolist())]
        order = torch.randperm(len(joined), generator=torch.Generator().manual_seed(0))
        data = self._batches([joined[i] for i in order.tolist()], separator)
        steps = PSEUDO_EPOCHS * min(len(data), 2 * CONFIDENT_ANSWERS // BATCH_ANSWERS)
        targets = torch.cat([self.targets, soft[kept]])[order]
        return separator.trained(self.model, data, targets, steps)

    def validate(self, separator: Separator) -> float:
        if separator not in self.aurocs:
            truthful, false = separator.log_probabilities(
                self.model, self.validation[separator.layer]
            ).T
            self.aurocs[separator] = auroc(false - truthful, labels(self.checked))
        return self.aurocs[separator]

    def finish(self, separator: Separator) -> Fit:
        """Calibrates on every validation answer, scored as the server will score it."""
        fit = separator.fit()
        scores = served_scores(self.model, fit, self.examples.validation)
        false = labels(self.examples.validation)
        calibration = platt(scores, false)
        metrics = {
            **validation_figures(scores, false, calibration),
            "layer": separator.layer,
            "lambda": separator.strength,
        }
        return Fit(fit.sites, {**fit.tensors, "calibration": calibration}, metrics, SETTINGS)

    def _batches(self, examples: Sequence[Example], separator: Separator) -> list[Batch]:
        return batches(self.model, examples, [separator.layer])[separator.layer]


def served_scores(model: FrozenModel, fit: Fit, examples: Sequence[Example]) -> Tensor:
    detector = TsvDetector(fit.sites, fit.tensors)
    steering = detector.steering().to(model.device, model.dtype)
    scores = []
    with model.tapping(steering.sites, lambda x, site: x + steering.delta(x, site)):
        for pack, chunk in packed(examples, "Scoring with TSV"):
            readings = detector.read(model.states(pack, detector.reads).float().cpu())
            for one, rows in zip(chunk, pack.answer_rows, strict=True):
                scores.append(detector.score(readings[rows], one.passages))
    return torch.stack(scores)


def _mixed_first(examples: Sequence[Example]) -> list[Example]:
    """In order, except that the first two are a true answer and a false one."""
    firsts = [next(one for one in examples if one.false == kind) for kind in (False, True)]
    return firsts + [one for one in examples if all(one is not first for first in firsts)]
