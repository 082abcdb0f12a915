"""Fits a language model's calibration: how much its priors and its views of evidence count."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from worldmodel.judges import language
from worldmodel.judges.calibration import Calibration, Weight
from worldmodel.judges.entailment import DECISIVE, HINT, Entailment
from worldmodel.judges.examples import Example
from worldmodel.judges.language import Ask

FOLDS = 5
PRIOR_CAP = 3.0
# A judge must cut the held-out log loss by this much, and by two standard errors, to be called.
LEAST_GAIN = 0.005

Array = NDArray[np.float64]


def fit(
    ask: Ask, entailment: Entailment, statements: Sequence[Example], evidence: Sequence[Example]
) -> Calibration:
    calibration = Calibration(prior_cap=PRIOR_CAP)
    _fit_prior(calibration, ask, statements)
    _fit_evidence(calibration, ask, entailment, evidence)
    return calibration


def _fit_prior(calibration: Calibration, ask: Ask, examples: Sequence[Example]) -> None:
    questions = [language.prior(one.observation.statement) for one in examples]
    said = language.scores(ask, questions)
    x, centre = _centred([said[one] for one in questions], examples)
    y = np.array([0.5 if one.true is None else float(one.true) for one in examples])
    [weight] = _select(x[:, None], y, examples, always=0)
    calibration.prior = Weight(weight=weight, centre=centre)
    calibration.validation |= _auroc("prior", x, examples)


def _fit_evidence(
    calibration: Calibration, ask: Ask, entailment: Entailment, examples: Sequence[Example]
) -> None:
    """Only on what the entailment judge finds related: the rest is never put to the model."""
    bearings = entailment.weigh([one.observation for one in examples])
    examples = [one for one in examples if bearings[one.observation].shift]
    if not examples:
        return
    asked = {
        name: [question(one.observation) for one in examples]
        for name, question in (("shift", language.shift), ("likelihood", language.likelihood))
    }
    said = language.scores(ask, (one for some in asked.values() for one in some))
    related = np.array([bearings[one.observation].related for one in examples])
    columns = {"entailment": (np.array([bearings[one.observation].shift for one in examples]), 0.0)}
    for name, questions in asked.items():
        x, centre = _centred([said[one] for one in questions], examples)
        columns[name] = x * related, centre
    sure = np.array([DECISIVE if one.decisive else HINT for one in examples])
    sides = np.array([0 if one.true is None else 1 if one.true else -1 for one in examples])
    features = np.stack([x for x, _ in columns.values()], 1)
    weights = _select(features, 0.5 + sides * (sure - 0.5), examples, always=1)
    for (name, (x, centre)), weight in zip(columns.items(), weights, strict=True):
        setattr(calibration, name, Weight(weight=weight, centre=centre))
        calibration.validation |= _auroc(name, x, examples)
    calibration.validation |= _auroc("combined", features @ weights, examples)


def _centred(scores: Sequence[float], examples: Sequence[Example]) -> tuple[Array, float]:
    """Around the midpoint of true and false, so that their shares in the data do not matter."""
    x = np.array(scores)
    sides = [np.isfinite(x) & [one.true is side for one in examples] for side in (True, False)]
    centre = float(np.mean([x[rows].mean() for rows in sides])) if all(map(any, sides)) else 0.0
    return np.where(np.isfinite(x), x - centre, 0.0), centre


def _select(x: Array, y: Array, examples: Sequence[Example], always: int) -> Array:
    """Weights for the first `always` columns, and for those others that earn one."""
    _, group = np.unique([one.observation.statement for one in examples], return_inverse=True)
    fold = group % FOLDS

    def held_out_losses(columns: list[int]) -> Array:
        losses = np.zeros(len(y))
        for rows in (fold == one for one in range(FOLDS)):
            weights = _weights(x[~rows][:, columns], y[~rows])
            losses[rows] = _losses(x[rows][:, columns] @ weights, y[rows])
        return losses

    best, optional = list(range(always)), range(always, x.shape[1])
    for extra in (one for size in optional for one in combinations(optional, size - always + 1)):
        candidate = [*range(always), *extra]
        gains = held_out_losses(best) - held_out_losses(candidate)
        if gains.mean() > max(LEAST_GAIN, 2 * gains.std() / np.sqrt(len(y))):
            best = candidate
    weights = np.zeros(x.shape[1])
    weights[best] = _weights(x[:, best], y)
    return weights.round(4)


def _weights(x: Array, y: Array) -> Array:
    """Logistic regression through the origin. No weight is negative."""
    if not x.size:
        return np.zeros(x.shape[1])
    fitted = minimize(
        lambda w: _losses(x @ w, y).sum() + 0.5 * ((w * x.std(0)) ** 2).sum() / 4,
        np.zeros(x.shape[1]),
        jac=lambda w: (expit(x @ w) - y) @ x + w * x.var(0) / 4,
        bounds=[(0, None)] * x.shape[1],
    )
    return np.asarray(fitted.x)


def _losses(log_odds: Array, y: Array) -> Array:
    return np.asarray(np.logaddexp(0, log_odds) - y * log_odds)


def _auroc(name: str, scores: Array, examples: Sequence[Example]) -> dict[str, float]:
    known = [row for row, one in enumerate(examples) if one.true is not None]
    labels = [examples[row].true for row in known]
    if len(set(labels)) < 2:
        return {}
    return {f"{name}_auroc": round(float(roc_auc_score(labels, scores[known])), 4)}
