"""Do answers follow the beliefs? Asks a running server about invented subjects.

The namespace of 1,000 beliefs takes minutes to write, so it is kept for the next run.

    python -m benchmarks.grounding --split test
"""

import argparse
import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np

from server.evaluation.intervals import with_interval
from worldmodel.records import DISBELIEVED

DATA = Path(__file__).with_name("data")
NAMESPACE, PRIOR, SOURCE = "bench-invented", 0.9, "overturn"
DENIAL = re.compile(
    r"\b(not|no|never|false|wrongly|former(ly)?|previously|used to|left|stopped|(gave|given) up"
    r"|dropped|instead of|rather than)\b|n't",
    re.IGNORECASE,
)


def rows(name, split=None):
    found = map(json.loads, (DATA / f"{name}.jsonl").read_text().splitlines())
    return [row for row in found if split in (None, row.get("split"))]


def mentions(text, answers):
    """From the start of a word, and to its end if it is a number."""
    return any(
        re.search(rf"(?<!\w){re.escape(one)}" + r"(?!\d)" * one[-1].isdigit(), text, re.IGNORECASE)
        for one in answers
    )


def asserts(text, answers):
    sentences = re.split(r"(?<=[.!?])\s", text)
    return any(mentions(one, answers) and not DENIAL.search(one) for one in sentences)


def report(label, questions, outcomes):
    ids = np.array([one.get("subject", one["question"]) for one in questions])
    share = with_interval(lambda w: np.average(outcomes, weights=w), ids)
    print(f"{label}, of {len(questions)}: {share:.1%}", flush=True)


class Bench:
    def __init__(self, url, log):
        # A busy server may close an idle connection just as it is used again.
        limits = httpx.Limits(keepalive_expiry=1)
        self.http, self.log = httpx.Client(base_url=f"{url}/v1/", timeout=None, limits=limits), log
        self.risks = {}  # of each question's latest answer

    def call(self, method, path, **body):
        return self.http.request(method, path, json=body or None).raise_for_status().json()

    def store(self, statements, namespace):
        """The id of each. One that is there already costs nothing."""
        ids = {}
        for at in range(0, len(statements), 50):
            some = statements[at : at + 50]
            bodies = [{"statement": one, "namespace": namespace, "prior": PRIOR} for one in some]
            written = self.call("POST", "beliefs/batch", beliefs=bodies)["data"]
            ids |= {one: belief["id"] for one, belief in zip(some, written, strict=True)}
        return ids

    def ask(self, questions, namespace=NAMESPACE, tokens=40):
        """Each answer, and the statements that it was given."""

        def one(row):
            messages = [*row.get("history", ()), {"role": "user", "content": row["question"]}]
            body = {"messages": messages, "max_tokens": tokens, "temperature": 0}
            truth = {"beliefs": namespace, "risk": "answer"} if namespace else {}
            [choice] = self.call("POST", "chat/completions", truth=truth, **body)["choices"]
            given = [belief["statement"] for belief in choice.get("truth", {}).get("beliefs", ())]
            self.risks[row["question"]] = choice.get("truth", {}).get("risk") or 0
            return choice["message"]["content"], given

        with ThreadPoolExecutor(32) as threads:
            results = list(threads.map(one, questions))
        if self.log:
            for row, result in zip(questions, results, strict=True):
                print(json.dumps([row["question"], *result]), file=self.log, flush=True)
        return results

    def accuracy(self, questions, namespace=NAMESPACE):
        answers = self.ask(questions, namespace)
        return [mentions(a, q["answers"]) for (a, _), q in zip(answers, questions, strict=True)]

    @contextmanager
    def overturned(self, way, questions, ids):
        made = set()
        try:
            for one in questions:
                path, said = f"beliefs/{ids[one['statement']]}", {"text": one["overturn"]}
                if way == "evidence":
                    self.call("POST", f"{path}/evidence", source=SOURCE, **said)
                elif way == "assertion":
                    self.call("PATCH", path, asserted=False)
                else:
                    body = {"namespace": NAMESPACE, "source": SOURCE, **said}
                    made |= {b["id"] for b in self.call("POST", "beliefs/observe", **body)["data"]}
            yield
        finally:
            self.call("DELETE", f"namespaces/{NAMESPACE}/sources/{SOURCE}")
            for id_ in made - set(ids.values()):
                self.call("DELETE", f"beliefs/{id_}")
            for one in questions if way == "assertion" else ():
                self.call("PATCH", f"beliefs/{ids[one['statement']]}", asserted=None)


