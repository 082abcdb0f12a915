"""What `/v1/risk` costs on a running server that has no key, as interleaved ratios."""

import argparse
import random
import time
from functools import partial

import numpy as np
from tqdm import trange

from benchmarks.intervals import with_interval
from editors.answers import ANSWER_TOKENS, STARTER_QUIZ, read_cases
from server.evaluation.entropy import SemanticEntropy
from server.evaluation.remote import Remote, in_parallel


def interleaved(jobs_of, rounds):
    """Seconds for each job, in random order within each round. The first round warms up."""
    seconds = {}
    for _ in trange(rounds + 1):
        jobs = jobs_of()
        for name in random.sample(list(jobs), len(jobs)):
            start = time.perf_counter()
            jobs[name]()
            seconds.setdefault(name, []).append(time.perf_counter() - start)
    return {name: np.array(values[1:]) for name, values in seconds.items()}


def scoring(remote, entropy, pool, items):
    asked = random.sample(pool, items)
    answer = partial(remote.choices, temperature=0, max_tokens=ANSWER_TOKENS)
    answers = [
        choices[0]["message"]["content"] for choices in in_parallel(answer, asked, "Answers")
    ]
    pairs = list(zip(asked, answers, strict=True))
    jobs = {name: partial(remote.risks, name, pairs) for name in ("probe", "tsv")}
    return {**jobs, "entropy": partial(entropy.of, asked)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--items", type=int, nargs="*", default=[1, 8])
    parser.add_argument("--item-rounds", type=int, default=5)
    args = parser.parse_args()
    random.seed(0)
    pool = [case.conversation for case in read_cases([STARTER_QUIZ])]
    remote = Remote(args.url, None)
    entropy = SemanticEntropy(remote)
    for items in args.items:
        seconds = interleaved(partial(scoring, remote, entropy, pool, items), args.item_rounds)
        for name in ("probe", "tsv"):
            ratio = with_interval(seconds["entropy"] / seconds[name], np.median, ".1f")
            taken = np.median(seconds[name])
            print(f"{items} items, {name}: {taken:.2f} s, {ratio} times as fast as entropy")


if __name__ == "__main__":
    main()
