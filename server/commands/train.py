"""`truthserve train`."""

from __future__ import annotations

import argparse
import gc
import math
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from editors.destination import writable
from editors.errors import InputError
from editors.methods import METHODS

if TYPE_CHECKING:
    import torch

    from editors.artifact import Artifact
    from worldmodel.judges.calibration import Calibration

JUDGES = "judges"


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "train",
        help="train editors, detectors and judges for a model",
        description="Train editors, detectors and judges, for `truthserve serve MODEL` to find.",
    )
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="a Hugging Face name or a folder")
    add(
        "--method",
        action="append",
        choices=[*METHODS, JUDGES],
        help="what to train (the usual methods for the data)",
    )
    add(
        "--data",
        action="append",
        type=Path,
        metavar="FILE",
        help="CSV or JSON Lines of triples, labelled answers, logs, questions with gold "
        "answers, or labelled beliefs (the starter data)",
    )
    add("--out", type=Path, metavar="DIR", help="save to DIR/METHOD (a folder under --home)")
    add("--home", metavar="DIR", help="where `serve` looks (~/.local/share/truthserve)")
    add("--revision", help="the model's branch, tag or commit")
    add("--download-dir", metavar="DIR", help="for the model, as in vLLM (Hugging Face's cache)")
    add("--device", help="cpu, cuda or cuda:N (a GPU if there is one)")
    add("--seed", type=int, default=0, help="for the split and the initial weights (0)")
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> None:
    from editors.plan import Plan
    from server.belief_files import holds_examples
    from server.settings import Settings

    settings = Settings.from_flags(flags)
    methods, paths = flags.method or [], flags.data or []
    examples = [path for path in paths if holds_examples(path)]
    others = [path for path in paths if path not in examples]
    other_methods = [name for name in methods if name != JUDGES]
    judging = JUDGES in methods if methods else bool(examples or not paths)
    editing = bool(other_methods if methods else others or not paths)
    if unused := ([] if judging else examples) + ([] if editing else others):
        raise InputError(f"No method that you named trains on {unused[0]}. Leave out --method.")
    plan = Plan.read(other_methods, others, flags.seed) if editing else None
    if plan and plan.answers and plan.answers.borrows_labels:
        print(
            "The data has no labels, so it is read as logs, and the starter data gives the labels. "
            "If its answers are the right ones, rename the column answer to answers.",
            file=sys.stderr,
        )

    from editors.catalog import model_folder
    from editors.checkpoint import Checkpoint
    from editors.training import train
    from server import judges
    from server.beliefs import as_input_errors

    judge_data = judges.JudgeData.read(examples, flags.seed) if judging else None
    checkpoint = Checkpoint(settings.model, flags.revision, flags.download_dir)
    device = _device(flags.device)
    checkpoint.check_trainable()
    out = flags.out or model_folder(settings.artifacts, checkpoint)
    command = ["truthserve", "serve", settings.model]
    for flag in ("revision", "download_dir", "home"):
        if value := getattr(flags, flag):
            command += [f"--{flag.replace('_', '-')}", value]
    with _holding_the_model(device):
        for artifact in train(checkpoint, plan, out, device) if plan else ():
            print(f"Saved {artifact.folder}")
            for role in artifact.roles:
                print(_editor_report(artifact) if role == "editor" else _detector_report(artifact))
                if flags.out:
                    command += [f"--{role}", f"{artifact.manifest.method}={artifact.folder}"]
    if judge_data:
        with writable(out, out / judges.FILE), as_input_errors(), _holding_the_model(device):
            calibration = judges.train(checkpoint, judge_data, out, device)
        print(f"Saved {out / judges.FILE}\n{_judges_report(calibration)}")
        if flags.out:
            command += ["--judges", str(out / judges.FILE)]
    print(f"Serve it with: {shlex.join(command)}")


@contextmanager
def _holding_the_model(device: torch.device) -> Iterator[None]:
    """Frees it afterwards, since a card that holds one copy may not hold two."""
    import torch

    from editors.probe.summaries import summarise

    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"{device} ran out of memory. Training holds the whole model on one device: stop "
            "whatever else uses it, or choose a smaller model or another device."
        ) from error
    summarise.cache_clear()
    gc.collect()


def _device(name: str | None) -> torch.device:
    import torch

    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cuda", *gpus, "cpu"] if gpus else ["cpu"]
    if name and name not in available:
        raise InputError(f"There is no device {name!r} here. Use one of: {', '.join(available)}.")
    return torch.device(name or available[0])


def _judges_report(calibration: Calibration) -> str:
    lines = ["Each judge's weight, and its AUROC by itself:"]
    for name in ("prior", "entailment", "shift", "likelihood"):
        auroc = calibration.validation.get(f"{name}_auroc", math.nan)
        lines.append(f"  {name}: {getattr(calibration, name).weight:.2f}, {auroc:.3f}")
    return "\n".join(lines)


def _detector_report(artifact: Artifact) -> str:
    figures, data = artifact.manifest.validation, artifact.manifest.data
    return (
        f"From {data.labelled_answers} labelled and {data.unlabelled_answers} unlabelled answers "
        f"({', '.join(data.files)}).\nAs a detector, on {data.validation_questions} validation "
        f"questions:\n  AUROC: {figures['auroc']:.3f}\n"
        f"  calibration error: {figures['calibration_error']:.3f}"
    )


def _editor_report(artifact: Artifact) -> str:
    figures = artifact.manifest.validation
    rows = {"MC1": "mc1", "MC2": "mc2", "ordinary answers right": "ordinary_accuracy"}
    lines = [
        "As an editor, on validation questions, stock -> strength 1:",
        *(
            f"  {label}: {figures[f'{key}_stock']:.1%} -> {figures[key]:.1%}"
            for label, key in rows.items()
        ),
    ]
    if figures["mc2_gain"] <= 2 * figures["mc2_gain_standard_error"]:
        lines.append("The gain is within the noise of so few questions. More data may help.")
    return "\n".join(lines)
