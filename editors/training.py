"""From training data to saved artifacts."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import torch

from editors import operating_point
from editors.artifact import Artifact, DataRecord, check_destination
from editors.base import Fit
from editors.checkpoint import Checkpoint
from editors.errors import InputError
from editors.examples import Examples
from editors.frozen import FrozenModel
from editors.methods import METHODS, Method, Role
from editors.plan import Plan
from editors.questions import TrainingData


def train(
    checkpoint: Checkpoint, plan: Plan, out: Path, device: torch.device
) -> Iterator[Artifact]:
    """Train each method and save it to `out / method`."""
    for name in plan.methods:
        check_destination(out / name)
    model = FrozenModel(checkpoint, device)

    @cache
    def examples() -> Examples:
        assert plan.answers
        return Examples.of(model, plan.answers)

    for name in plan.methods:
        torch.manual_seed(plan.seed)
        method = METHODS[name]
        if method.detector_path:
            assert plan.answers
            fit, roles = _detector(model, method, examples(), plan.triples.get(name))
            record = _answers_record(examples(), plan.answers.files)
        else:
            fit, roles = _editor(model, method, plan.triples[name]), ["editor"]
            record = triples_record(plan.triples[name])
        yield Artifact.save(out / name, name, roles, fit, checkpoint, record, plan.seed)


def triples_record(data: TrainingData) -> DataRecord:
    return DataRecord(
        files=data.files,
        triples=data.triples,
        training_questions=len(data.training),
        validation_questions=len(data.validation),
    )


def _editor(model: FrozenModel, method: Method, data: TrainingData) -> Fit:
    fit = method.trainer(model, data.training, data.validation)
    if picked := operating_point.pick(model, method.editor, fit, data.validation):
        return picked
    raise InputError(
        "Every strength tried damaged ordinary answers, so the editor was not saved. "
        "Train with more data or another --seed."
    )


def _detector(
    model: FrozenModel, method: Method, examples: Examples, triples: TrainingData | None
) -> tuple[Fit, list[Role]]:
    """One that can also edit is offered as an editor only if some strength does no harm."""
    fit = method.trainer(model, examples)
    if triples and (picked := operating_point.pick(model, method.editor, fit, triples.validation)):
        return picked, ["detector", "editor"]
    return fit, ["detector"]


def _answers_record(examples: Examples, files: Mapping[str, str]) -> DataRecord:
    return DataRecord(
        files=files,
        labelled_answers=len(examples.training) + len(examples.validation),
        unlabelled_answers=len(examples.unlabelled),
        training_questions=len({one.question for one in examples.training}),
        validation_questions=len({one.question for one in examples.validation}),
    )
