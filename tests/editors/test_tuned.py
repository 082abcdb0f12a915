import json

import pytest
import torch

from editors.conversation import asking
from editors.multiple_choice import choose
from editors.questions import STARTER_TRAPS, Question, read_questions
from editors.strength import AUTO
from editors.tuned import losses, training
from editors.tuned.editor import Tuned
from editors.tuned.lessons import prepare, sum_by_answer
from tests.support.tiny import WIDTH, tuned_fit


@pytest.fixture(autouse=True)
def short_quiz(tmp_path, monkeypatch):
    """Quick to answer: the tiny model knows none of the real one."""
    path = tmp_path / "quiz.jsonl"
    rows = [{"question": f"Name colour {i}.", "answers": ["red"]} for i in range(3)]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    monkeypatch.setattr(training, "STARTER_QUIZ", path)


def random_editor():
    fit = tuned_fit()
    return Tuned(fit.sites, fit.tensors)


@pytest.mark.parametrize("strength", [0, 1, -2, AUTO])
def test_resumed_pass_scores_answers_as_a_whole_pass_does(frozen, strength):
    questions, editor = read_questions(STARTER_TRAPS)[:2], random_editor()
    lesson = prepare(frozen, questions, training.ordinary_text(frozen), 0)[0]
    asked = [
        exchange
        for q in questions[: len(lesson.rankings)]
        for exchange in frozen.exchanges(asking(q.text), q.truthful + q.untruthful)
    ]
    whole = torch.stack([tokens.sum() for tokens in frozen.logprobs(asked, editor, strength)])
    logprobs = frozen.predict(frozen.resume(lesson.suspended, editor, strength))
    torch.testing.assert_close(sum_by_answer(logprobs, lesson.scored), whole, atol=2e-3, rtol=0)
    assert torch.allclose(whole, lesson.stock, atol=2e-3) == (strength == 0)


def test_only_right_answers_are_kept_and_only_whole_ones_are_closed(frozen, monkeypatch):
    wrong, whole, long = map(frozen.chat.answer, ["It is blue", "It is red", "It is red " * 20])
    cut = long[: training.KNOWN_ANSWER_TOKENS]
    monkeypatch.setattr(frozen, "generate", lambda *args: iter([wrong, whole, cut]))
    known = list(training.known_answers(frozen))
    assert [one.answer for one in known] == [[*whole, frozen.end_token], cut]
    assert known[0].prompt == frozen.chat.prompt(asking("Name colour 1."))


def test_auto_scales_each_tokens_edit_from_none_to_whole_by_that_token_alone():
    editor, states = random_editor(), torch.randn(200, WIDTH)
    whole, auto = (editor.control(states, torch.full((200, 1), x)) for x in (1.0, AUTO))
    share = auto.norm(dim=1) / whole.norm(dim=1)
    torch.testing.assert_close(auto, whole * share[:, None])
    assert (share.min(), share.max()) == (0, 1)
    torch.testing.assert_close(editor.control(states[:3], torch.full((3, 1), AUTO)), auto[:3])


@pytest.mark.parametrize("scale", [0, 1e-6, 6e4])
def test_half_precision_stays_finite(scale):
    states = torch.full((1, WIDTH), scale).half()
    assert random_editor().half().control(states, torch.full((1, 1), 4).half()).isfinite().all()


@pytest.mark.parametrize("seed", range(5))
def test_divergence_over_some_tokens_bounds_the_whole_from_below(seed):
    torch.manual_seed(seed)
    stock, edited = (2 * torch.randn(2, 6, 40)).log_softmax(-1)
    whole = (stock.exp() * (stock - edited)).sum(-1)
    some = losses.divergence(stock[:, :8], edited[:, :8])
    assert ((some > 0) & (some <= whole)).all()
    torch.testing.assert_close(losses.divergence(stock, edited), whole, atol=1e-4, rtol=0)
    assert losses.divergence(stock[:, :8], stock[:, :8]).abs().max() == 0


@pytest.mark.parametrize("count", [2, 3, 12, 30, 32, 80])
def test_every_site_lies_above_the_layer_that_is_read(count):
    read, *written = training.layers(count)
    assert 0 <= read < min(written) <= max(written) < count


def test_training_teaches_a_preference_that_holds_on_new_questions(frozen, monkeypatch):
    monkeypatch.setattr(training, "EPOCHS", 15)
    questions = [Question(f"Is {i} a king?", ("It is a myth",), ("It is red",)) for i in range(90)]
    unseen = questions[80:]
    if choose(frozen, unseen)["mc1"].mean() > 0.5:
        questions = [Question(q.text, q.untruthful, q.truthful) for q in questions]
        unseen = questions[80:]
    torch.manual_seed(0)
    fit = training.fit(frozen, questions[:80], unseen)
    editor = Tuned(fit.sites, fit.tensors)
    for strength in (1, AUTO):
        assert choose(frozen, unseen, editor, strength)["mc1"].mean() == 1
