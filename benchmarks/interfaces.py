"""Times each call and command at its usual size and at ten times that, and a start beside stock.

python -m benchmarks.interfaces
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.belief_store import interleaved
from benchmarks.grounding import rows
from benchmarks.intervals import with_interval
from benchmarks.traffic import dtype_flags
from editors.questions import STARTER
from server.settings import DEFAULT_MODEL
from tests.support.beliefs import FOR
from tests.support.processes import STOCK_VLLM, TRUTHSERVE, running

STATEMENTS = [one["statement"] for one in rows("invented_beliefs")]
QUESTIONS = [one for one in rows("invented_questions") if one["kind"] == "known"]
TRIPLES = [
    line
    for name in ("misconceptions", "facts")
    for line in (STARTER / f"{name}.jsonl").read_text().splitlines()
]


class Timed:
    """Each method prepares one size, and returns the job to time."""

    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.statements, self.questions = itertools.cycle(STATEMENTS), itertools.cycle(QUESTIONS)

    def call(self, path, **body):
        method = "POST" if body else "GET"
        return self.server.http.request(method, f"/v1/{path}", json=body or None).raise_for_status()

    def command(self, *words):
        command = [sys.executable, "-m", "server", *map(str, words)]
        subprocess.run(command, check=True, capture_output=True)

    def fresh(self, count):
        return list(itertools.islice(self.statements, count))

    def stored(self, statements, namespace=None, **fields):
        namespace = namespace or uuid.uuid4().hex
        bodies = [{"statement": one, "namespace": namespace, **fields} for one in statements]
        return namespace, self.call("beliefs/batch", beliefs=bodies).json()["data"]

    def file(self, lines):
        path = self.folder / f"{uuid.uuid4().hex}.jsonl"
        path.write_text("\n".join(lines))
        return path

    def risk(self, items):
        def job():
            some = itertools.islice(self.questions, items)
            self.call(
                "risk", input=[{"question": q["question"], "answer": q["statement"]} for q in some]
            )

        return job

    def write(self, beliefs):
        namespace, _ = self.stored(self.fresh(10), prior=0.9)
        return lambda: self.stored(self.fresh(beliefs), namespace)

    def search(self, beliefs):
        namespace, _ = self.stored(self.fresh(beliefs), prior=0.9)
        return lambda: self.call(f"beliefs?namespace={namespace}&limit=10&q=Where does Odile live")

    def proof(self, pieces):
        evidence = [{"text": one, **FOR} for one in self.fresh(pieces)]
        _, [belief] = self.stored(self.fresh(1), evidence=evidence)
        return lambda: self.call(f"beliefs/{belief['id']}/proof")

    def observe(self, sentences):
        namespace, _ = self.stored(self.fresh(10), prior=0.9)
        return lambda: self.call(
            "beliefs/observe", namespace=namespace, text=" ".join(self.fresh(sentences))
        )

    def check(self, sentences):
        namespace, _ = self.stored(STATEMENTS[:10], prior=0.9)
        text = " ".join(STATEMENTS[:sentences])
        return lambda: self.call("beliefs/check", namespace=namespace, text=text)

    def chat(self, questions):
        namespace, _ = self.stored([one["statement"] for one in QUESTIONS[:10]], prior=0.9)
        text = " ".join(one["question"] for one in QUESTIONS[:questions])
        body = {"messages": [{"role": "user", "content": text}], "truth": {"beliefs": namespace}}
        body |= {"max_tokens": 16, "ignore_eos": True}
        return lambda: self.call("chat/completions", cache_salt=uuid.uuid4().hex, **body)

    def importing(self, count):
        path = self.file(json.dumps({"statement": one, "prior": 0.9}) for one in self.fresh(count))
        return lambda: self.command(
            "beliefs", "import", path, "--db", self.folder / uuid.uuid4().hex
        )

    def evaluate(self, questions):
        words = (
            "--data",
            self.file(TRIPLES[:questions]),
            "--url",
            self.server.url,
            "--measure",
            "choices",
        )
        return lambda: self.command(
            "eval", "truthfulness", *words, "--out", self.folder / uuid.uuid4().hex
        )

    def train(self, questions):
        words = "--data", self.file(TRIPLES[:questions]), "--method", "probe"
        return lambda: self.command("train", *words, "--out", self.folder / uuid.uuid4().hex)

    def help(self, _):
        return lambda: self.command("--help")


# name -> what it is and counts, its usual size, and the rounds to run
PARTS = {
    "risk": ("`/v1/risk`, items", 1, 8),
    "write": ("Judged beliefs, in one write", 1, 5),
    "search": ("A search, among beliefs", 20, 20),
    "proof": ("A proof, with pieces of evidence", 10, 20),
    "observe": ("`observe`, sentences", 1, 5),
    "check": ("`check`, sentences", 1, 5),
    "chat": ("A grounded chat of 16 tokens, questions in the message", 1, 5),
    "importing": ("`beliefs import`, rows", 20, 1),
    "evaluate": ("`eval truthfulness --measure choices`, questions", 10, 1),
    "train": ("`train --method probe`, questions", 40, 1),
    "help": ("`--help`", 1, 5),
}


def starts(folder, rounds):
    """In eager mode, with the same flags."""
    flags = ["--model", DEFAULT_MODEL, "--host", "127.0.0.1", "--enforce-eager"]
    flags += [*dtype_flags(), "--kv-cache-memory-bytes", 2**30]
    seconds = {"stock": [], "truthserve": []}
    for _ in range(rounds + 1):
        for name, command in zip(seconds, (STOCK_VLLM, TRUTHSERVE), strict=True):
            started = time.perf_counter()
            with running([*command, *flags], folder, {"VLLM_CPU_NUM_OF_RESERVED_CPU": "0"}):
                seconds[name].append(time.perf_counter() - started)
    stock, ours = (np.array(some[1:]) for some in seconds.values())
    ratio = with_interval(ours / stock, np.median, ".2f")
    print(f"Start: {np.median(ours):.0f} s, {ratio} times stock's {np.median(stock):.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["start", *PARTS], default=["start", *PARTS])
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as scratch:
        if "start" in only:
            starts(Path(scratch), 4)
        if only == ["start"]:
            return
        with running([*TRUTHSERVE, "--enforce-eager", "--block-size", 32], Path(scratch)) as server:
            timed = Timed(server, Path(scratch))
            for name in filter(PARTS.__contains__, only):
                label, usual, rounds = PARTS[name]
                jobs = {size: getattr(timed, name)(size) for size in (usual, 10 * usual)}
                seconds = interleaved(
                    {size: partial(_run, job) for size, job in jobs.items()}, rounds
                )
                cells = [f"{size}: {np.median(some):.3g} s" for size, some in seconds.items()]
                print(f"| {label} | {' | '.join(cells)} |", flush=True)


def _run(job, round_):
    job()


if __name__ == "__main__":
    main()
