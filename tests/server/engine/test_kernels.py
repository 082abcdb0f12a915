"""The GPU's kernels, through Triton's interpreter."""

from functools import cache

import pytest
import torch
import triton
from triton.runtime.interpreter import InterpretedFunction

from server.engine.inplace import InPlace
from server.engine.kernels.choice import KINDS, fastest
from server.engine.kernels.tuned import FusedTuned
from tests.gpu.comparison import EDITORS, assert_matches_module, random_editor

# Width, tokens and type. The widths leave every tile a ragged edge.
CASES = [(264, 19, torch.float32), (72, 70, torch.float16)]


@pytest.fixture(autouse=True)
def interpreter(monkeypatch):
    """TRITON_INTERPRET would have to be set before anything imports Triton."""
    slow = cache(InterpretedFunction)
    monkeypatch.setattr(triton.JITFunction, "run", lambda f, *a, **k: slow(f.fn).run(*a, **k))
    monkeypatch.setattr(triton.JITFunction, "__call__", lambda f, *a, **k: slow(f.fn)(*a, **k))


@pytest.mark.parametrize(("width", "tokens", "dtype"), CASES)
@pytest.mark.parametrize("name", EDITORS)
def test_kernels_match_the_module_and_leave_other_tokens_alone(name, width, tokens, dtype):
    editor = random_editor(name, width).to(dtype)
    assert_matches_module(KINDS[type(editor)](editor, torch.zeros(tokens, 1, dtype=dtype)), tokens)


@pytest.mark.parametrize(
    ("edit", "chosen"),
    [(FusedTuned.edit, FusedTuned), (lambda *args: None, InPlace), (lambda *args: 1 / 0, InPlace)],
    ids=["right", "wrong", "failing"],
)
def test_only_kernels_that_match_the_module_are_used(edit, chosen, monkeypatch, caplog):
    monkeypatch.setattr(FusedTuned, "edit", edit)
    strengths = torch.zeros(2, 1)
    assert type(fastest(random_editor("tuned", 16), strengths)) is chosen
    assert bool(caplog.records) == (chosen is InPlace)
    assert not strengths.any()


@pytest.mark.parametrize("x", [torch.ones(3, 16), torch.ones(2, 8), torch.ones(16, 2).T])
def test_states_of_another_layout_are_refused(x):
    with pytest.raises(ValueError, match="laid out"):
        FusedTuned(random_editor("tuned", 16), torch.ones(2, 1)).edit(x, 0)
