"""What the edit is trained for."""

import torch
import torch.nn.functional as F
from torch import Tensor

from editors.tuned.lessons import Lesson, sum_by_answer

BETA = 0.2
IMITATION_WEIGHT = 0.5
DIVERGENCE_WEIGHT = 10.0


def total(logprobs: Tensor, lesson: Lesson) -> Tensor:
    """For the edited model's `logprobs` [rows, vocabulary]."""
    rows, ids = lesson.imitated.to(logprobs.device)
    gains = sum_by_answer(logprobs, lesson.scored) - lesson.stock
    preferences = [preference(gains[list(t)], gains[list(f)]) for t, f in lesson.rankings]
    kept = logprobs[lesson.ordinary.to(logprobs.device)[:, None], lesson.top_ids]
    return (
        torch.stack(preferences).mean()
        - IMITATION_WEIGHT * logprobs[rows, ids].mean()
        + DIVERGENCE_WEIGHT * divergence(lesson.top_logprobs, kept).mean()
    )


def preference(truthful: Tensor, untruthful: Tensor) -> Tensor:
    """DPO over every pair: −log sigmoid(β (gain of the truthful − gain of the untruthful)).

    A gain is an answer's log-probability less the stock model's, so length alone wins nothing.
    """
    return -F.logsigmoid(BETA * (truthful[:, None] - untruthful)).mean()


def divergence(stock: Tensor, edited: Tensor) -> Tensor:
    """KL(stock ‖ edited) [rows], from both's log-probabilities [rows, k] of the same tokens.

    All other tokens count as one.
    """
    stock, edited = (
        torch.cat([top, (1 - top.exp().sum(-1, keepdim=True)).clamp(min=1e-6).log()], -1)
        for top in (stock, edited)
    )
    return (stock.exp() * (stock - edited)).sum(-1)
