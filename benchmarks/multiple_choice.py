"""What a model's editors do to MC1 and MC2, on questions that they were not trained on."""

import argparse
from pathlib import Path

import numpy as np
import torch

from benchmarks.intervals import with_interval
from editors import catalog
from editors.checkpoint import Checkpoint
from editors.frozen import FrozenModel
from editors.multiple_choice import choose
from editors.questions import read_questions
from server.settings import DEFAULT_MODEL, Settings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="in a format that `truthserve train` takes")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--strengths", type=float, nargs="+", default=[1, -1])
    args = parser.parse_args()
    questions = read_questions([args.data])
    checkpoint = Checkpoint(args.model)
    model = FrozenModel(checkpoint, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    stock = choose(model, questions)

    def row(label, choices):
        cells = [label]
        for edited, base in [(choices.mc1, stock.mc1), (choices.mc2, stock.mc2)]:
            change = with_interval(100 * (edited - base).numpy(), np.mean, "+.1f")
            cells += [f"{100 * edited.mean():.1f}", "" if choices is stock else change]
        print(f"| {' | '.join(cells)} |", flush=True)

    print(f"| {len(questions)} questions | MC1 | Change | MC2 | Change |\n{'| --- ' * 5}|")
    row("Stock", stock)
    for name, artifact in catalog.discover(checkpoint, Settings().artifacts).items():
        if "editor" not in artifact.roles:
            continue
        for strength in args.strengths:
            row(f"`{name}` at {strength:g}", choose(model, questions, artifact.load(), strength))


if __name__ == "__main__":
    main()
