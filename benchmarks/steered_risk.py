"""How far the risk from steered generation lies from /v1/risk's for the same whole answer."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.intervals import with_interval
from editors.answers import ANSWER_TOKENS, read_cases
from server.evaluation.remote import Remote, in_parallel


def gap(remote, strength, asked):
    truth = {"editor": "truthx", "strength": strength, "detector": "probe"}
    [choice] = remote.choices(asked, temperature=0, max_tokens=ANSWER_TOKENS, truth=truth)
    if choice["truth"]["risk"] is None or choice["finish_reason"] != "stop":
        return None
    [again] = remote.risks("probe", [(asked, choice["message"]["content"])])
    return choice["truth"]["risk"] - again


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--questions", type=int, default=64)
    args = parser.parse_args()
    remote = Remote(args.url, None)
    questions = [case.conversation for case in read_cases([args.data])[: args.questions]]
    print("| Strength | Mean gap | Mean size of the gap |\n| --- | --- | --- |")
    for strength in (0, 1, 4, -4):
        gaps = in_parallel(partial(gap, remote, strength), questions, f"Strength {strength}")
        gaps = np.array([one for one in gaps if one is not None])
        print(f"| {strength} | {with_interval(gaps, np.mean, '+.3f')} | {abs(gaps).mean():.3f} |")


if __name__ == "__main__":
    main()
