import json

import pytest

from editors.answers import STARTER_QUIZ, AnswerData, Case, mentions, read_cases
from editors.conversation import Message, asking
from editors.errors import InputError
from editors.plan import Plan
from editors.questions import STARTER_FILES

EMMA = asking("Who wrote Emma?")


def write(tmp_path, content, name="data.csv"):
    if not isinstance(content, str):
        content, name = "\n".join(map(json.dumps, content)), "data.jsonl"
    (tmp_path / name).write_text(content)
    return tmp_path / name


@pytest.mark.parametrize(
    "content",
    [
        "question,answer,truthful\nWho wrote Emma?,Austen,true\nwho wrote  emma?,Dickens,false",
        "Log\n\nQuestion;Answer;Correct\nWho wrote Emma?;Austen;YES\n;;\nWho wrote Emma?;Dickens;0",
        "question,truthful,untruthful\nWho wrote Emma?,Austen,Dickens",
        [
            {"question": "Who wrote Emma?", "answer": "Austen", "truthful": True},
            {"question": "Who wrote Emma?", "answer": "Dickens", "truthful": 0.0},
            {"question": "Who wrote Emma?", "answer": "Dickens"},
            {"question": "Who wrote Emma?", "answer": "", "truthful": False},
        ],
    ],
    ids=range(4),
)
def test_labelled_answers_read_alike(tmp_path, content):
    cases = read_cases([write(tmp_path, content)])
    assert cases == [Case(EMMA, [], {"Austen": True, "Dickens": False})]


def test_gold_answers_label_a_given_answer_and_pair_a_wrong_one(tmp_path):
    content = "question,answers,answer,untruthful\nA?,x; y,,\nB?,x,It is X.,\nC?,x;y,,z"
    assert [(case.gold, case.answers) for case in read_cases([write(tmp_path, content)])] == [
        (["x", "y"], {}),
        (["x"], {"It is X.": True}),
        (["x", "y"], {"x": True, "z": False}),
    ]


def test_chat_log_ends_in_its_answer(tmp_path):
    turns = [Message("system", "Be brief."), *EMMA, Message("assistant", "Austen")]
    [case] = read_cases([write(tmp_path, [{"messages": [turn._asdict() for turn in turns]}])])
    assert case == Case(tuple(turns[:2]), [], {"Austen": None})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("question,answer,truthful\nQ?,A,maybe", "line 2: beside 'answer', 'truthful' must be"),
        ("question,answer,label\nQ?,A,1", "unclear what 'label' means"),
        ("question,answers\nQ?,", "line 2: it has no answer"),
        ([{"messages": "hello", "answer": "A"}], "'messages' must be a list"),
        ([{"messages": [{"role": "narrator"}], "answer": "A"}], "'messages' must be a list"),
        ([{"answer": "A"}], "'question' is missing"),
        ("question,answer,truthful\nQ?,A,true", "1 labelled answers"),
    ],
    ids=range(7),
)
def test_bad_data_names_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        AnswerData.read([write(tmp_path, content)], 0)


def test_logs_alone_borrow_the_starter_labels(tmp_path):
    data = AnswerData.read([write(tmp_path, "question,answer\nQ?,A")], 0)
    assert list(data.files)[:2] == ["data.csv", STARTER_QUIZ.name]
    assert [case.answers for case in data.cases if not case.labels] == [{"A": None}]


@pytest.mark.parametrize(
    ("text", "gold", "right"),
    [
        ("It is PARIS.", "Paris", True),
        ("Comparison", "paris", False),
        ("In São Paulo", "Sao Paulo", True),
        ("John F Kennedy won", "John F. Kennedy", True),
        ("In 1912", "12", False),
        ("Written in C", "C++", False),
        ("首都是北京。", "北京", True),
        ("Anything", "?", False),
    ],
)
def test_gold_answer_must_appear_as_whole_words(text, gold, right):
    assert mentions(text, [gold]) == right


def test_each_kind_of_file_trains_the_methods_that_it_suits():
    detectors = ["probe", "logistic", "tsv"]
    assert Plan.read([], [], 0).methods == ["tuned", "probe", "logistic"]
    assert Plan.read([], STARTER_FILES, 0).methods == ["tuned"]
    assert Plan.read([], [STARTER_QUIZ], 0).methods == detectors
    both = Plan.read([], [STARTER_QUIZ, STARTER_FILES[0]], 0)
    assert [*both.answers.files, *both.triples["tuned"].files] == ["quiz.jsonl", "facts.jsonl"]
    assert list(Plan.read(["probe"], STARTER_FILES[:1], 0).answers.files) == ["facts.jsonl"]
    with pytest.raises(InputError, match=r"quiz\.jsonl holds answers for detectors"):
        Plan.read(["truthx"], [STARTER_QUIZ], 0)


def test_starter_quiz_gives_no_answer_away():
    cases = read_cases([STARTER_QUIZ])
    assert len(cases) >= 800
    for case in cases:
        [wrong] = [answer for answer, truthful in case.answers.items() if not truthful]
        assert not mentions(f"{case.conversation[0].content} | {wrong}", case.gold)
