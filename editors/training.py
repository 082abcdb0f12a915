"""From training data to saved artifacts."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from editors import operating_point
from editors.artifact import Artifact, check_destination
from editors.checkpoint import Checkpoint
from editors.frozen import FrozenModel
from editors.methods import METHODS
from editors.questions import TrainingData


def train(
    checkpoint: Checkpoint,
    methods: Sequence[str],
    data: TrainingData,
    out: Path,
    device: torch.device,
) -> Iterator[Artifact]:
    """Train each method and save it to `out / method`."""
    for name in methods:
        check_destination(out / name)
    model = FrozenModel(checkpoint, device)
    for name in methods:
        torch.manual_seed(data.seed)
        method = METHODS[name]
        fit = method.trainer(model, data.training, data.validation)
        fit = operating_point.pick(model, method.editor, fit, data.validation)
        yield Artifact.save(out / name, name, fit, checkpoint, data)
