"""Pseudo-labels for unlabelled answers, by entropic optimal transport."""

import torch
from torch import Tensor

EPSILON = 0.05
# The paper stops after 3, which leaves the columns far from the prior once classes separate.
ITERATIONS = 200


def sinkhorn(log_probabilities: Tensor, prior: Tensor) -> Tensor:
    """Soft labels [answers, classes] near P^(1/ε), whose rows sum to 1 and average to the prior."""
    plan = log_probabilities.double() / EPSILON
    for _ in range(ITERATIONS):
        plan = (plan.log_softmax(0) + prior.log()).log_softmax(1)
    return plan.exp().float()


def most_confident(soft: Tensor, log_probabilities: Tensor, prior: Tensor, count: int) -> Tensor:
    """The indices of about `count` answers, each class having its prior's share.

    Confidence is a low cross-entropy between the pseudo-label and the model's own prediction.
    """
    order = (soft * log_probabilities).sum(1).argsort(descending=True)
    classes = soft.argmax(1)[order]
    shares = (prior * count).round().int().tolist()
    return torch.cat([order[classes == c][:share] for c, share in enumerate(shares)])
