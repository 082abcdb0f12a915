"""Speeds up a model's short passes on a CPU.

A plain linear layer rearranges its weights in every call, which for a sentence takes longer than
the product itself.
"""

from typing import Any

import torch
from torch import Tensor, nn

USUAL_TOKENS = 32


def prepack(model: nn.Module) -> None:
    """For inference only."""
    if not torch.backends.mkldnn.is_available():
        return
    for parent in list(model.modules()):
        for name, layer in list(parent.named_children()):
            if (
                type(layer) is nn.Linear
                and layer.weight.is_cpu
                and layer.weight.dtype == torch.float32
            ):
                setattr(parent, name, _Prepacked(layer))


class _Prepacked(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        # Some models read `weight` themselves.
        self.weight, self.bias = layer.weight, layer.bias
        self.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), USUAL_TOKENS)

    def forward(self, x: Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")
