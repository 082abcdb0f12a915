"""Splits a file of beliefs and evidence: a quarter to choose settings on, and the rest to test on.

Rows that share a belief, a piece of evidence or a context stay together.

    python benchmarks/belief_splits.py fever_symmetric.jsonl defeasible_snli.jsonl --out splits
"""

import argparse
import json
import random
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

VALIDATION_SHARE = 0.25


def groups(rows):
    # In Defeasible SNLI, unrelated scenes share stock phrases, so the scene alone ties rows.
    texts = [[r["context"]] if "context" in r else [r["belief"], r["evidence"]] for r in rows]
    tied = DisjointSet(text for some in texts for text in some)
    for some in texts:
        tied.merge(some[0], some[-1])
    grouped = {}
    for row, some in zip(rows, texts, strict=True):
        grouped.setdefault(tied[some[0]], []).append(row)
    return list(grouped.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for path in args.files:
        found = groups([json.loads(line) for line in path.read_text().splitlines()])
        random.Random(0).shuffle(found)
        cut = round(len(found) * VALIDATION_SHARE)
        for name, part in (("validation", found[:cut]), ("test", found[cut:])):
            lines = [json.dumps(row) + "\n" for group in part for row in group]
            (args.out / f"{path.stem}_{name}.jsonl").write_text("".join(lines))
            print(f"{path.stem}_{name}: {len(lines)} rows in {len(part)} groups")


if __name__ == "__main__":
    main()
