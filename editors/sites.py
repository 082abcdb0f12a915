"""The places in a decoder that are edited or read, named alike in transformers and vLLM."""

import re

# Each of these is compared with transformers through vLLM in the tests.
ARCHITECTURES = (
    "LlamaForCausalLM",
    "MistralForCausalLM",
    "Qwen2ForCausalLM",
    "Qwen3ForCausalLM",
)

SITE_PATTERN = r"^model\.layers\.(\d+)(\.self_attn|\.mlp)?$"


def all_sites(layers: int) -> list[str]:
    """The output of every attention and feed-forward module, in the order they run."""
    return [f"model.layers.{i}.{kind}" for i in range(layers) for kind in ("self_attn", "mlp")]


def block(layer: int) -> str:
    """The residual stream after a layer. It can be read; to change it, edit the layer's `mlp`."""
    return f"model.layers.{layer}"


def layer_of(site: str) -> int:
    return int(re.split(SITE_PATTERN, site)[1])