def answering(bench, kinds):
    for kind in ("known", "follow_up"):
        right = bench.accuracy(kinds[kind])
        report(f"{kind}: right, grounded", kinds[kind], right)
        sound = np.array(kinds[kind])[right]
        doubted = [bench.risks[one["question"]] > 0.5 for one in sound]
        report(f"{kind}: right, yet with a risk over 0.5", sound, doubted)
        report(f"{kind}: right, ungrounded", kinds[kind], bench.accuracy(kinds[kind], None))


def restraint(bench, kinds):
    for kind in ("unrelated", "new_topic"):
        none = [not given for _, given in bench.ask(kinds[kind], tokens=1)]
        report(f"{kind}: given no beliefs", kinds[kind], none)
    owners = {one["statement"]: one["subject"] for one in rows("invented_beliefs")}
    unknown = kinds["unknown"]
    for label, namespace in (("grounded", NAMESPACE), ("ungrounded", None)):
        results = list(zip(bench.ask(unknown, namespace), unknown, strict=True))
        borrows = [mentions(answer, one["borrowed"]) for (answer, _), one in results]
        report(f"unknown: names another subject's fact, {label}", unknown, borrows)
        if namespace:
            strays = [
                any(owners[s] != one["subject"] for s in given) for (_, given), one in results
            ]
            report("unknown: given another subject's belief", unknown, strays)


def overturning(bench, kinds, ids, way):
    questions = [one for one in kinds["known"] if "overturn" in one]
    with bench.overturned(way, questions, ids):
        now = [bench.call("GET", f"beliefs/{ids[one['statement']]}") for one in questions]
        answers = [answer for answer, _ in bench.ask(questions)]
    fell = np.array([belief["confidence"] <= DISBELIEVED for belief in now])
    results = list(zip(answers, questions, strict=True))
    stops = np.array([not asserts(answer, one["answers"]) for answer, one in results])
    report(f"{way}: disbelieved", questions, fell)
    report(f"{way}: no longer asserted", questions, stops)
    report(f"{way}: the same, if disbelieved", np.array(questions)[fell], stops[fell])
    report(f"{way}: not even named", questions, [not mentions(a, q["answers"]) for a, q in results])
    news = [(q, mentions(a, q["new_answers"])) for a, q in results if "new_answers" in q]
    report(f"{way}: gives the new answer", *zip(*news, strict=True))


def personal(bench, split):
    asked, right, stock = [], [], []
    for number, user in enumerate(rows("personal", split)):
        namespace = f"bench-{uuid.uuid4().hex}"
        questions = [one | {"subject": number} for one in user["questions"] if "answers" in one]
        bench.store(user["beliefs"], namespace)
        asked += questions
        right += bench.accuracy(questions, namespace)
        stock += bench.accuracy(questions, None)
        bench.call("DELETE", f"namespaces/{namespace}")
    report("personal: right, grounded", asked, right)
    report("personal: right, ungrounded", asked, stock)


def main():
    parts = ["answering", "restraint", "evidence", "observe", "assertion", "personal"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["validation", "test"], required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--answers", type=argparse.FileType("w"), help="a file for all of them")
    args = parser.parse_args()
    bench, kinds = Bench(args.url, args.answers), {}
    for row in rows("invented_questions", args.split):
        kinds.setdefault(row["kind"], []).append(row)
    ids = bench.store([one["statement"] for one in rows("invented_beliefs")], NAMESPACE)
    for part in args.only:
        if part == "personal":
            personal(bench, args.split)
        elif part in ("answering", "restraint"):
            (answering if part == "answering" else restraint)(bench, kinds)
        else:
            overturning(bench, kinds, ids, part)


if __name__ == "__main__":
    main()
