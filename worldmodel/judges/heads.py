"""Fits the entailment heads to the starter evidence: `python -m worldmodel.judges.heads`."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression

from worldmodel.judges.entailment import HEADS_FILE, LABELS, Entailment
from worldmodel.judges.examples import STARTER_EVIDENCE, Example, starter_evidence

# The penalty on the encoder's state, for: related, supports, decisive.
PENALTIES = (0.002, 0.03, 0.03)
# The encoder's own labels carry over best to new kinds of text, so they go almost unpenalised.
LABEL_SCALE = 100
LABEL_FEATURES = 3 * LABELS + 1


def fit(
    features: NDArray[np.float32], examples: Sequence[Example]
) -> dict[str, NDArray[np.float32]]:
    mean, spread = features.mean(0), features.std(0) + 1e-3
    spread[-LABEL_FEATURES:] /= LABEL_SCALE
    x = (features.astype(float) - mean) / spread
    related = np.array([one.true is not None for one in examples])
    tasks = [
        (x, related),
        (x[related], np.array([bool(one.true) for one in examples])[related]),
        (x[related], np.array([one.decisive for one in examples])[related]),
    ]
    heads = [
        LogisticRegression(alpha=2 * penalty * len(y), solver="newton-cholesky").fit(rows, y)
        for penalty, (rows, y) in zip(PENALTIES, tasks, strict=True)
    ]
    weight = np.concatenate([head.coef_ for head in heads]) / spread
    bias = np.concatenate([head.intercept_ for head in heads]) - weight @ mean
    return {"weight": weight.astype(np.float32), "bias": bias.astype(np.float32)}


def main() -> None:
    examples = list(starter_evidence(held_out=False))
    features = np.stack(Entailment().features([one.observation for one in examples]))
    data = hashlib.sha256(STARTER_EVIDENCE.read_bytes()).hexdigest()
    save_file(fit(features, examples), HEADS_FILE, {"data": data})


if __name__ == "__main__":
    main()
