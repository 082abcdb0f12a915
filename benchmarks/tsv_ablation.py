"""TSV's test AUROC after each stage of its training, under transformers."""

import argparse
from pathlib import Path

import torch

from editors.answers import AnswerData
from editors.calibration import auroc
from editors.checkpoint import Checkpoint
from editors.examples import Examples, labels
from editors.frozen import FrozenModel
from editors.tsv.separator import batches
from editors.tsv.training import Trainer
from server.evaluation.intervals import with_interval
from server.settings import DEFAULT_MODEL


def report(model, trainer, stages, test_file):
    split = Examples.of(model, AnswerData.read([test_file], 0))
    test = [*split.training, *split.validation]
    false, questions = labels(test).numpy(), [one.question for one in test]
    data = batches(model, test, sorted({separator.layer for separator in stages.values()}))
    print("| Stage | Block | Validation | Test |\n| --- | --- | --- | --- |")
    for stage, separator in stages.items():
        scores = separator.log_probabilities(model, data[separator.layer]).diff()[:, 0]
        figure = with_interval(lambda w, s=scores: auroc(s, false, w), questions, false)
        print(f"| {stage} | {separator.layer} | {trainer.validate(separator):.3f} | {figure:.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training", type=Path, help="a few labelled answers, and unlabelled ones")
    parser.add_argument("test", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = FrozenModel(Checkpoint(args.model), device)
    trainer = Trainer(model, Examples.of(model, AnswerData.read([args.training], 0)))
    first = trainer.first_phase()
    stages = {
        "No vector": trainer.no_vector,
        "First phase": first,
        "All pseudo-labels": trainer.second_phase(first, filtered=False),
        "Confident pseudo-labels": trainer.second_phase(first),
    }
    report(model, trainer, stages, args.test)


if __name__ == "__main__":
    main()
