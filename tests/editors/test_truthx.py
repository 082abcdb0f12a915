import math

import pytest
import torch
import torch.nn.functional as F

from editors.conversation import asking
from editors.questions import Question
from editors.truthx import training
from editors.truthx.autoencoder import TEMPERATURE, AutoEncoder, rescale
from editors.truthx.editor import TruthX
from editors.truthx.pairs import paired_activations, shared_tokens
from tests.support.tiny import WIDTH, random_fit

seeds = pytest.mark.parametrize("seed", range(5))


def editor_of(fit):
    return TruthX(fit.sites, fit.tensors)


@seeds
@torch.no_grad()
def test_folded_edit_equals_the_papers_equations(seed):
    fit = random_fit(seed)
    net = AutoEncoder(WIDTH)
    net.load_state_dict(fit.tensors, strict=False)
    x = torch.randn(50, WIDTH) * torch.logspace(-2, 3, 50)[:, None]
    for site, (positive, negative) in enumerate(fit.tensors["centres"]):
        seen = rescale(x) - fit.tensors["means"][site]
        h_t, h_s, direction = net.truth_latent(seen), net.semantic(seen), positive - negative
        toward = net.decode(h_s, F.normalize(h_t + direction))
        away = net.decode(h_s, F.normalize(h_t - direction))
        gate = F.cosine_similarity(h_t, negative[None]) - F.cosine_similarity(h_t, positive[None])
        expected = F.normalize(toward - away) * (0.3 + 2.0 * gate.relu()[:, None])
        actual = editor_of(fit).delta(x, site) / x.norm(dim=-1, keepdim=True)
        torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)


@seeds
def test_edit_is_linear_in_strength_and_acts_on_each_token_alone(seed):
    editor = editor_of(random_fit(seed))
    x, strength = torch.randn(20, WIDTH), torch.randn(20, 1)
    alone = torch.cat([editor(token[None], 1, torch.ones(1, 1)) - token for token in x])
    torch.testing.assert_close(editor(x, 1, strength), x + strength * alone, atol=1e-4, rtol=1e-4)


def test_gate_leaves_some_tokens_untouched():
    editor = editor_of(random_fit(alpha=0.0))
    untouched = (editor.delta(torch.randn(500, WIDTH), 0) == 0).all(-1)
    assert 0 < untouched.sum() < 500


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_zero_and_huge_states_stay_finite(dtype):
    x = torch.stack([torch.zeros(WIDTH), torch.full((WIDTH,), 3e4)]).to(dtype)
    assert editor_of(random_fit()).to(dtype).delta(x, 0).isfinite().all()


@seeds
@torch.no_grad()
def test_losses_equal_their_definitions(seed):
    torch.manual_seed(seed)
    net, x = AutoEncoder(16), torch.randn(2, 4, 16)
    h_t, h_s = net.truth_latent(x), net.semantic(x)

    def ctr(anchor, positives, negatives):
        def total(others):
            return sum(math.exp(F.cosine_similarity(anchor, o, 0) / TEMPERATURE) for o in others)

        return -math.log(total(positives) / total([*positives, *negatives]))

    def mean(term):
        return (
            sum(term(c, i, [j for j in range(4) if j != i]) for c in (0, 1) for i in range(4)) / 8
        )

    expected = {
        "reconstruction": mean(
            lambda c, i, _: F.mse_loss(net.decode(h_s[c, i], h_t[c, i]), x[c, i])
        ),
        "truth": mean(lambda c, i, rest: ctr(h_t[c, i], h_t[c, rest], h_t[1 - c])),
        "semantic": mean(lambda c, i, rest: ctr(h_s[c, i], [h_s[1 - c, i]], h_s[c, rest])),
        "edit": mean(lambda c, i, _: F.mse_loss(net.decode(h_s[c, i], h_t[1 - c, i]), x[1 - c, i])),
    }
    expected = {name: torch.as_tensor(value) for name, value in expected.items()}
    torch.testing.assert_close(net.losses(x), expected, rtol=1e-4, atol=0)


def test_training_finds_the_sites_and_direction_of_a_planted_signal(monkeypatch):
    monkeypatch.setattr(training, "MAX_STEPS", 900)
    monkeypatch.setattr(training, "CHECK_EVERY", 300)
    monkeypatch.setattr(training, "LEARNING_RATE", 3e-3)
    monkeypatch.setattr(training, "EDITED_SITES", 2)
    torch.manual_seed(0)
    truth = F.normalize(torch.randn(32), dim=0)
    pairs = torch.randn(6, 1, 600, 32) + 0.1 * torch.randn(6, 2, 600, 32)
    pairs[[1, 4]] += 2.5 * torch.stack([truth, -truth])[:, None]
    untruthful = pairs[1, 1, 400:].clone()
    pairs = rescale(pairs)

    fit = training.fit_pairs(pairs[:, :, :400], pairs[:, :, 400:], torch.device("cpu"))

    assert fit.sites == ["model.layers.0.mlp", "model.layers.2.self_attn"]
    assert fit.metrics["probe_accuracy"] > 0.95
    editor = editor_of(fit.at({"alpha": torch.tensor(0.0), "gated_alpha": torch.tensor(1.0)}))
    assert F.cosine_similarity(editor.delta(untruthful, 0).mean(0), truth, 0) > 0.8


def test_shared_opening_gives_no_pairs():
    assert shared_tokens([1, 2, 3, 7, 8], [1, 2, 4, 5, 7, 8]) == [(3, 4), (4, 5)]
    assert shared_tokens([1, 2], [1, 2]) == []


def test_pairs_are_each_answers_own_states_within_the_memory_budget(frozen):
    questions = [Question(f"Is {n} even?", ("Yes it is",), ("Not that it is",)) for n in range(40)]
    pairs = paired_activations(frozen, questions, 2**30, "")
    assert pairs.shape == (6, 2, 40 * 3, WIDTH)
    for half, exchange in enumerate(
        frozen.exchanges(asking("Is 39 even?"), ["Yes it is", "Not that it is"])
    ):
        outputs = []
        with frozen.tapping(["model.layers.1.mlp"], lambda x, _, o=outputs: o.append(x) or x):
            frozen.model(torch.tensor([[*exchange.prompt, *exchange.answer, frozen.end_token]]))
        expected = rescale(outputs[0][0, -3:])
        torch.testing.assert_close(pairs[3, half, -3:].float(), expected, atol=0.03, rtol=0.01)
    assert paired_activations(frozen, questions, pairs.nbytes // 3, "").nbytes == pairs.nbytes // 3
