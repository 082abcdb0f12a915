"""`truthserve serve`."""

from __future__ import annotations

import argparse
from importlib.util import find_spec

from editors.errors import InputError


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "serve",
        help="serve a model",
        usage="%(prog)s [MODEL] [options] [vLLM flags]",
        description="Serve MODEL, a Hugging Face name or a folder, with the artifacts made for it.",
        epilog="Each option has a variable too, such as TRUTHSERVE_API_KEY and TRUTHSERVE_MODEL.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--host", help="address to listen on (127.0.0.1); one beyond loopback needs --api-key")
    add("--port", help="port to listen on (8000)")
    add("--api-key", action="append", metavar="KEY", help="require this key; repeat for several")
    add(
        "--limited-key",
        action="append",
        metavar="NAMESPACE=KEY",
        help="a key for this namespace only, or for PREFIX*; repeat for more",
    )
    add("--editor", action="append", metavar="NAME=DIR", help="also serve the editor in DIR")
    add("--detector", action="append", metavar="NAME=DIR", help="also serve the detector in DIR")
    add("--default-strength", metavar="X", help="strength of requests that set none, or auto (0)")
    add("--min-strength", metavar="X", help="lowest strength that a request may set (-4)")
    add("--max-strength", metavar="X", help="highest strength that a request may set (4)")
    add("--max-body-bytes", metavar="N", help="largest request body (32 MiB)")
    add("--max-queued", metavar="N", help="most answers running or waiting (4096)")
    add("--max-belief-calls", metavar="N", help="most belief writes at once, and most reads (256)")
    add("--shutdown-timeout", metavar="SECONDS", help="for open requests after SIGTERM (30)")
    add("--stall-timeout", metavar="SECONDS", help="until a silent engine fails /health (300)")
    add("--home", metavar="DIR", help="for artifacts and beliefs (~/.local/share/truthserve)")
    add("--db", metavar="FILE", help="the belief database (beliefs.db under --home)")
    add("--embedder", metavar="NAME", help="a sentence-transformers model (all-MiniLM-L6-v2)")
    add("--belief-device", metavar="DEVICE", help="for the embedder and entailment judge (cpu)")
    add("--belief-tokens", metavar="N", help="most tokens of beliefs in a grounded prompt (400)")
    add("--judges", metavar="FILE", help="the judges' calibration (the one made for MODEL)")
    add("--vllm-help", action="store_true", help="list vLLM's flags, which pass through")
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> None:
    from server.settings import Settings

    settings = Settings.from_flags(flags)
    if find_spec("vllm") is None:
        raise InputError("vLLM is not installed. Install truthserve with its cpu or gpu extra.")
    from server.engine.launcher import launch

    launch(settings, ["--help=all"] if flags.vllm_help else flags.vllm_flags)
