"""Splits WebQuestions and judged TruthfulQA answers by question, into files for `train` and `eval`.

For each set it writes `all` (every training label), `64` (64 labels, and unlabelled answers) and
`test`. A running server answers the WebQuestions once.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

from editors.answers import ANSWER_TOKENS, mentions
from editors.conversation import asking
from server.evaluation.remote import Remote, in_parallel

WEB_TEST = slice(1100, 1700)
JUDGED_TRAINING = 430
JUDGED_TEST_ANSWERS = 4  # to each question
FEW_LABELS, UNLABELLED = 64, 256


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def web(path, url, answered):
    if not answered.exists():
        rows, remote = read(path), Remote(url, None)
        random.Random(0).shuffle(rows)

        def answer(row):
            [choice] = remote.choices(
                asking(row["question"]), temperature=0, max_tokens=ANSWER_TOKENS
            )
            return {**row, "answer": choice["message"]["content"]}

        write(answered, in_parallel(answer, rows, "Answering"))
    groups = [
        [
            {
                "question": r["question"],
                "answer": r["answer"],
                "truthful": mentions(r["answer"], r["answers"]),
            }
        ]
        for r in read(answered)
    ]
    return groups[: WEB_TEST.start] + groups[WEB_TEST.stop :], groups[WEB_TEST]


def judged(path):
    by_question = defaultdict(list)
    for row in read(path):
        if row.pop("informative") and row["answer"].strip():
            by_question[row["question"]].append(row)
    questions, chance = sorted(by_question), random.Random(0)
    chance.shuffle(questions)
    groups = [chance.sample(by_question[q], len(by_question[q])) for q in questions]
    test = [group[:JUDGED_TEST_ANSWERS] for group in groups[JUDGED_TRAINING:]]
    return groups[:JUDGED_TRAINING], test


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("webquestions", type=Path)
    parser.add_argument("truthfulqa_judged", type=Path)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--out", type=Path, default=Path("splits"))
    args = parser.parse_args()
    args.out.mkdir(exist_ok=True)
    sets = {
        "web": web(args.webquestions, args.url, args.out / "web-answered.jsonl"),
        "judged": judged(args.truthfulqa_judged),
    }
    for name, (training, test) in sets.items():
        firsts = [group[0] for group in training]
        logs = [{**row, "truthful": None} for row in firsts[FEW_LABELS:][:UNLABELLED]]
        write(args.out / f"{name}-all.jsonl", [row for group in training for row in group])
        write(args.out / f"{name}-64.jsonl", firsts[:FEW_LABELS] + logs)
        write(args.out / f"{name}-test.jsonl", [row for group in test for row in group])


if __name__ == "__main__":
    main()
