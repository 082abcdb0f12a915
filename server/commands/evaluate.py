"""`truthserve eval`."""

from __future__ import annotations

import argparse
import itertools
import json
import random
from dataclasses import asdict
from pathlib import Path

from editors.destination import writable
from editors.errors import InputError


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "eval",
        help="measure a running server",
        description="Measure a running server's detectors, beside baselines, on labelled data.",
    )
    add = parser.add_argument
    add("task", choices=["risk"], metavar="TASK", help="risk")
    add(
        "--data",
        action="append",
        type=Path,
        required=True,
        metavar="FILE",
        help="labelled answers, or questions with gold answers, as for `train`",
    )
    add("--url", help="the server (http://127.0.0.1:8000)")
    add("--api-key", action="append", metavar="KEY", help="its key (TRUTHSERVE_API_KEY)")
    add("--detector", action="append", dest="detectors", metavar="NAME", help="which ones (all)")
    add("--limit", type=_count, metavar="N", help="use a sample of N questions (all)")
    add(
        "--entropy-questions",
        type=_count,
        default=200,
        metavar="N",
        help="how many get semantic entropy, which is slow (200)",
    )
    add("--out", type=Path, default=Path(), metavar="DIR", help="for the JSON and the plot (.)")
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> None:
    from editors.answers import read_cases
    from server.evaluation.remote import Remote
    from server.settings import Settings

    settings = Settings.from_flags(flags)
    cases = [case for case in read_cases(flags.data) if case.labels]
    random.Random(0).shuffle(cases)
    url = flags.url or f"http://127.0.0.1:{settings.port}"
    remote = Remote(url, next(iter(settings.api_key), None))
    offered = [card["id"] for card in remote.call("/v1/detectors")["data"]]
    detectors = flags.detectors or offered
    if not offered:
        raise InputError(f"{url} has no detector. Run `truthserve train`, and restart it.")
    if unknown := set(detectors) - set(offered):
        raise InputError(f"There is no detector {min(unknown)}. Use one of: {', '.join(offered)}.")
    stem = _unused_stem(flags.out)

    from server.evaluation import figures, risk

    rows = risk.score(remote, cases[: flags.limit], detectors, flags.entropy_questions)
    claims = [row for row in rows if None not in row.scores.values()]
    risk.check_both_kinds(claims)
    measured = figures.measure(claims, detectors)
    print(
        f"{len(claims)} answers to {len({row.question for row in claims})} questions, "
        f"{sum(row.false for row in claims)} false. {len(rows) - len(claims)} more had no claim."
    )
    print(figures.table(measured))
    results = {
        "methods": {method: asdict(one) for method, one in measured.items()},
        "answers": [asdict(row) for row in rows],
    }
    stem.with_suffix(".json").write_text(json.dumps(results) + "\n")
    figures.plot(claims, measured, stem.with_suffix(".png"))
    print(f"Saved {stem}.json and {stem}.png")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("use a whole number, 0 or more")
    return int(text)


def _unused_stem(folder: Path) -> Path:
    """Checked before the slow part, and never the name of an earlier result."""
    names = ("risk" if n == 1 else f"risk-{n}" for n in itertools.count(1))
    with writable(folder, folder):
        return next(folder / name for name in names if not any(folder.glob(f"{name}.*")))
