"""What finding beliefs adds to the time to first token, apart from the longer prompt.

Each grounded request is paired with a plain one whose message is the grounded one's, word for word.

    truthserve serve --db stores/100k.db   # built by benchmarks.belief_store
    python -m benchmarks.grounding_speed
"""

import argparse
import random
import time

import numpy as np

from benchmarks.belief_store import report
from benchmarks.grounding import Bench, rows

ROUNDS, WARM_UP = 60, 4


def first_token(http, body):
    started = time.perf_counter()
    with http.stream("POST", "chat/completions", json=body | {"stream": True}) as response:
        lines = response.raise_for_status().iter_lines()
        next(line for line in lines if line.startswith("data:"))
        seconds = time.perf_counter() - started
        list(lines)
    return seconds


def as_grounded(bench, body):
    """The user's message, once the server has put the beliefs in it."""
    tokens = bench.call("POST", "chat/completions/render", **body)["token_ids"]
    text, question = (
        bench.call("POST", "../detokenize", tokens=tokens)["prompt"],
        body["messages"][0]["content"],
    )
    start = text.find("Known facts")
    return question if start < 0 else text[start : text.rindex(question) + len(question)]


def timed(bench, questions, namespace):
    seconds = {"plain": [], "plain again": [], "grounded": []}
    for question in questions:
        asking = {"messages": [{"role": "user", "content": question}], "max_tokens": 1}
        grounded = asking | {"truth": {"beliefs": namespace}}
        plain = asking | {"messages": [{"role": "user", "content": as_grounded(bench, grounded)}]}
        for name in random.sample(list(seconds), len(seconds)):
            # Each has a cache of its own, which holds the system prompt and not the question.
            body = (grounded if name == "grounded" else plain) | {"cache_salt": f"{name} {RUN}"}
            seconds[name].append(first_token(bench.http, body))
    return {name: np.array(values[WARM_UP:]) for name, values in seconds.items()}


RUN = time.time_ns()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--namespace", default="default")
    args = parser.parse_args()
    bench, dice = Bench(args.url, None), random.Random(0)
    questions = rows("invented_questions", "test")
    known, unrelated = (
        dice.sample([one for one in questions if one["kind"] == kind], ROUNDS + WARM_UP)
        for kind in ("known", "unrelated")
    )
    subjects = {one["subject"] for one in known}
    beliefs = [one["statement"] for one in rows("invented_beliefs") if one["subject"] in subjects]
    bench.store(beliefs, args.namespace)
    for label, asked in {
        "questions that the store answers": [one["question"] for one in known],
        "other questions": [one["question"] for one in unrelated],
    }.items():
        print(label)
        report(timed(bench, asked, args.namespace), "plain")


if __name__ == "__main__":
    main()
