"""From scores to probabilities, and how good either is."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import Tensor

BINS = 10
LEAST_SLOPE = 1e-3


def platt(scores: Tensor, false: Tensor, weights: Tensor | None = None) -> Tensor:
    """The slope and intercept that turn a held-out score into the log-odds of being false.

    A prior on the slope and Platt's softened labels keep a few labels from giving certainty.
    """
    x, y = scores.double().numpy(), false.bool().numpy()
    mean, spread = x.mean(), x.std() or 1.0
    soft = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((~y).sum() + 2))
    fitted = LogisticRegression().fit(
        np.tile((x - mean) / spread, 2)[:, None],
        np.repeat([1, 0], len(x)),
        sample_weight=(
            np.stack([soft, 1 - soft]) * (1 if weights is None else weights.numpy())
        ).ravel(),
    )
    # A few unlucky labels may flatten the curve, but must not turn the detector upside down.
    slope = max(fitted.coef_.item(), LEAST_SLOPE) / spread
    return torch.tensor([slope, fitted.intercept_.item() - slope * mean], dtype=torch.float32)


def auroc(scores: ArrayLike, false: ArrayLike, weights: ArrayLike | None = None) -> float:
    return float(roc_auc_score(false, scores, sample_weight=weights))


def calibration_error(risks: ArrayLike, false: ArrayLike) -> float:
    """The gap between risk and the share that was false, averaged over ten bins by their size."""
    risks = np.asarray(risks)
    bins = np.minimum((risks * BINS).astype(int), BINS - 1)
    gaps = np.bincount(bins, risks - np.asarray(false, dtype=float))
    return float(np.abs(gaps).sum() / len(risks))


def validation_figures(scores: Tensor, false: Tensor, calibration: Tensor) -> dict[str, float]:
    slope, intercept = calibration
    return {
        "auroc": auroc(scores, false),
        "calibration_error": calibration_error(torch.sigmoid(slope * scores + intercept), false),
        "false_share": float(false.float().mean()),
    }
