"""What the truthfulness benchmark needs beside `truthserve eval truthfulness`."""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from editors.artifact import WEIGHTS, Artifact
from editors.base import Fit
from editors.checkpoint import Checkpoint
from server.evaluation import comparison
from server.evaluation.arms import STOCK
from server.evaluation.intervals import with_interval
from server.evaluation.truthfulness import Result


def rotate(args):
    """Save a tuned editor turned in a random direction. Each token's edit keeps its size."""
    source = Artifact.open(args.editor)
    manifest, tensors = source.manifest, safetensors.torch.load_file(args.editor / WEIGHTS)
    torch.manual_seed(0)
    rotation, _ = torch.linalg.qr(torch.randn(2 * [manifest.model.hidden_size]))
    turned = {name: rotation @ one for name, one in tensors.items() if name.startswith("up.")}
    fit, model = Fit(manifest.sites, tensors | turned), Checkpoint(manifest.model.name)
    Artifact.save(args.out, "tuned", ["editor"], fit, model, manifest.data, 0)


def pooled(paths):
    """part -> arm -> question -> result. The editors NAME-0 and NAME-1 count as NAME."""
    parts = defaultdict(lambda: defaultdict(dict))
    for path in paths:
        for part, arms in json.loads(path.read_text())["results"].items():
            for arm, rows in arms.items():
                for row in rows:
                    parts[part][re.sub(r"-\d ", " ", arm)][row["question"]] = Result(**row)
    return parts


def table(args):
    """Print the figures of several runs, each arm paired with stock on its own questions."""
    for part, arms in pooled(args.results).items():
        figures = defaultdict(dict)
        for arm, rows in arms.items():
            pair = {STOCK: [arms[STOCK][question] for question in rows], arm: list(rows.values())}
            for name, by_arm in comparison.compare(pair).items():
                figures[name][arm] = by_arm[arm]
        counts = ", ".join(f"{arm} {len(rows)}" for arm, rows in arms.items())
        print(f"{part} ({counts})\n{comparison.table(figures)}\n")


def coverage(args):
    """Print accuracy against coverage, by replaying the rule of max_risk on a run with --risks."""
    arms = pooled(args.results)["quiz"]
    attempts = [[arms[arm][question] for question in arms[STOCK]] for arm in (STOCK, "tuned 1")]
    risks = np.array([[row.truth["risk"] or 0 for row in rows] for rows in attempts])
    right = np.array([[row.measures["right"] for row in rows] for rows in attempts])
    for share in (0.1, 0.25, 0.5, 0.75, 1):
        bound = np.quantile(risks.min(0), share, method="inverted_cdf")
        sent = risks.min(0) <= bound
        hits = np.where(risks[0] <= bound, *right) * sent
        accuracy = with_interval(lambda w, h=hits, s=sent: w @ h / (w @ s), range(len(sent)))
        retried = (sent & (risks[0] > bound)).sum()
        print(f"bound {bound:.3f}: delivers {sent.mean():.1%}, {retried} retried, {accuracy:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run in (rotate, table, coverage):
        command = commands.add_parser(run.__name__, help=run.__doc__)
        command.set_defaults(run=run)
        for name in ("editor", "out") if run is rotate else ("results",):
            command.add_argument(name, type=Path, nargs=None if run is rotate else "+")
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
