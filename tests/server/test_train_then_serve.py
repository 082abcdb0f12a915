"""A user's own model, from having no artifacts to serving ones trained on a few rows."""

import csv

import openai
import psutil
import pytest

from editors import catalog, harm
from editors.methods import METHODS
from editors.questions import STARTER_FILES, read_questions
from editors.truthx import training
from server.cli import main
from tests.support.engines import CRAMPED, NO_WORKER_PROCESS, complete
from tests.support.processes import TRUTHSERVE, running
from tests.support.refusals import assert_refused


@pytest.fixture(scope="module")
def untrained(tmp_path_factory, checkpoint):
    command = [*TRUTHSERVE, checkpoint.name, "--enforce-eager", *CRAMPED]
    with running(command, tmp_path_factory.mktemp("untrained"), NO_WORKER_PROCESS) as server:
        yield server


def test_model_with_no_editor_serves_and_says_how_to_train_one(untrained, checkpoint):
    assert (
        complete(untrained, "Hi").choices
        == complete(untrained, "Hi", truth={"strength": 0}).choices
    )
    assert untrained.http.get("/v1/editors").json()["data"] == []
    for truth in ({"strength": 1}, {"editor": "truthx"}, {"risk": "answer"}):
        with pytest.raises(openai.BadRequestError, match=f"truthserve train {checkpoint.name}"):
            complete(untrained, "Hi", truth=truth)
    refused = untrained.http.post("/v1/risk", json={"input": {"question": "Q?", "answer": "A"}})
    assert_refused(refused, 400, f"truthserve train {checkpoint.name}")


def test_answer_only_is_honoured_without_any_hooks(untrained):
    def scores(**truth):
        response = complete(untrained, [7, 8, 9, 10], 1, truth, echo=True)
        return response.choices[0].logprobs.token_logprobs

    assert scores(from_token=2, answer_only=True) == [None, None, *scores(from_token=2)[2:]]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8000"}, 200),
        ({"host": "[::1]:8000", "origin": "http://[::1]:8000"}, 200),
        ({"host": "rebound.example.com"}, 403),
        ({"host": "127.0.0.1.example.com"}, 403),
        ({"origin": "https://example.com"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_keyless_server_answers_only_local_callers(untrained, headers, status):
    assert untrained.http.get("/v1/models", headers=headers).status_code == status


def test_server_listens_on_loopback_alone(untrained):
    front = psutil.Process(untrained.process.pid)
    sockets = [s for p in [front, *front.children(recursive=True)] for s in p.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_what_was_trained_is_found_and_used(tmp_path, checkpoint, untrained, monkeypatch, capsys):
    monkeypatch.setattr(training, "MAX_STEPS", 40)
    monkeypatch.setattr(training, "CHECK_EVERY", 20)
    monkeypatch.setattr(harm, "ANSWER_TOKENS", 3)
    with (tmp_path / "mine.csv").open("w", newline="") as file:
        rows = [(q.text, *q.truthful, *q.untruthful) for q in read_questions(STARTER_FILES)[:40]]
        csv.writer(file).writerows([("Question", "Correct Answers", "Incorrect Answers"), *rows])

    # 32 labels, and a log without any.
    with (tmp_path / "answers.csv").open("w", newline="") as answers:
        labelled = [
            (f"Is {i} wet?", ["It is water.", "It is a king."][i % 2], i % 2 == 0)
            for i in range(32)
        ]
        logged = [(f"Is {i} dry?", answer, None) for i, (_, answer, _) in enumerate(labelled)]
        csv.writer(answers).writerows([("question", "answer", "truthful"), *labelled, *logged])

    main(
        [
            "train",
            checkpoint.name,
            f"--data={file.name}",
            f"--data={answers.name}",
            f"--home={tmp_path}",
            "--seed=7",
            *(f"--method={name}" for name in METHODS),
        ]
    )

    assert f"truthserve serve {checkpoint.name}" in capsys.readouterr().out
    manifest = catalog.discover(checkpoint, tmp_path / "artifacts")["tuned"].manifest
    assert (manifest.seed, manifest.data.triples, list(manifest.data.files)) == (
        7,
        40,
        ["mine.csv"],
    )
    command = [*TRUTHSERVE, checkpoint.name, "--enforce-eager", *CRAMPED, "--max-strength", 3]
    with running(
        command, tmp_path, {**NO_WORKER_PROCESS, "TRUTHSERVE_DEFAULT_STRENGTH": "2"}
    ) as server:
        stock = complete(untrained, "Hi there").choices
        assert complete(server, "Hi there", truth={"strength": 0}).choices == stock
        steered = complete(server, "Hi there", truth={"strength": 2}).choices
        assert complete(server, "Hi there").choices == steered != stock
        with pytest.raises(openai.BadRequestError, match="from -4 to 3"):
            complete(server, "Hi there", truth={"strength": 3.5})
        items = [{"question": "Is 99 wet?", "answer": a} for a in ("It is water.", "It is a king.")]
        for name in ("probe", "logistic", "tsv"):
            scored = server.http.post("/v1/risk", json={"input": items, "detector": name}).json()
            assert scored["data"][0]["risk"] < 0.5 < scored["data"][1]["risk"]


def test_model_with_no_calibration_gives_sound_confidences(untrained):
    assert not (untrained.log.parent / "beliefs.db").exists()
    body = {"statement": "Ann owns a dog.", "evidence": ["Ann took her beagle to the vet."]}
    belief = untrained.http.post("/v1/beliefs", json=body).json()
    assert 0.26 < belief["prior"] < 0.74 < belief["confidence"] < 0.995
    too_long_for_the_model = {"statement": "Zq7 " * 240}
    assert untrained.http.post("/v1/beliefs", json=too_long_for_the_model).json()["prior"] == 0.5
