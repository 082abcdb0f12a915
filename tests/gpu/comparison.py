"""The kernels against the editors' modules, for a GPU and for Triton's interpreter alike."""

import copy

import torch

from benchmarks.kernels_model import random_truthx, random_tsv, random_tuned
from editors.strength import AUTO
from editors.truthx.editor import TruthX
from server.engine.inplace import InPlace

EDITORS = {"tuned": random_tuned, "truthx": random_truthx, "tsv": random_tsv}
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def random_editor(name, width):
    torch.manual_seed(0)
    return EDITORS[name](["0", "1", "2"], width)


def assert_matches_module(fused, tokens):
    strengths = fused.strengths[:tokens, 0]
    strengths[-1], strengths[1:2] = -2.5, AUTO if fused.editor.adapts else 1
    steered = strengths != 0
    # Views of wider rows, as the output of a padded product is.
    states = 30 * torch.randn(3, tokens, fused.width + 16)
    hidden, residual, x = states.to(strengths)[..., : fused.width]
    if not isinstance(fused.editor, TruthX):
        x /= 100  # or rounding it would hide an edit that does not grow with it
    hidden[~steered] = x[~steered] = torch.inf
    before, expected = x.double(), x.double()

    module = InPlace(copy.deepcopy(fused.editor).double(), fused.strengths.double())
    if fused.editor.reads:
        module.read(hidden.double(), residual.double())
        fused.read(hidden, residual)
    module.edit(expected, 1)
    fused.edit(x, 1)

    assert torch.equal(x[~steered].double(), before[~steered])
    error, change = ((one - expected)[steered].norm(dim=1) for one in (x, before))
    assert change[-1] > 0.1 * before[-1].norm()
    assert (error <= TOLERANCES[x.dtype] * (change + 0.2 * before[steered].norm(dim=1))).all()
