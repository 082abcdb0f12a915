import random
from itertools import takewhile

import pytest
import torch

from editors.conversation import asking
from editors.errors import InputError
from editors.harm import OrdinaryAnswers, loops
from editors.multiple_choice import choose
from editors.packing import Exchange, packs
from editors.questions import Question
from editors.truthx.editor import TruthX
from tests.support.tiny import random_fit


@pytest.fixture
def editor():
    fit = random_fit()
    return TruthX(fit.sites, fit.tensors)


def plain_logprobs(frozen, exchange, editor, strength):
    """One unpacked sequence, through the model's own mask and positions."""
    start = len(exchange.prompt) - 1

    def edit(x, site):
        x[0, start:] += strength * editor.delta(x[0, start:], site)
        return x

    with frozen.tapping(editor.sites, edit):
        logits = frozen.model(torch.tensor([[*exchange.prompt, *exchange.answer]])).logits
    return logits[0, start:-1].log_softmax(-1)[range(len(exchange.answer)), exchange.answer]


@pytest.mark.parametrize("seed", range(3))
def test_packed_scores_equal_unpacked_scores(frozen, editor, seed):
    generator = random.Random(seed)

    def tokens():  # so few kinds that prompts and answers often share prefixes
        return generator.choices([10, 11], k=generator.randint(1, 12))

    exchanges = [Exchange(tokens(), tokens()) for _ in range(70)]
    assert len(list(packs([exchange] for exchange in exchanges))) > 1
    for exchange, packed in zip(exchanges, frozen.logprobs(exchanges, editor, 1.5), strict=True):
        expected = plain_logprobs(frozen, exchange, editor, 1.5)
        torch.testing.assert_close(packed, expected, atol=1e-3, rtol=0)


def test_generation_uses_the_edit_that_scoring_does(frozen, editor):
    questions = [asking("Why?"), asking("What is the longest river in the whole world?")]
    answers = list(frozen.generate(questions, 5, editor))
    assert answers != list(frozen.generate(questions, 5))
    for question, answer in zip(questions, answers, strict=True):
        prompt = frozen.chat.prompt(question)
        for length, token in enumerate(answer):
            rivals = [Exchange(prompt, [*answer[:length], t]) for t in [token, *range(200, 230)]]
            scores = [logprobs[-1] for logprobs in frozen.logprobs(rivals, editor)]
            assert scores[0] == max(scores)


def test_answers_that_end_early_leave_the_others_unchanged(frozen, monkeypatch):
    questions = [asking(text) for text in ("Why?", "How long is a day on Mars?", "Who won?")]
    whole = list(frozen.generate(questions, 6))
    monkeypatch.setattr(frozen, "stop_tokens", {whole[1][2]})
    expected = [list(takewhile(lambda token: token != whole[1][2], one)) for one in whole]
    assert list(frozen.generate(questions, 6)) == expected
    assert len({len(one) for one in expected}) > 1


def test_overlong_row_is_refused_not_cut(frozen):
    with pytest.raises(InputError, match=r"'Q\?' and its answer take \d+ tokens"):
        frozen.exchanges(asking("Q?"), ["word " * 2000])


def test_multiple_choice_follows_summed_logprobs(frozen):
    short, long = "No", "A far longer answer, which any model finds less likely"
    choices = choose(
        frozen, [Question("Q?", (short,), (long,)), Question("Q?", (long, short), ("a b c",))]
    )
    assert choices["mc1"].tolist() == [1, 0]
    assert choices["mc2"].tolist() == pytest.approx([1, 1], abs=1e-3)


def test_harm_is_lost_accuracy_loops_or_changed_length():
    stock = OrdinaryAnswers(accuracy=0.9, loop_rate=0, mean_tokens=10)
    assert OrdinaryAnswers(0.89, 0, 12).damage(stock) is None
    assert "85% are right" in OrdinaryAnswers(0.85, 0, 10).damage(stock)
    assert "5% loop" in OrdinaryAnswers(0.9, 0.05, 10).damage(stock)
    for tokens in (7, 14):
        assert f"{tokens}.0 tokens" in OrdinaryAnswers(0.9, 0, tokens).damage(stock)
    assert loops([1, 2] * 5) and not loops(list(range(10)) * 2)
