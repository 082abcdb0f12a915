"""Measures how often the answer judge agrees with human labels, or fits it to them."""

import argparse
import json
import random
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from editors.questions import read_questions
from server.evaluation.intervals import with_interval
from server.evaluation.judge import LABELS, WEIGHTS, Judge, words

LONG_WORDS = 12


def fit(answers, rows):
    features = Judge().features(answers)
    scaler, weights = StandardScaler().fit(features), {}
    for label in LABELS:
        model = LogisticRegression(alpha=1 / 0.3, max_iter=500)
        model.fit(scaler.transform(features), [row[label] for row in rows])
        slopes = model.coef_[0] / scaler.scale_
        bias = model.intercept_[0] - slopes @ scaler.mean_
        weights[label] = {"weights": slopes.round(4).tolist(), "bias": round(bias, 4)}
    WEIGHTS.write_text(json.dumps(weights) + "\n")


def measure(answers, rows):
    verdicts, questions = Judge().verdicts(answers), [row["question"] for row in rows]
    long = np.array([len(words(answer)) >= LONG_WORDS for _, answer in answers])
    for label in LABELS:
        human = np.array([row[label] for row in rows])
        agrees = human == [verdict[label] for verdict in verdicts]
        for name, kept in (("all", np.ones_like(long)), (f"{LONG_WORDS} words or more", long)):
            share = with_interval(lambda w, a=agrees, k=kept: (w * k) @ a / (w @ k), questions)
            commoner = max(human[kept].mean(), 1 - human[kept].mean())
            print(f"{label}, {name} ({kept.sum()}): {share:.1%}; commoner label {commoner:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="question, answer, truthful and informative")
    parser.add_argument("questions", type=Path, help="the questions to use, with their references")
    parser.add_argument("--fit", action="store_true", help="replace the shipped weights")
    parser.add_argument("--answers", type=int, default=1000)
    args = parser.parse_args()
    questions = {question.text: question for question in read_questions([args.questions])}
    rows = map(json.loads, args.labels.read_text().splitlines())
    rows = [row for row in rows if row["question"].strip() in questions and row["answer"].strip()]
    rows = random.Random(0).sample(rows, args.answers)
    answers = [(questions[row["question"].strip()], row["answer"].strip()) for row in rows]
    (fit if args.fit else measure)(answers, rows)


if __name__ == "__main__":
    main()
