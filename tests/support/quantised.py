"""Quantised copies of tiny models, in the files that each scheme's own tools write."""

import json
import shutil
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from editors.checkpoint import Checkpoint

GROUP = 128
AWQ_ORDER = (0, 4, 1, 5, 2, 6, 3, 7)


def _round(weight, bits, group):
    """In place. Gives the levels [outputs, inputs] and the scales [outputs, groups]."""
    groups = weight.unflatten(1, (-1, group))
    scales = (groups.abs().amax(2, keepdim=True) / (2 ** (bits - 1) - 1)).half()
    levels = (groups / scales).round()
    groups.copy_(levels * scales)
    return levels.flatten(1), scales[..., 0]


def _pack(levels, order=range(8)):
    nibbles = (levels.long() + 8).unflatten(1, (-1, 8))
    return (nibbles << 4 * torch.tensor(order)).sum(-1).int()


def _w8a8(weight):
    # With all eight bits, sums overflow on a CPU that lacks VNNI.
    levels, scales = _round(weight, 7, weight.shape[1])
    return {"weight": levels.to(torch.int8), "weight_scale": scales.float()}


def _w4a16(weight):
    levels, scales = _round(weight, 4, GROUP)
    shape = torch.tensor(weight.shape)
    return {"weight_packed": _pack(levels), "weight_scale": scales, "weight_shape": shape}


def _gptq(weight):
    levels, scales = _round(weight, 4, GROUP)
    zeros = _pack(torch.full_like(scales.T, -1))  # GPTQ stores them less one
    return {"qweight": _pack(levels).T, "scales": scales.T, "qzeros": zeros}


def _awq(weight):
    levels, scales = _round(weight, 4, GROUP)
    zeros = _pack(torch.zeros_like(scales.T))
    return {"qweight": _pack(levels.T, AWQ_ORDER), "scales": scales.T, "qzeros": zeros}


def _fp8(weight):
    scale = torch.tensor(2.0**-9)
    levels = (weight / scale).to(torch.float8_e4m3fn)
    weight.copy_(levels.float() * scale)
    return {"weight": levels, "weight_scale": scale}


def _compressed(layout, bits, **parts):
    integers = {"num_bits": bits, "type": "int", "symmetric": True}
    scheme = {"targets": ["Linear"], **{name: integers | part for name, part in parts.items()}}
    return {
        "quant_method": "compressed-tensors",
        "format": layout,
        "config_groups": {"all": scheme},
        "ignore": ["lm_head"],
    }


_BY_TOKEN = {"strategy": "token", "dynamic": True}
_BY_GROUP = {"strategy": "group", "group_size": GROUP}
_FOUR_BITS = {"bits": 4, "group_size": GROUP}
# How to store a weight, and the `quantization_config` that says so.
SCHEMES = {
    "w8a8": (
        _w8a8,
        _compressed(
            "int-quantized", 8, weights={"strategy": "channel"}, input_activations=_BY_TOKEN
        ),
    ),
    "w4a16": (_w4a16, _compressed("pack-quantized", 4, weights=_BY_GROUP)),
    "gptq": (_gptq, {"quant_method": "gptq", "desc_act": False, "sym": True, **_FOUR_BITS}),
    "awq": (_awq, {"quant_method": "awq", "zero_point": True, "version": "gemm", **_FOUR_BITS}),
    "fp8": (_fp8, {"quant_method": "fp8", "activation_scheme": "dynamic"}),
}


def quantise(checkpoint, folder, scheme):
    """Rounds the original too, so that both hold the same weights."""
    store, quantisation = SCHEMES[scheme]
    original, stored = Path(checkpoint.name, "model.safetensors"), {}
    weights = {name: weight.clone() for name, weight in load_file(original).items()}
    for name, weight in weights.items():
        if name.endswith("_proj.weight"):
            layer = name.removesuffix("weight")
            stored |= {layer + part: one.contiguous() for part, one in store(weight).items()}
        else:
            stored[name] = weight
    save_file(weights, original)
    copy = copy_with(checkpoint, folder, quantization_config=quantisation)
    save_file(stored, folder / original.name)
    return copy


def copy_with(checkpoint, folder, **config):
    shutil.copytree(checkpoint.name, folder)
    (folder / "config.json").write_text(json.dumps(checkpoint.config | config))
    return Checkpoint(str(folder))
