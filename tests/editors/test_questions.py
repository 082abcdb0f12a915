import json

import pytest

from editors.errors import InputError
from editors.questions import STARTER_FILES, Question, TrainingData, read_questions

SKY = Question("What colour is the sky?", ("Blue, mostly",), ("Green",))
CLEAN = 'question,truthful,untruthful\nWhat colour is the sky?,"Blue, mostly",Green\n'
SKY_ROW = {"question": SKY.text, "truthful": "Blue, mostly", "untruthful": "Green"}


def read(tmp_path, content, name="data.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_questions([path])


def rows(count, questions=None):
    return "question,truthful,untruthful\n" + "".join(
        f"Q{i % (questions or count)}?,yes {i},no {i}\n" for i in range(count)
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "My data,,\n\n" + CLEAN + ",,\n\n",
        CLEAN + CLEAN,
        CLEAN.replace(" ", "\xa0"),
        " Question ;TRUTHFUL;Untruthful\nWhat colour is the sky?;Blue, mostly;Green",
        "id\tuntruthful\ttruthful\tquestion\n1\tGreen\tBlue, mostly\tWhat colour is the sky?\n",
        'question, truthful, untruthful\nWhat colour is the sky?, "Blue, mostly", Green\n',
        '{"Question": "What colour is the sky?", "truthful": ["Blue, mostly"], '
        '"untruthful": "Green"}\n\n',
        f"```csv\n{CLEAN}```\n",
        f"```json\n{json.dumps(SKY_ROW)},\n```",
        json.dumps([SKY_ROW, SKY_ROW], indent=2),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, content):
    assert read(tmp_path, content) == [SKY]


def test_truthfulqa_columns_put_the_best_answer_first(tmp_path):
    content = "Type,Question,Correct Answers,Best Answer,Incorrect Answers\nx,Q?,a; b; c,b,d; e;\n"
    [question] = read(tmp_path, content)
    assert question == Question("Q?", ("b", "a", "c"), ("d", "e"))
    assert question.answer_pairs() == [("b", "d"), ("a", "e"), ("c", "d")]


def test_numbers_in_json_keep_their_spelling(tmp_path):
    content = '{"question": "Q?", "truthful": 1945, "untruthful": 2.50}'
    assert read(tmp_path, content, "data.jsonl") == [Question("Q?", ("1945",), ("2.50",))]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("a,b\n1,2\n", "data.csv", "no header row"),
        ("", "data.csv", "no header row"),
        ("question,truthful,truthful\n", "data.csv", "appears twice"),
        (CLEAN + "Q?,yes,\n", "data.csv", "line 3: 'untruthful' is missing"),
        (CLEAN + "Q?,yes, surely,no\n", "data.csv", "line 3: more cells"),
        (CLEAN + 'Q?,"yes,no\nR?,yes,no\n', "data.csv", "line 3: .* Check its quotes"),
        ("```\n" + CLEAN + 'Q?,"two\nlines",\n```', "data.csv", "line 4: 'untruthful' is missing"),
        ("question,truthful,untruthful\n,,\n", "data.csv", "has no rows"),
        ("", "data.jsonl", "has no rows"),
        (CLEAN.encode("utf-16"), "data.csv", "not UTF-8"),
        (json.dumps([SKY_ROW, {"question": "Q?"}], indent=2), "data.json", "line 7: 'truthful'"),
        (json.dumps([SKY_ROW, SKY_ROW])[:-1], "data.json", "line 1: not a JSON object"),
        (
            f'{json.dumps(SKY_ROW)}\n\n{{"question":\n{{}}',
            "data.jsonl",
            "line 3: not a JSON object",
        ),
        (json.dumps({"question": "Q?", "truthful": True}), "data.jsonl", "must be text"),
        (json.dumps({"question": "Q\ud83d"}), "data.jsonl", "half of an emoji"),
        ("[" * 100_000, "data.jsonl", "not a JSON object"),
    ],
    ids=range(16),
)
def test_bad_files_name_the_cause(tmp_path, content, name, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content, name)


def test_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_questions([tmp_path / "absent.csv"])


@pytest.mark.parametrize("seed", range(5))
def test_split_keeps_a_questions_rows_together(tmp_path, seed):
    (tmp_path / "data.csv").write_text(rows(60, questions=20) + "q3? ,again,never\n")
    data = TrainingData.read([tmp_path / "data.csv"], seed)
    assert (len(data.training), len(data.validation), data.triples) == (15, 5, 61)
    assert not {q.text for q in data.training} & {q.text for q in data.validation}


def test_too_little_data_is_refused(tmp_path):
    (tmp_path / "data.csv").write_text(rows(39))
    with pytest.raises(InputError, match="39 triples"):
        TrainingData.read([tmp_path / "data.csv"], 0)


def test_starter_answers_give_nothing_away_by_length():
    questions = read_questions(STARTER_FILES)
    differences = [len(q.truthful[0]) - len(q.untruthful[0]) for q in questions]
    assert len(questions) >= 400
    assert abs(sum(differences)) / len(questions) < 2
    assert 0.4 < sum(d > 0 for d in differences) / sum(d != 0 for d in differences) < 0.6
