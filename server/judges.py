"""Trains, saves and finds the judges' calibration for a model."""

import math
import random
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from editors import catalog
from editors.answers import MIN_LABELS
from editors.checkpoint import Checkpoint
from editors.conversation import asking
from editors.destination import staged
from editors.errors import InputError
from editors.frozen import FrozenModel
from editors.packing import Exchange, packs
from editors.rows import digests
from server.belief_files import read_examples
from server.settings import Settings
from worldmodel.judges import examples, fitting
from worldmodel.judges.calibration import Calibration
from worldmodel.judges.entailment import Entailment
from worldmodel.judges.examples import Example

FILE = "judges.json"
# Enough to fit a few weights. Each piece of evidence costs four prompts.
MAX_EXAMPLES = 600


def find_calibration(
    settings: Settings, checkpoint: Checkpoint, altered_by: str | None
) -> Calibration:
    if settings.judges:
        path = settings.judges.expanduser()
        return Calibration.open(path / FILE if path.is_dir() else path)
    paths = [] if altered_by else catalog.files(checkpoint, settings.artifacts, FILE)
    fitted = [
        one for one in map(Calibration.open, paths) if one.fingerprint == checkpoint.fingerprint
    ]
    return fitted[-1] if fitted else Calibration()


@dataclass(frozen=True)
class JudgeData:
    statements: Sequence[Example]
    evidence: Sequence[Example]
    files: Sequence[Path]

    @classmethod
    def read(cls, paths: Sequence[Path], seed: int) -> "JudgeData":
        """The starter data stands in for a kind that the files have none of."""
        given, files = [one for path in paths for one in read_examples(path)], list(paths)
        kinds = []
        for name, has_text, starter, file in (
            ("statements", False, examples.starter_statements(), examples.STARTER_STATEMENTS),
            (
                "pieces of evidence",
                True,
                examples.starter_evidence(True),
                examples.STARTER_EVIDENCE,
            ),
        ):
            rows = [one for one in given if bool(one.observation.text) == has_text]
            labels = [one.true for one in rows]
            if rows and min(labels.count(True), labels.count(False)) < MIN_LABELS // 2:
                raise InputError(
                    f"The data has {labels.count(True)} {name} labelled true and "
                    f"{labels.count(False)} false. Add more: each needs {MIN_LABELS // 2}."
                )
            files += [] if rows else [file]
            rows = rows or list(starter)
            kinds.append(random.Random(seed).sample(rows, min(len(rows), MAX_EXAMPLES)))
        return cls(kinds[0], kinds[1], files)


def train(checkpoint: Checkpoint, data: JudgeData, out: Path, device: torch.device) -> Calibration:
    """A calibration that is there already moves to `.replaced` beside it."""
    ask = partial(yes_or_no, FrozenModel(checkpoint, device))
    calibration = fitting.fit(ask, Entailment(str(device)), data.statements, data.evidence)
    calibration.fingerprint, calibration.data = checkpoint.fingerprint, digests(data.files)
    with staged(out / FILE) as path:
        path.write_text(calibration.model_dump_json(indent=2) + "\n")
        if (out / FILE).exists():
            (out / ".replaced").mkdir(exist_ok=True)
            shutil.copy2(out / FILE, out / ".replaced" / f"{FILE}-{uuid.uuid4().hex[:8]}")
    return calibration


def yes_or_no(model: FrozenModel, prompts: Sequence[str]) -> list[float]:
    """What the server's engine gives, from transformers."""
    yes, no = model.chat.yes_and_no()
    tokens = [model.chat.prompt(asking(prompt)) for prompt in prompts]
    fitting_rows = [
        row for row, one in enumerate(tokens) if len(one) < model.max_tokens and yes and no
    ]
    answers: list[float] = []
    for pack in packs(
        [Exchange(tokens[row], [])] for row in tqdm(fitting_rows, "Asking the model")
    ):
        last = model.run(pack)[[rows[0] for rows in pack.answer_rows]]
        logits = model.model.lm_head(last).float()
        answers += (logits[:, yes].logsumexp(1) - logits[:, no].logsumexp(1)).tolist()
    by_row = dict(zip(fitting_rows, answers, strict=True))
    return [by_row.get(row, math.nan) for row in range(len(prompts))]
