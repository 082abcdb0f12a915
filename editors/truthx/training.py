"""Fits TruthX: trains the auto-encoder, ranks the modules, and finds each one's direction."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import trange

from editors.base import Fit
from editors.errors import InputError
from editors.frozen import FrozenModel
from editors.questions import Question
from editors.sites import all_sites
from editors.truthx.autoencoder import AutoEncoder
from editors.truthx.pairs import paired_activations

EDITED_SITES = 10
FINALIST_SITES = 16
TRAINING_BYTES = 3 * 2**29
VALIDATION_BYTES = 2**29
BATCH_PAIRS = 128
LEARNING_RATE = 3e-4
MAX_STEPS = 4000
CHECK_EVERY = 500
PATIENCE = 3

# The paper generates with α = 1 ungated, and answers multiple choice with α = 4.5 gated.
SETTINGS = [
    {"alpha": torch.tensor(alpha), "gated_alpha": torch.tensor(gated_alpha)}
    for alpha, gated_alpha in [
        *((0.0, gated) for gated in (0.25, 0.5, 1.0, 2.0, 4.5)),
        *((alpha, 0.0) for alpha in (0.1, 0.25, 0.5, 1.0)),
    ]
]


def fit(model: FrozenModel, training: Sequence[Question], validation: Sequence[Question]) -> Fit:
    pairs = paired_activations(model, training, TRAINING_BYTES, "Training activations")
    held_out = paired_activations(model, validation, VALIDATION_BYTES, "Validation activations")
    if min(pairs.shape[2], held_out.shape[2]) < 2:
        raise InputError("The truthful and untruthful answers are the same. Check the columns.")
    return replace(fit_pairs(pairs, held_out, model.device), settings=SETTINGS)


def fit_pairs(pairs: Tensor, held_out: Tensor, device: torch.device) -> Fit:
    """Both are [sites, 2, pairs, d], and are centred in place.

    Most sites carry no sign of truth and would drown the rest, so each check drops the worse
    half. The result is the check whose best sites validated best.
    """
    sites, _, count, width = pairs.shape
    means = torch.stack([site.float().mean((0, 1)) for site in pairs]).to(pairs.dtype)
    pairs -= means[:, None, None]
    held_out -= means[:, None, None]
    net = AutoEncoder(width).to(device)
    optimiser = torch.optim.Adam(net.parameters(), lr=LEARNING_RATE, fused=True)
    ranked = list(range(sites))
    best_accuracy, best_step = -1.0, 0
    with trange(1, MAX_STEPS + 1, desc="Auto-encoder", unit="step") as steps:
        for step in steps:
            # One site per batch: across sites, contrasts would only learn to tell sites apart.
            batch = pairs[ranked[step % len(ranked)]][:, torch.randperm(count)[:BATCH_PAIRS]]
            optimiser.zero_grad()
            torch.stack(list(net.losses(batch.to(device).float()).values())).sum().backward()
            optimiser.step()
            if step % CHECK_EVERY:
                continue
            accuracy = {site: _accuracy(net, pairs[site], held_out[site]) for site in ranked}
            ranked.sort(key=accuracy.__getitem__, reverse=True)
            del ranked[max(FINALIST_SITES, len(ranked) // 2) :]
            top_accuracy = fmean(accuracy[site] for site in ranked[:EDITED_SITES])
            steps.set_postfix(accuracy=f"{top_accuracy:.3f}")
            if top_accuracy > best_accuracy:
                best_accuracy, best_step, chosen = top_accuracy, step, sorted(ranked[:EDITED_SITES])
                weights = {name: tensor.half().cpu() for name, tensor in net.state_dict().items()}
            elif step - best_step >= PATIENCE * CHECK_EVERY:
                break
    net.load_state_dict(weights)
    centres = torch.stack([_latents(net, pairs[site]).mean(1) for site in chosen])
    names = all_sites(sites // 2)
    return Fit(
        sites=[names[site] for site in chosen],
        tensors={**weights, "means": means[chosen].float(), "centres": centres.cpu()},
        metrics={"probe_accuracy": best_accuracy},
    )


def _accuracy(net: AutoEncoder, known: Tensor, unseen: Tensor) -> float:
    """How often an unseen token lies nearer to its own class's centre."""
    positive, negative = F.normalize(_latents(net, known).mean(1), dim=-1)
    truthful, untruthful = _latents(net, unseen) @ (positive - negative)
    return float(torch.cat([truthful > 0, untruthful < 0]).float().mean())


@torch.no_grad()
def _latents(net: AutoEncoder, x: Tensor) -> Tensor:
    return net.truth_latent(x.to(net.attention.weight))
