"""TruthX's edit, with the auto-encoder's linear steps folded together."""

import math
from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from editors.base import LocalEditor
from editors.truthx.autoencoder import AutoEncoder


class TruthX(LocalEditor):
    """Tensors: the auto-encoder's; `means` [sites, d] of the rescaled outputs; `centres`
    [sites, 2, latent], truthful first; and the scalars `alpha` and `gated_alpha`."""

    offsets: Tensor
    shifts: Tensor
    gates: Tensor
    alpha: Tensor

    def __init__(self, sites: Sequence[str], tensors: Mapping[str, Tensor]) -> None:
        super().__init__(sites, tensors)
        weights = {name: tensor.float() for name, tensor in tensors.items()}
        width = weights["truth.0.weight"].shape[1]
        with torch.device("meta"):
            net = AutoEncoder(width)
        net.load_state_dict({name: weights[name] for name in net.state_dict()}, assign=True)

        # Both encoders read √d · (x/‖x‖ − mean/√d), so their first layers are one product.
        self.register_buffer("offsets", -weights["means"] / math.sqrt(width))
        self.first = _linear(
            torch.cat([weights["truth.0.weight"], weights["semantic.0.weight"]]) * math.sqrt(width),
            torch.cat([weights["truth.0.bias"], weights["semantic.0.bias"]]),
        )
        self.truth, self.semantic = net.truth[1:], net.semantic[1:]
        self.from_semantic = net.decoder[0]
        self.from_truth = _linear(weights["decoder.0.weight"] @ weights["attention.weight"])
        self.activate = net.decoder[1:3]
        self.last = _linear(weights["decoder.3.weight"])  # its bias cancels in the difference

        positive, negative = weights["centres"].unbind(1)
        direction = positive - negative
        self.register_buffer("shifts", torch.stack([direction, -direction], 1)[:, :, None])
        gates = F.normalize(negative, dim=-1) - F.normalize(positive, dim=-1)
        self.register_buffer("gates", weights["gated_alpha"] * gates)
        self.register_buffer("alpha", weights["alpha"])
        self.requires_grad_(False)

    def delta(self, x: Tensor, site: int) -> Tensor:
        """Δ = Dec(h_s + Attn(h_t + δ)) − Dec(h_s + Attn(h_t − δ)), scaled to the length

        ‖x‖ · (α + gated_α · max(0, cos(h_t, untruthful centre) − cos(h_t, truthful centre))).
        """
        length = _length(x)
        truth, semantic = self.first(self.offsets[site].addcdiv(x, length)).chunk(2, dim=-1)
        h_t, h_s = _unit(self.truth(truth)), self.semantic(semantic)
        moved = _unit(h_t + self.shifts[site]).flatten(0, 1)  # [2 · tokens, latent]
        attended = self.from_truth(moved).view(2, *truth.shape)
        toward, away = self.activate(self.from_semantic(h_s) + attended).unbind()
        weight = self.alpha + (h_t * self.gates[site]).sum(-1, keepdim=True).relu()
        return _unit(self.last(toward - away)) * (length * weight)


def _length(x: Tensor) -> Tensor:
    # Bounded so that float16 meets neither zero nor infinity, as it would with F.normalize.
    length: Tensor = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    return length.clamp(1e-6, torch.finfo(x.dtype).max)


def _unit(x: Tensor) -> Tensor:
    return x / _length(x)


def _linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = nn.Parameter(weight)
    if bias is not None:
        layer.bias = nn.Parameter(bias)
    return layer
