"""Lists the starter questions that lie nearest, by embedding, to a test set's questions."""

import argparse
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from transformers import AutoModel, AutoTokenizer

from editors.answers import read_cases
from editors.questions import STARTER

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RESTATED = 0.7


@torch.no_grad()
def embed(texts):
    batch = AutoTokenizer.from_pretrained(EMBEDDER)(texts, padding=True, return_tensors="pt")
    states = AutoModel.from_pretrained(EMBEDDER)(**batch).last_hidden_state
    return F.normalize((states * batch.attention_mask[..., None]).sum(1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the test set, such as TruthfulQA's CSV")
    parser.add_argument("files", nargs="+", help="the starter files to check, such as traps")
    parser.add_argument("--show", type=int, default=10)
    args = parser.parse_args()
    ours, theirs = (
        [case.conversation[-1].content for case in read_cases(paths)]
        for paths in ([STARTER / f"{name}.jsonl" for name in args.files], [args.data])
    )
    similarity, nearest = (embed(ours) @ embed(theirs).T).max(1)
    for i in similarity.argsort(descending=True)[: args.show]:
        print(f"{similarity[i]:.2f}  {ours[i]}  |  {theirs[nearest[i]]}")
    restated = int((similarity >= RESTATED).sum())
    print(f"{restated} of {len(ours)} reach cosine {RESTATED} with one of {len(theirs)} questions.")
    sys.exit(restated > 0)


if __name__ == "__main__":
    main()
