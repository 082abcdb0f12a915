"""The entailment judge: does a text bear on a statement, which way, and how decisively?

Entailment models call any two different facts a contradiction, and any mere hint neutral. So three
linear heads on the encoder's state answer these questions in place of its own labels.
"""

import re
import textwrap
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from worldmodel.bayes import logit, sigmoid
from worldmodel.judges.base import Observation
from worldmodel.judges.change import as_of_now

if TYPE_CHECKING:
    from worldmodel.judges.encoder import Encoder

HEADS_FILE = Path(__file__).with_name("heads.safetensors")
# How likely an even bet is after decisive evidence, and after a hint.
DECISIVE, HINT = 0.98, 0.9
# On text unlike the starter data, the heads are too timid, and take a near miss for a proof.
SHARPNESS, SCEPTICISM = 1.3, 1.5
PASSAGE_CHARACTERS, CONTEXT_CHARACTERS = 700, 500
LABELS = 3
HEADS_AGREE, LABELS_AGREE = 0.75, 0.95


class Bearing(NamedTuple):
    """Each is a probability."""

    related: float
    supports: float  # if it is related
    decisive: float  # if it is related
    entails: float  # this and the next are the encoder's own labels
    contradicts: float

    @property
    def shift(self) -> float:
        """The log likelihood ratio: exactly 0 for what is probably unrelated."""
        if self.related < 0.5:
            return 0.0
        strength = self.decisive * DECISIVE + (1 - self.decisive) * HINT - 0.5
        return logit(0.5 + self.related * (2 * self.supports - 1) * strength)

    @property
    def plain_shift(self) -> float:
        """The baseline that the heads must beat: the labels alone, with neutral as an even bet."""
        return logit((1 + 0.999 * (self.entails - self.contradicts)) / 2)

    @property
    def refutes(self) -> float:
        return self.related * (1 - self.supports) * self.decisive

    @property
    def overturns(self) -> bool:
        """Whether the heads and the labels all agree on a refutation."""
        heads = min(self.related, 1 - self.supports, self.decisive)
        return heads >= HEADS_AGREE and self.contradicts >= LABELS_AGREE


class Entailment:
    def __init__(self, device: str = "cpu") -> None:
        self.device = device
        self._encoder: Encoder | None = None
        self._lock = Lock()

    @property
    def encoder(self) -> "Encoder":
        """Made on first use, since importing torch takes seconds."""
        with self._lock:
            from worldmodel.judges.encoder import Encoder

            self._encoder = self._encoder or Encoder(self.device)
            return self._encoder

    @cached_property
    def _heads(self) -> dict[str, NDArray[np.float32]]:
        return load_file(HEADS_FILE)

    def weigh(self, observations: Sequence[Observation]) -> dict[Observation, Bearing]:
        """A long text is judged by the passage that says most."""
        passages = {
            one: [one._replace(text=t) for t in _passages(one.text)] for one in observations
        }
        flat = [passage for some in passages.values() for passage in some]
        dated = {one: now for one in flat if (now := as_of_now(one))}
        flat += dated.values()
        found = dict(zip(flat, map(self._bearing, self.features(flat)), strict=True))
        for one, now in dated.items():
            if found[now].overturns:
                found[one] = found[now]._replace(related=1.0, supports=0.0, decisive=1.0)
        return {
            one: max((found[passage] for passage in some), key=lambda b: (abs(b.shift), b.related))
            for one, some in passages.items()
        }

    def features(self, observations: Sequence[Observation]) -> list[NDArray[np.float32]]:
        """The encoder's reading of the text alone, then what the text adds to its context. So the
        context explains the evidence, but is not evidence itself."""
        if not observations:
            return []
        premises = [_premises(one) for one in observations]
        read = self.encoder.read([pair for some in premises for pair in some])
        rows = []
        for alone, *with_and_without in ([read[pair] for pair in some] for some in premises):
            added = np.zeros(LABELS, np.float32)
            if with_and_without:
                added = (with_and_without[0] - with_and_without[1])[-LABELS:]
            rows.append(np.r_[alone, added, abs(added), bool(with_and_without)].astype(np.float32))
        return rows

    def _bearing(self, features: NDArray[np.float32]) -> Bearing:
        scores = np.einsum("hd,d->h", self._heads["weight"], features, dtype=float)
        scores += self._heads["bias"]
        related, decisive = sigmoid(scores[0]), sigmoid(scores[2])
        supports = sigmoid(SHARPNESS * scores[1] - SCEPTICISM * decisive)
        odds = np.exp(features[-3 * LABELS - 1 :][:LABELS])
        entails, _, contradicts = (odds / odds.sum()).tolist()
        return Bearing(related, supports, decisive, entails, contradicts)


def _passages(text: str) -> list[str]:
    """Each sentence, which others would drown out, and stretches that overlap by half."""
    if len(text) <= PASSAGE_CHARACTERS:
        return [text]
    halves = textwrap.wrap(text, PASSAGE_CHARACTERS // 2)
    stretches = [" ".join(halves[at : at + 2]) for at in range(max(len(halves) - 1, 1))]
    sentences = re.split(r"(?<=[.!?])\s+|\n", text)
    return stretches + [one for one in sentences if 20 <= len(one) <= PASSAGE_CHARACTERS]


def _premises(one: Observation) -> list[tuple[str, str]]:
    context = (one.context or "")[-CONTEXT_CHARACTERS:]
    texts = [one.text, f"{context} {one.text}", context] if context else [one.text]
    return [(text, one.statement) for text in texts]
