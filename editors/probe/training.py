"""Fits `probe`, and `logistic`, the plain probe that it is measured against."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from tqdm import tqdm

from editors.base import Fit
from editors.calibration import auroc, platt, validation_figures
from editors.examples import Examples
from editors.frozen import FrozenModel
from editors.probe.summaries import FOLDS, Summaries, summarise

PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3)
LAST_STATE_SHARES = (0.15, 0.5, 0.85)
INVERSE_PENALTIES = (1e-3, 1e-2, 1e-1)
# A smoother probe carries over better to other questions, so it wins a near tie.
NEAR_TIE = 0.005

# A mask of the answers to learn from -> weights [sites, d, 2], and the score of an average answer.
Learner = Callable[[Tensor], tuple[Tensor, Tensor]]


def fit(model: FrozenModel, examples: Examples) -> Fit:
    """Ridge regression on a passage's mean and last states at every site."""
    data = summarise(model, examples)
    x = data.answers()
    centre, spread = x.mean(0), x.std(0) + 1e-6
    z = (x - centre) / spread / x[0, ..., 0].numel() ** 0.5
    grams = [part.flatten(1) @ part.flatten(1).T for part in z.unbind(-1)]

    def ridge(penalty: float, last_share: float, rows: Tensor) -> tuple[Tensor, Tensor]:
        # In its dual form, since there are more features than answers.
        gram = torch.lerp(grams[0], grams[1], last_share)[rows][:, rows]
        y, weight = data.false[rows].float(), data.weights[rows]
        prior = (y * weight).sum() / weight.sum()
        factor = torch.linalg.cholesky(gram + torch.diag(penalty / weight))
        dual = torch.zeros(len(x))
        dual[rows] = torch.cholesky_solve((y - prior)[:, None], factor)[:, 0]
        shares = torch.tensor([1 - last_share, last_share]) / x[0, ..., 0].numel() ** 0.5
        weights = torch.tensordot(dual, z, 1) * shares / spread
        return weights, (weights * centre).sum()

    return _best(data, [partial(ridge, p, s) for p in PENALTIES for s in LAST_STATE_SHARES])


def fit_plain(model: FrozenModel, examples: Examples) -> Fit:
    """Logistic regression on a passage's mean state at one site."""
    data = summarise(model, examples)
    x = data.answers()[..., 0]
    centre, spread = x.mean(0), x.std(0) + 1e-6

    def logistic(c: float, site: int, rows: Tensor) -> tuple[Tensor, Tensor]:
        z = (x[rows, site] - centre[site]) / spread[site]
        fitted = LogisticRegression(alpha=1 / c, max_iter=1000).fit(
            z, data.false[rows], data.weights[rows]
        )
        weights = torch.zeros(*centre.shape, 2)
        weights[site, :, 0] = torch.tensor(fitted.coef_[0]) / spread[site]
        return weights, weights[site, :, 0] @ centre[site]

    sites = range(len(data.sites))
    return _best(data, [partial(logistic, c, site) for c in INVERSE_PENALTIES for site in sites])


def _best(data: Summaries, learners: Sequence[Learner]) -> Fit:
    """The first learner that nearly ties for the best on held-out folds, fitted to every label."""
    held_out = [_held_out_scores(data, learn) for learn in tqdm(learners, desc="Cross-validating")]
    aurocs = [auroc(scores, data.false, data.weights) for scores in held_out]
    best = next(i for i, value in enumerate(aurocs) if value >= max(aurocs) - NEAR_TIE)
    scores, learn, validation = held_out[best], learners[best], data.folds == 0
    calibration = platt(scores, data.false, data.weights)
    metrics = validation_figures(scores[validation], data.false[validation], calibration)

    def token_scores(weights: Tensor) -> Tensor:
        return torch.einsum("std,sd->t", data.tokens.float(), weights[..., 0])

    weights, average = learn(torch.ones_like(validation))
    # Fitted to scores from a probe that has not seen these tokens, then moved to this one's.
    unseen, final = token_scores(learn(~validation)[0]), token_scores(weights)
    token_calibration = platt(unseen - unseen.mean(), data.tokens_false)
    used = weights.flatten(1).any(1)
    tensors = {
        "weights": weights[used],
        "calibration": _centred_on(average, calibration),
        "token_calibration": _centred_on(final.mean(), token_calibration),
    }
    return Fit(
        [site for site, kept in zip(data.sites, used, strict=True) if kept], tensors, metrics
    )


def _held_out_scores(data: Summaries, learn: Learner) -> Tensor:
    scores = torch.empty(len(data.false))
    for fold in range(FOLDS):
        rows = data.folds == fold
        weights, average = learn(~rows)
        scores[rows] = data.scores(weights)[rows] - average
    return scores


def _centred_on(average: Tensor, calibration: Tensor) -> Tensor:
    slope, intercept = calibration
    return torch.stack([slope, intercept - slope * average])
