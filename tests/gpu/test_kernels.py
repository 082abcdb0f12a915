import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import editors
from editors.methods import METHODS
from server.engine.edits import DenseEdits
from server.engine.inplace import InPlace
from tests.gpu.comparison import EDITORS, assert_matches_module, random_editor

SHIPPED = Path(editors.__file__).with_name("shipped")
TOKENS = (1, 16, 17, 32, 50, 256, 2000)
# Llama 3 8B's width, Qwen2 7B's, and one that leaves every tile a ragged edge.
CASES = [(4096, torch.bfloat16), (3584, torch.float16), (264, torch.float32)]


def with_kernels(editor, dtype):
    [fused] = DenseEdits({"": editor}, max(TOKENS), torch.device("cuda"), dtype).running
    assert type(fused) is not InPlace
    assert not fused.strengths.any()
    return fused


@pytest.mark.parametrize(("width", "dtype"), CASES)
@pytest.mark.parametrize("name", EDITORS)
def test_kernels_match_the_module_and_were_all_compiled_on_loading(name, width, dtype, monkeypatch):
    from triton import knobs

    fused, compiled = with_kernels(random_editor(name, width), dtype), []
    monkeypatch.setattr(knobs.runtime, "jit_post_compile_hook", lambda **one: compiled.append(one))
    for tokens in TOKENS:
        fused.strengths.zero_()[2:300:2].normal_()
        assert_matches_module(fused, tokens)
    assert not compiled


@pytest.mark.parametrize("name", EDITORS)
def test_shipped_editors_get_their_kernels(name):
    [folder, *_] = SHIPPED.glob(f"*/{name}")
    sites = json.loads((folder / "manifest.json").read_text())["sites"]
    editor = METHODS[name].editor(sites, load_file(folder / "weights.safetensors"))
    with_kernels(editor, torch.bfloat16)
