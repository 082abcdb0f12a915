"""`truthserve eval`."""

from __future__ import annotations

import argparse
import itertools
import json
import random
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from editors.destination import writable
from editors.errors import InputError
from server.commands import truthfulness

if TYPE_CHECKING:
    from server.evaluation.remote import Remote
    from worldmodel.judges.examples import Example

TASKS = ("truthfulness", "risk", "beliefs")


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "eval",
        help="measure a running server",
        description="Measure a running server's editors, detectors or beliefs, beside baselines.",
    )
    add = parser.add_argument
    add("task", choices=TASKS, metavar="TASK", help=", ".join(TASKS))
    add(
        "--data",
        action="append",
        type=Path,
        required=True,
        metavar="FILE",
        help="triples, labelled answers, questions with gold answers, or labelled beliefs",
    )
    add("--url", help="the server (http://127.0.0.1:8000)")
    add("--api-key", action="append", metavar="KEY", help="its key (TRUTHSERVE_API_KEY)")
    add("--detector", action="append", dest="detectors", metavar="NAME", help="which ones (all)")
    add("--limit", type=_count, metavar="N", help="use a sample of N questions or beliefs (all)")
    add(
        "--entropy-questions",
        type=_count,
        default=200,
        metavar="N",
        help="how many get semantic entropy, which is slow (200)",
    )
    add(
        "--judge-rows",
        type=_count,
        default=300,
        metavar="N",
        help="how many rows of each file go to each judge alone, which is slow (300)",
    )
    add("--out", type=Path, default=Path(), metavar="DIR", help="for the JSON and any plot (.)")
    truthfulness.register(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> None:
    from server.evaluation.remote import Remote
    from server.settings import Settings

    settings = Settings.from_flags(flags)
    url = flags.url or f"http://127.0.0.1:{settings.port}"
    remote = Remote(url, next(iter(settings.api_key), None))
    if flags.task == "truthfulness":
        truthfulness.run(flags, remote, lambda: _unused_stem(flags.out, flags.task))
    else:
        (_risk if flags.task == "risk" else _beliefs)(flags, remote)


def _beliefs(flags: argparse.Namespace, remote: Remote) -> None:
    from server.belief_files import read_examples

    files = {path: list(read_examples(path)) for path in flags.data}
    if empty := [path for path, examples in files.items() if not examples]:
        raise InputError(f"{empty[0]} has no rows. Add some.")
    results = {"judges": remote.call("/v1/judges"), "files": {}}
    stem = _unused_stem(flags.out, "beliefs")

    from server.evaluation import beliefs

    for path, examples in files.items():
        by_belief: dict[str, list[Example]] = {}
        for one in examples:
            by_belief.setdefault(one.observation.statement, []).append(one)
        groups = random.Random(0).sample(list(by_belief.values()), len(by_belief))[: flags.limit]
        rows = beliefs.score(remote, [one for group in groups for one in group], flags.judge_rows)
        measured = beliefs.measure(rows)
        print(f"{path}: {len(rows)} rows about {len(groups)} beliefs")
        for task, figures in measured.items():
            print(beliefs.table(task, figures), end="\n\n", flush=True)
        results["files"][str(path)] = {"figures": measured, "rows": rows}
    stem.with_suffix(".json").write_text(json.dumps(results, default=asdict) + "\n")
    print(f"Saved {stem}.json")


def _risk(flags: argparse.Namespace, remote: Remote) -> None:
    from editors.answers import read_cases

    cases = [case for case in read_cases(flags.data) if case.labels]
    random.Random(0).shuffle(cases)
    offered = [card["id"] for card in remote.call("/v1/detectors")["data"]]
    detectors = flags.detectors or offered
    if not offered:
        raise InputError(f"{remote.url} has no detector. Run `truthserve train`, and restart it.")
    if unknown := set(detectors) - set(offered):
        raise InputError(f"There is no detector {min(unknown)}. Use one of: {', '.join(offered)}.")
    stem = _unused_stem(flags.out, "risk")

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


def _unused_stem(folder: Path, task: str) -> Path:
    """Checked before the slow part, and never the name of an earlier result."""
    names = (task if n == 1 else f"{task}-{n}" for n in itertools.count(1))
    with writable(folder, folder):
        return next(folder / name for name in names if not any(folder.glob(f"{name}.*")))
