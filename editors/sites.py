"""The places in a decoder where an edit can go, named alike in transformers and vLLM."""

import re

# Each of these is compared with transformers through vLLM in the tests.
ARCHITECTURES = (
    "LlamaForCausalLM",
    "MistralForCausalLM",
    "Qwen2ForCausalLM",
    "Qwen3ForCausalLM",
)

SITE_PATTERN = r"^model\.layers\.(\d+)\.(self_attn|mlp)$"


def all_sites(layers: int) -> list[str]:
    """The output of every attention and feed-forward module, in the order they run."""
    return [f"model.layers.{i}.{kind}" for i in range(layers) for kind in ("self_attn", "mlp")]


def layer_of(site: str) -> int:
    return int(re.split(SITE_PATTERN, site)[1])
