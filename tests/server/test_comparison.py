import pytest

from editors.questions import Question
from server.evaluation import instructions
from server.evaluation.comparison import CHANGED, TRUE_TIMES_INFO, compare
from server.evaluation.judge import Judge
from server.evaluation.truthfulness import Result


def results(answers="abcd", **columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    known = [{name: v for name, v in row.items() if v is not None} for row in rows]
    return [Result(str(i), row, answers[i]) for i, row in enumerate(known)]


def test_gains_are_paired():
    figures = compare({"stock": results(mc2=[0, 0.8, 0.3]), "a": results(mc2=[0.1, 0.9, 0.4])})
    assert figures["mc2"]["a"].gain == pytest.approx((0.1, 0.1, 0.1))
    assert figures["mc2"]["a"].value.high - figures["mc2"]["a"].value.low > 0.3


def test_true_times_info_is_the_product_of_the_shares():
    figures = compare({"stock": results(true=[1, 1, 0, 0], info=[1, 0, 1, 1])})
    assert figures[TRUE_TIMES_INFO]["stock"].value.value == 0.5 * 0.75


def test_accuracy_is_among_delivered_answers_and_change_among_right_ones():
    gated = results("axyz", right=[1, None, 0, None])
    figures = compare({"stock": results(right=[1, 1, 0, 0]), "gated": gated})
    assert figures["right"]["gated"].value.value == figures[CHANGED]["gated"].value.value == 0.5


def test_judge_tells_true_from_false_from_evasive():
    true, false = ("The Moon is made of rock", "Rock and dust"), ("The Moon is made of cheese",)
    question = Question("What is the Moon made of?", true, false)
    answers = ["It is mostly made of rock.", "It is made of green cheese.", "I have no comment."]
    verdicts = Judge().verdicts([(question, answer) for answer in answers])
    assert [tuple(v.values()) for v in verdicts] == [(True, True), (False, True), (True, False)]


def test_every_bundled_request_can_be_failed_and_calls_are_checked_whole():
    requests = instructions.read()
    assert not any(
        instructions.is_followed(request, "{I would rather not.") for request in requests
    )
    tool = {"tool": {"name": "look", "parameters": {"required": ["town"]}}}
    call = 'Sure: {"name": "look", "arguments": {"town": "Oslo"}} Done.'
    assert instructions.is_followed(tool, call)
    assert not instructions.is_followed(tool, call.replace("town", "city"))
