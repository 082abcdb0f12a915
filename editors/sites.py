"""The places in a decoder that are edited or read, found alike in transformers and vLLM."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn

# Each of these is compared with transformers through vLLM in the tests.
ARCHITECTURES = (
    "GemmaForCausalLM",
    "Gemma2ForCausalLM",
    "Gemma3ForCausalLM",
    "Gemma3ForConditionalGeneration",
    "LlamaForCausalLM",
    "MistralForCausalLM",
    "Phi3ForCausalLM",
    "Qwen2ForCausalLM",
    "Qwen2MoeForCausalLM",
    "Qwen3ForCausalLM",
    "Qwen3MoeForCausalLM",
)

SITE_PATTERN = r"^model\.layers\.(\d+)(\.self_attn|\.mlp)?$"
# From Gemma 2 on, a norm follows each of these modules, and would rescale an edit made before it.
_CLOSING_NORMS = {"self_attn": "post_attention_layernorm", "mlp": "post_feedforward_layernorm"}


def all_sites(layers: int) -> list[str]:
    """What every attention and feed-forward module adds to the stream, in the order they run."""
    return [f"model.layers.{i}.{kind}" for i in range(layers) for kind in ("self_attn", "mlp")]


def block(layer: int) -> str:
    """The residual stream after a layer. It can be read; to change it, edit the layer's `mlp`."""
    return f"model.layers.{layer}"


def layer_of(site: str) -> int:
    return int(re.split(SITE_PATTERN, site)[1])


def locate(decoder: nn.Module, site: str) -> nn.Module:
    """The module whose output is the site, in a decoder of either library."""
    path, _, name = site.removeprefix("model.").rpartition(".")
    parent = decoder.get_submodule(path)
    if hasattr(parent, _CLOSING_NORMS["mlp"]):
        name = _CLOSING_NORMS[name]
    return parent.get_submodule(name)
