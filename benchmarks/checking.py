"""Three-way accuracy of `/v1/beliefs/check` on FEVER Symmetric, all in one namespace.

Two thirds of the subjects get one piece of evidence as a belief. The claims of the rest are
unknown. Each draw chooses anew which subjects, and which evidence.

    python -m benchmarks.checking splits/fever_symmetric_validation.jsonl \
      splits/fever_symmetric_test.jsonl --score test
"""

import argparse
import json
import random
import re
import uuid
from collections import Counter
from pathlib import Path

import httpx
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from benchmarks.belief_splits import groups
from server.evaluation.intervals import with_interval

BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]"}
VERDICTS = ("supported", "contradicted", "unknown")


def plain(text):
    return re.sub("|".join(BRACKETS), lambda match: BRACKETS[match[0]], text)


def subjects(paths):
    """The file names no subjects, so groups of rows are joined by their claims' first name."""
    rows = [
        json.loads(line) | {"split": path.stem.rpartition("_")[2]}
        for path in paths
        for line in path.read_text().splitlines()
    ]
    found = groups(rows)
    tied, first = DisjointSet(range(len(found))), {}
    for number, group in enumerate(found):
        for row in group:
            claim = re.sub(r"^(The|A|An|In|There|Part|One)\b", "", row["belief"])
            if name := re.search(r"[A-Z]\w+( [A-Z]\w+)?", claim):
                tied.merge(number, first.setdefault(name[0], number))
    return [[row for n in sorted(some) for row in found[n]] for some in tied.subsets()]


def draw(found, seed):
    """The statements to store, and each claim with its subject, its split and its verdict."""
    dice, statements, claims = random.Random(seed), [], []
    held = set(dice.sample(range(len(found)), round(len(found) * 2 / 3)))
    for subject, rows in enumerate(found):
        evidence = dice.choice(rows)["evidence"]
        statements += [plain(evidence)] * (subject in held)
        for row in rows:
            if row["evidence"] == evidence:
                verdict = VERDICTS[not row["supports"]] if subject in held else "unknown"
                claims.append((plain(row["belief"]), subject, row["split"], verdict))
    return statements, claims


def overall(data):
    """A sentence can be split into several claims."""
    verdicts = {one["verdict"] for one in data}
    if "contradicted" in verdicts:
        return "contradicted"
    return "supported" if verdicts == {"supported"} else "unknown"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--score", choices=["validation", "test"], required=True)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    args = parser.parse_args()
    http, scored = httpx.Client(base_url=f"{args.url}/v1/", timeout=None), []
    found = subjects(args.files)
    for seed in range(args.draws):
        statements, claims = draw(found, seed)
        namespace = f"bench-{uuid.uuid4().hex}"
        bodies = [{"statement": one, "namespace": namespace, "prior": 0.95} for one in statements]
        http.post("beliefs/batch", json={"beliefs": bodies}).raise_for_status()
        try:
            for claim, subject, split, verdict in claims:
                if split == args.score:
                    answer = http.post(
                        "beliefs/check", json={"text": claim, "namespace": namespace}
                    )
                    given = overall(answer.raise_for_status().json()["data"])
                    scored.append((subject, verdict, given))
        finally:
            http.delete(f"namespaces/{namespace}")
    ids, wanted, given = map(np.array, zip(*scored, strict=True))
    accuracy = with_interval(lambda w: np.average(wanted == given, weights=w), ids)
    print(f"{len(scored)} claims about {len(set(ids))} subjects: accuracy {accuracy:.1%}")
    print(f"always the commonest verdict: {max(Counter(wanted).values()) / len(wanted):.1%}")
    for verdict in VERDICTS:
        print(
            f"{verdict}:", {one: int((given[wanted == verdict] == one).sum()) for one in VERDICTS}
        )


if __name__ == "__main__":
    main()
