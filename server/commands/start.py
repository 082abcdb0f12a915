"""`truthserve start`."""

from __future__ import annotations

import argparse
from importlib.util import find_spec

from server.commands import serve


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    """After `serve`, whose options it takes."""
    serving = commands.choices["serve"]
    parser = commands.add_parser(
        "start",
        help="train what a model lacks, then serve it",
        usage=serving.usage,
        description="Train the artifacts that MODEL lacks, then do as `truthserve serve` does.",
        epilog=serving.epilog,
        parents=[serving],
        add_help=False,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--skip-training", action="store_true", default=None, help="serve with what there is")
    add("--training-device", metavar="NAME", help="cpu, cuda or cuda:N (a GPU if there is one)")
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> None:
    from server.first_start import StartSettings, train_missing

    settings = StartSettings.from_flags(flags)
    if not (settings.skip_training or flags.vllm_help) and find_spec("vllm"):
        from editors.checkpoint import Checkpoint
        from server.engine import arguments

        # vLLM's flags can name the model, and a mistake in them should not wait for training.
        args = arguments.parse(settings, flags.vllm_flags)
        # Under such a flag nothing trained would be picked up, and `serve` says what to do.
        if not arguments.first_set(args, arguments.ALTERING):
            checkpoint = Checkpoint(args.model, args.revision, args.download_dir, args.hf_token)
            train_missing(settings, checkpoint)
    serve.run(flags)
