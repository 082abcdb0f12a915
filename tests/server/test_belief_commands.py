import json

import pytest

from server import belief_files, beliefs, judges
from server.cli import main
from server.settings import Settings
from tests.support.beliefs import everything, open_world
from worldmodel.judges import examples
from worldmodel.judges.calibration import Calibration

CLEAN = (
    "statement,prior,evidence,source,observed_at,team\n"
    '"Ann likes tea, mostly",0.25,She drinks it,bob,2024-05-01,red\n'
    '"Ann likes tea, mostly",0.25,She buys it,,,\n'
    "Zoë is 7,,,,,\n"
)
AS_SAVED = (
    "\ufeffMy beliefs\r\n\r\nBelief;Prior;Evidence;Source;Observed At;Team\r\n"
    "Ann likes tea, mostly;0,25;She drinks it;bob;2024-05-01;red\r\n;;;;;\r\n"
    "Ann likes tea, mostly;0,25;She buys it;;;\r\n"
    "Zoë is 7\r\n"
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(beliefs, "open_world", lambda settings: open_world(settings.database))
    return lambda *words: main(["beliefs", *map(str, words), f"--home={tmp_path}"])


def written(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


def refusal(capsys, command, *words):
    with pytest.raises(SystemExit, match="2"):
        command(*words)
    return capsys.readouterr().err


def test_csv_as_users_save_it_reads_like_a_clean_one(tmp_path):
    clean, saved = (
        [body for _, body in belief_files.read_beliefs(written(tmp_path, "b.csv", text), None)]
        for text in (CLEAN, AS_SAVED)
    )
    assert clean == saved
    assert (clean[0].prior, clean[0].evidence[0].source, clean[0].metadata) == (
        0.25,
        "bob",
        {"team": "red"},
    )


def test_rows_import_once_and_export_again(tmp_path, run, capsys):
    body = {"statement": "Bob is 9", "metadata": {"n": 1.5}, "evidence": [{"text": "a cake"}]}
    for _ in range(2):
        run("import", written(tmp_path, "b.csv", CLEAN), "--namespace", "ann")
        run("import", written(tmp_path, "b.jsonl", json.dumps(body)), "--namespace", "ann")
    assert "Kept as metadata: team" in capsys.readouterr().out
    run("export")
    export = written(
        tmp_path, "all.jsonl", "\ufeff" + capsys.readouterr().out.replace("\n", "\r\n\r\n")
    )
    run("import", export, "--db", tmp_path / "new.db")
    with open_world(tmp_path / "beliefs.db") as old, open_world(tmp_path / "new.db") as new:
        assert everything(new, "ann") == everything(old, "ann")
        assert [len(one.evidence) for one in everything(new, "ann")] == [2, 0, 1]
        assert everything(new, "ann")[2].metadata == {"n": 1.5}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "Bob is 9,90%\n", "line 5: prior"),
        (CLEAN + "Bob is 9,,a cake,,1/5/2024\n", "line 5: the date '1/5/2024' is unclear"),
        (CLEAN + "Total,0.5\n", "line 5: it is a spreadsheet's total"),
        (CLEAN.replace("team", "Evidence"), "line 1: a column appears twice"),
    ],
    ids=range(4),
)
def test_bad_row_is_named_before_anything_is_written(tmp_path, run, capsys, text, cause):
    assert cause in refusal(capsys, run, "import", written(tmp_path, "b.csv", text))
    assert not (tmp_path / "beliefs.db").exists()


def test_conflicting_row_is_named(tmp_path, run, capsys):
    file = written(tmp_path, "b.csv", CLEAN + '"ann likes tea, mostly",0.5\n')
    assert "line 5: That is already believed" in refusal(capsys, run, "import", file)


def test_export_overwrites_nothing_and_makes_no_database(tmp_path, run, capsys):
    assert "no belief database" in refusal(capsys, run, "export")
    run("import", written(tmp_path, "b.csv", CLEAN))
    assert "exists already" in refusal(capsys, run, "export", tmp_path / "beliefs.db")
    assert "no namespace" in refusal(capsys, run, "export", "--namespace", "nobody")


def test_judges_train_on_a_users_file_and_are_found(tmp_path, checkpoint, monkeypatch, capsys):
    monkeypatch.setattr(judges, "MAX_EXAMPLES", 24)
    settings = Settings(home=tmp_path)
    assert judges.find_calibration(settings, checkpoint, None) == Calibration()
    rows = "".join(f"{n} is even,{n % 2 == 0}\n" for n in range(40))
    data = written(tmp_path, "mine.csv", f"belief,true\n{rows}")
    main(["train", checkpoint.name, f"--data={data}", f"--home={tmp_path}"])
    found = judges.find_calibration(settings, checkpoint, None)
    assert list(found.data) == ["mine.csv", examples.STARTER_EVIDENCE.name]
    assert found.entailment.weight > 0.3
    assert judges.find_calibration(settings, checkpoint, "--quantization") == Calibration()
    assert [path.name for path in settings.artifacts.glob("*/*")] == [judges.FILE]
    assert "entailment:" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("belief,evidence,supports\na,b,true\n", [], "Add more"),
        ("belief,evidence,supports\na,b,maybe\n", [], "line 2"),
        ("belief,evidence,supports\na,,true\n", [], "goes with evidence"),
        ("belief,evidence,supports\na,b,true\n", ["--method=truthx"], "Leave out --method"),
    ],
)
def test_unusable_judge_data_is_refused(tmp_path, capsys, text, flags, cause):
    words = ["train", str(tmp_path / "model"), f"--data={written(tmp_path, 'd.csv', text)}", *flags]
    assert cause in refusal(capsys, main, words)
