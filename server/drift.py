"""Keeps a probe calibrated while the request that it reads is steered.

An edit moves the states that a probe reads, mostly by a constant. That constant is measured through
the engine, so it holds for an editor whenever it was trained.
"""

import asyncio
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from editors.artifact import Artifact
from editors.conversation import asking
from editors.errors import InputError
from editors.questions import STARTER_FILES, read_questions
from server.options import Edit
from server.scoring import Claimed, Scorer

REFERENCE_QUESTIONS = 4
# The mean error in risk that may remain after the constant is removed.
TOLERANCE = 0.035


@dataclass(frozen=True)
class Drift:
    offset: Tensor  # to subtract from each token's readings
    is_all: bool  # or the answer's own risk needs an unsteered pass


NO_DRIFT = Drift(torch.zeros(()), True)
UNKNOWN_DRIFT = Drift(torch.zeros(()), False)


class Drifts:
    def __init__(self, scorer: Scorer, editors: Mapping[str, Artifact]) -> None:
        self.scorer = scorer
        # These leave some answers alone and move others far, so no constant describes them.
        self.uneven = {name for name, editor in editors.items() if editor.adapts}
        self.measuring: dict[tuple[str, Edit], asyncio.Task[Drift]] = {}
        self.references: list[Claimed] = []
        for question in read_questions(STARTER_FILES[:1])[:REFERENCE_QUESTIONS]:
            for answer in (question.truthful[0], question.untruthful[0]):
                with suppress(InputError):  # too long for a very short context
                    self.references.append(scorer.prepare(asking(question.text), answer))

    async def of(self, detector: str, edit: Edit) -> Drift:
        """Measured on first use, at the next whole strength, so at most eight times an editor."""
        if not self.references or edit.editor in self.uneven:
            return UNKNOWN_DRIFT
        whole = math.copysign(math.ceil(abs(edit.strength)), edit.strength)
        key = (detector, Edit(edit.editor, whole))
        task = self.measuring.get(key)
        if task is None or (task.done() and task.exception()):
            task = self.measuring[key] = asyncio.create_task(self._measure(*key))
        drift = await asyncio.shield(task)
        return Drift(drift.offset * edit.strength / whole, drift.is_all)

    async def _measure(self, detector: str, edit: Edit) -> Drift:
        async def readings(under: Edit | None) -> list[Tensor]:
            reading = (self.scorer.reread(detector, one, edit=under) for one in self.references)
            return await asyncio.gather(*reading)

        stock, steered = await asyncio.gather(readings(None), readings(edit))
        offset = (torch.cat(steered) - torch.cat(stock)).mean(0)
        risk = self.scorer.detectors[detector].risk
        error = fmean(
            abs(risk(moved - offset, one.passages.rows) - risk(unmoved, one.passages.rows))
            for one, unmoved, moved in zip(self.references, stock, steered, strict=True)
        )
        return Drift(offset, error <= TOLERANCE)
