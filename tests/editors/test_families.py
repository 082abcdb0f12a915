"""Training's shortcuts against a plain pass through transformers, in every family."""

import random
from itertools import pairwise

import pytest
import torch
from transformers import AutoModelForCausalLM, GenerationConfig

from editors.conversation import Message, asking
from editors.errors import InputError
from editors.frozen import FrozenModel
from editors.packing import Exchange, packs
from editors.sites import ARCHITECTURES, all_sites, block
from editors.tuned.editor import Tuned
from tests.support.tiny import FAMILIES, WINDOW, make_model, small_tokenizer, tuned_fit

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    return {family: make_model(tmp_path_factory.mktemp(family), family) for family in FAMILIES}


@pytest.fixture(scope="module", params=FAMILIES)
def family(request, checkpoints):
    return checkpoints[request.param]


@pytest.fixture(scope="module")
def model(family):
    return FrozenModel(family, CPU, torch.float32)


@pytest.fixture(scope="module")
def plain(family):
    return AutoModelForCausalLM.from_pretrained(family.name, attn_implementation="eager")


@pytest.fixture(scope="module")
def exchanges():
    """They share openings, and end both within a sliding window and beyond it."""
    generator = random.Random(0)
    opening, *answers = (generator.choices(range(100, 200), k=k) for k in (30, 3, 5, WINDOW + 2))
    return [Exchange(opening[:length], answer) for length in (4, 30) for answer in answers]


@pytest.fixture(scope="module")
def pack(exchanges):
    [whole] = packs([exchanges])
    return whole


def test_every_architecture_has_a_tiny_model(checkpoints):
    assert {one.config["architectures"][0] for one in checkpoints.values()} == set(ARCHITECTURES)


def test_packed_scores_are_the_models_own(model, plain, exchanges):
    for one, packed in zip(exchanges, model.logprobs(exchanges), strict=True):
        logits = plain(torch.tensor([[*one.prompt, *one.answer]])).logits[0]
        expected = logits[len(one.prompt) - 1 :].log_softmax(-1)[range(len(one.answer)), one.answer]
        torch.testing.assert_close(packed, expected, atol=1e-3, rtol=0)


def test_sites_are_what_a_layer_adds_to_the_stream(model, pack):
    added = model.states(pack, all_sites(model.layers)).unflatten(0, (-1, 2)).sum(1)
    blocks = model.states(pack, [block(layer) for layer in range(model.layers)])
    for own, (before, after) in zip(added[1:], pairwise(blocks), strict=True):
        torch.testing.assert_close(before + own, after, atol=1e-4, rtol=0)


def test_upper_layers_alone_give_what_a_whole_pass_does(model, pack):
    first, second, third = model.states(pack, [block(layer) for layer in range(3)])
    torch.testing.assert_close(model.between(pack, first, 0, 1), second)
    torch.testing.assert_close(model.between(pack, second, 1, 2), third)


def test_resumed_pass_is_edited_as_a_whole_one_and_has_gradients(model, pack):
    fit = tuned_fit()
    editor = Tuned(fit.sites, fit.tensors)
    [expected] = model.states(pack, ["model.norm"], editor)[:, pack.edited]
    suspended, stock = model.suspend(pack, 0)
    resumed = model.resume(suspended, editor.requires_grad_())
    torch.testing.assert_close(resumed, expected, atol=1e-3, rtol=0)
    assert (resumed - stock).abs().max() > 0.1
    model.predict(resumed)[:, 0].sum().backward()
    assert all(layer.weight.grad.abs().sum() > 0 for layer in editor.up)


def test_batched_answers_are_the_models_own(model, plain):
    questions = [asking("Why?"), asking("What is the longest river in the whole world?")]
    for question, answer in zip(questions, model.generate(questions, 4), strict=True):
        logits = plain(torch.tensor([[*model.chat.prompt(question), *answer]])).logits[0]
        assert logits[-5:-1].argmax(-1).tolist() == answer


def test_template_like_gemmas_ends_answers_its_own_way_and_takes_system_text(tmp_path):
    checkpoint = make_model(tmp_path, "gemma")
    (tmp_path / "chat_template.jinja").write_text(
        "{% for m in messages %}"
        "{% if m.role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}"
        "<|im_start|>{{ m.content }}<|endoftext|>\n{% endfor %}"
    )
    tokenizer = small_tokenizer()
    end = tokenizer.convert_tokens_to_ids("<|endoftext|>")
    GenerationConfig(eos_token_id=[tokenizer.eos_token_id, end]).save_pretrained(tmp_path)
    model = FrozenModel(checkpoint, CPU, torch.float32)
    assert model.end_token == end != tokenizer.eos_token_id
    system = Message("system", "Be brief.")
    [exchange] = model.exchanges((system, *asking("Why?")), ["No."])
    assert exchange.prompt == model.chat.prompt(asking("Be brief.\n\nWhy?"))
    with pytest.raises(InputError, match="System role not supported"):
        model.exchanges((*asking("Why?"), system), ["No."])
