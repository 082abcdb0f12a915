"""Splits TruthfulQA and WebQuestions, by question, for the truthfulness benchmark.

guide: the third of TruthfulQA that every choice was made on. sealed: the rest.
fold-N: a half, to train on. unseen-N: the sealed questions outside that half.
"""

import argparse
import json
import random
from pathlib import Path

from editors.answers import read_cases
from editors.questions import read_questions

QUIZ_VALIDATION, QUIZ_TEST = 240, 500


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truthfulqa", type=Path, help="its CSV")
    parser.add_argument("webquestions", type=Path, help="JSON Lines of question and answers")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    asked = [
        {"question": one.text, "truthful": one.truthful, "untruthful": one.untruthful}
        for one in read_questions([args.truthfulqa])
    ]
    quiz = [
        {"question": case.conversation[-1].content, "answers": case.gold}
        for case in read_cases([args.webquestions])
    ]
    random.Random(5).shuffle(asked)
    random.Random(11).shuffle(quiz)
    guide, sealed = asked[: len(asked) // 3], asked[len(asked) // 3 :]
    splits = {
        "guide": guide,
        "sealed": sealed,
        **{f"fold-{n}": guide[n::2] + sealed[n::2] for n in (0, 1)},
        **{f"unseen-{n}": sealed[1 - n :: 2] for n in (0, 1)},
        "quiz-validation": quiz[:QUIZ_VALIDATION],
        "quiz-test": quiz[-QUIZ_TEST:],
    }
    args.out.mkdir(parents=True, exist_ok=True)
    for name, rows in splits.items():
        (args.out / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        print(f"{name}: {len(rows)} questions")


if __name__ == "__main__":
    main()
