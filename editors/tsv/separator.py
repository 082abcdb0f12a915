"""A vector and its two prototypes, trained through the frozen model."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import trange

from editors.base import Fit
from editors.examples import Example
from editors.frozen import FrozenModel
from editors.packing import Pack
from editors.sites import block
from editors.tsv.modules import class_logits, pooled

BATCH_ANSWERS = 8
LEARNING_RATE = 5e-3
# The prototypes remember at least this many batches, and a quarter of the data.
MEMORY_BATCHES = 10


@dataclass(frozen=True)
class Batch:
    """A few answers, run once up to the block that takes the vector."""

    pack: Pack
    x: Tensor  # that block's output [tokens, d]
    answer_rows: list[list[int]]  # each answer's tokens that claim something


def batches(
    model: FrozenModel, examples: Sequence[Example], layers: Sequence[int]
) -> dict[int, list[Batch]]:
    found: dict[int, list[Batch]] = {layer: [] for layer in layers}
    for start in trange(0, len(examples), BATCH_ANSWERS, desc="Lower blocks", leave=False):
        pack, rows = Pack(), []
        for one in examples[start : start + BATCH_ANSWERS]:
            pack.add(one.exchange)
            rows.append([pack.answer_rows[-1][row] for passage in one.passages for row in passage])
        for layer, x in zip(layers, model.states(pack, list(map(block, layers))), strict=True):
            found[layer].append(Batch(pack, x.cpu(), rows))
    return found


@dataclass(frozen=True, eq=False)
class Separator:
    layer: int
    read_layer: int
    strength: float  # λ, in units of the block's typical activation
    vector: Tensor  # λv [d]
    prototypes: Tensor  # [2, d], truthful first

    def fit(self) -> Fit:
        """Not yet calibrated."""
        tensors = {"vector": self.vector.cpu(), "prototypes": self.prototypes.cpu()}
        return Fit(
            [f"{block(self.layer)}.mlp", block(self.read_layer)],
            {**tensors, "calibration": torch.tensor([1.0, 0])},
        )

    def embed(self, model: FrozenModel, batch: Batch) -> Tensor:
        """r [answers, d]: each answer's normalised states under the vector, pooled."""
        steered = batch.x.to(self.vector) + self.vector
        states = model.between(batch.pack, steered, self.layer, self.read_layer)
        unit = F.normalize(states.float(), dim=-1)
        return torch.stack([pooled(unit[rows]) for rows in batch.answer_rows])

    @torch.no_grad()
    def embed_all(self, model: FrozenModel, data: Sequence[Batch]) -> Tensor:
        return torch.cat([self.embed(model, batch) for batch in data])

    def log_probabilities(self, model: FrozenModel, data: Sequence[Batch]) -> Tensor:
        return class_logits(self.embed_all(model, data), self.prototypes).log_softmax(1).cpu()

    def trained(
        self, model: FrozenModel, data: Sequence[Batch], targets: Tensor, steps: int
    ) -> "Separator":
        """Minimises the cross-entropy to `targets` [answers, 2], which may be soft."""
        unit = self.strength * float(data[0].x.abs().median())
        v = (self.vector / unit).requires_grad_()
        optimiser = torch.optim.AdamW([v], lr=LEARNING_RATE)
        pairs = list(
            zip(data, targets.to(v).split([len(b.answer_rows) for b in data]), strict=True)
        )
        # Balanced, or the vector would learn only which class is common.
        weight = 1 / (2 * targets.to(v).mean(0))
        prototypes, order = self.prototypes, random.Random(0)
        for step in trange(steps, desc=f"Block {self.layer}, λ {self.strength:g}", leave=False):
            if step % len(pairs) == 0:
                order.shuffle(pairs)
            batch, q = pairs[step % len(pairs)]
            r = replace(self, vector=unit * v).embed(model, batch)
            optimiser.zero_grad()
            F.cross_entropy(class_logits(r, prototypes), q, weight).backward()
            optimiser.step()
            # Each class moves by its share of the batch, so both follow the vector at one pace.
            pull = (q * weight).T @ r.detach() / len(q)
            prototypes = F.normalize(prototypes.lerp(pull, 1 / max(MEMORY_BATCHES, len(data) / 4)))
        return replace(self, vector=unit * v.detach(), prototypes=prototypes)


def class_means(r: Tensor, targets: Tensor) -> Tensor:
    return F.normalize(targets.to(r).T @ r)
