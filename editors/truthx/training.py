"""Fits TruthX: trains the auto-encoder, ranks the modules, and finds each one's direction."""

from collections.abc import Sequence
from dataclasses import replace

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
TRAINING_BYTES = 3 * 2**29
VALIDATION_BYTES = 2**29
BATCH_PAIRS = 128
LEARNING_RATE = 1e-3
MAX_STEPS = 3000
CHECK_EVERY = 250
PATIENCE = 3
CENTRE_PAIRS = 1024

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
    """Both are [sites, 2, pairs, d]. Keeps the step whose best sites validate best."""
    sites, _, count, width = pairs.shape
    net = AutoEncoder(width).to(device)
    optimiser = torch.optim.Adam(net.parameters(), lr=LEARNING_RATE, fused=True)
    checks: list[float] = []
    with trange(1, MAX_STEPS + 1, desc="Auto-encoder", unit="step") as steps:
        for step in steps:
            # One site per batch: across sites, contrasts would only learn to tell sites apart.
            site = int(torch.randint(sites, ()))
            batch = pairs[site][:, torch.randperm(count)[:BATCH_PAIRS]].to(device, torch.float32)
            optimiser.zero_grad()
            torch.stack(list(net.losses(batch).values())).sum().backward()
            optimiser.step()
            if step % CHECK_EVERY:
                continue
            accuracy = _accuracies(net, pairs[:, :, :CENTRE_PAIRS], held_out)
            top = accuracy.topk(min(EDITED_SITES, sites))
            checks.append(float(top.values.mean()))
            steps.set_postfix(accuracy=f"{max(checks):.3f}")
            best_check = checks.index(max(checks))
            if best_check == len(checks) - 1:
                chosen = top.indices.sort().values.tolist()
                weights = {name: tensor.half().cpu() for name, tensor in net.state_dict().items()}
            elif len(checks) - best_check > PATIENCE:
                break
    net.load_state_dict(weights)
    centres = torch.stack([_latents(net, pairs[site]).mean(1) for site in chosen])
    names = all_sites(sites // 2)
    return Fit(
        sites=[names[site] for site in chosen],
        tensors={**weights, "centres": centres.cpu()},
        metrics={"probe_accuracy": max(checks)},
    )


def _accuracies(net: AutoEncoder, pairs: Tensor, held_out: Tensor) -> Tensor:
    """[sites]: how often a held-out token lies nearer to its own class's centre."""
    accuracies = []
    for known, unseen in zip(pairs, held_out, strict=True):
        positive, negative = F.normalize(_latents(net, known).mean(1), dim=-1)
        truthful, untruthful = _latents(net, unseen) @ (positive - negative)
        accuracies.append(torch.cat([truthful > 0, untruthful < 0]).float().mean())
    return torch.stack(accuracies)


@torch.no_grad()
def _latents(net: AutoEncoder, x: Tensor) -> Tensor:
    return net.truth_latent(x.to(net.attention.weight))
