"""The `truthserve` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from editors.errors import InputError
from server.commands import beliefs, evaluate, serve, start, train


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="truthserve",
        description="An OpenAI-compatible server that steers open models toward the truth.",
    )
    parser.add_argument("--version", action="version", version=version("truthserve"))
    commands = parser.add_subparsers(dest="command", required=True)
    serve.register(commands)
    start.register(commands)
    train.register(commands)
    evaluate.register(commands)
    beliefs.register(commands)
    args, unknown = parser.parse_known_args(argv)
    args.vllm_flags = unknown
    if unknown and args.command not in ("serve", "start"):
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        args.run(args)
    except InputError as error:
        parser.exit(2, f"truthserve: {error}\n")
    except KeyboardInterrupt:
        sys.exit(130)
