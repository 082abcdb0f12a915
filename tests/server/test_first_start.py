import gc
import json
import os
import sys

import psutil
import pytest
import torch

from editors import catalog, training
from editors.answers import STARTER_QUIZ
from editors.checkpoint import Checkpoint
from editors.destination import staged
from editors.errors import InputError
from editors.frozen import FrozenModel
from editors.questions import STARTER_FILES
from server import first_start, judges
from server.cli import main
from server.commands import serve
from server.first_start import StartSettings, missing, train_missing
from server.settings import DEFAULT_MODEL
from tests.support.tiny import make_detector, make_tuned
from worldmodel.judges.calibration import Calibration


@pytest.fixture
def settings(tmp_path):
    return StartSettings(home=tmp_path)


@pytest.fixture
def folder(settings, checkpoint):
    return catalog.model_folder(settings.artifacts, checkpoint)


def training_does(monkeypatch, code):
    """In place of `truthserve train`, which has tests of its own."""
    monkeypatch.setattr(first_start, "TRAIN", [sys.executable, "-c", f"import os, sys; {code}"])


def test_only_what_is_absent_is_missing(settings, checkpoint, folder):
    assert missing(settings, Checkpoint(DEFAULT_MODEL)) == []
    assert missing(settings, checkpoint) == ["tuned", "probe", "logistic", "judges"]
    named = settings.model_copy(update={"detector": ["mine=there"], "judges": folder})
    assert missing(named, checkpoint) == ["tuned"]
    make_tuned(folder / "tuned", checkpoint)
    make_detector(folder / "probe", checkpoint, "probe")
    assert missing(settings, checkpoint) == ["logistic", "judges"]
    (folder / judges.FILE).write_text(
        Calibration(fingerprint=checkpoint.fingerprint).model_dump_json()
    )
    assert missing(settings, checkpoint) == ["logistic"]


def test_next_start_clears_the_scratch_of_a_kill_and_trains_the_rest(
    settings, checkpoint, folder, monkeypatch, capfd
):
    make_tuned(folder / "tuned", checkpoint)
    make_detector(folder / ".writing-cut/probe", checkpoint, "probe")
    training_does(monkeypatch, "print(*sys.argv[1:])")
    train_missing(settings.model_copy(update={"training_device": "cpu"}), checkpoint)
    methods = "--method=probe --method=logistic --method=judges"
    expected = f"{checkpoint.name} {methods} --home={settings.home} --device=cpu\n"
    assert capfd.readouterr().out == expected
    assert sorted(path.name for path in folder.iterdir()) == [".lock", "tuned"]


def test_hub_token_reaches_training_but_not_its_command_line(
    settings, checkpoint, monkeypatch, capfd
):
    training_does(monkeypatch, "print(os.environ['HF_TOKEN'], *sys.argv)")
    train_missing(settings, Checkpoint(checkpoint.name, token="made-up"))
    assert capfd.readouterr().out.rfind("made-up") == 0


@pytest.mark.parametrize(
    ("code", "cause"), [("sys.exit(1)", "failed"), ("os.kill(os.getpid(), 9)", "memory")]
)
def test_failed_training_stops_the_start(settings, checkpoint, monkeypatch, code, cause):
    training_does(monkeypatch, code)
    with pytest.raises(InputError, match=f"{cause}.*TRUTHSERVE_SKIP_TRAINING"):
        train_missing(settings, checkpoint)


def test_sigterm_ends_the_training_process(settings, checkpoint, monkeypatch, capfd):
    code = "import time; print(os.getpid(), flush=True); os.kill(os.getppid(), 15); time.sleep(60)"
    training_does(monkeypatch, code)
    with pytest.raises(SystemExit, match="143"):
        train_missing(settings, checkpoint)
    assert not psutil.pid_exists(int(capfd.readouterr().out))


def test_model_that_cannot_be_trained_is_refused_with_the_way_out(settings, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"architectures": ["MambaForCausalLM"]}))
    with pytest.raises(InputError, match=r"MambaForCausalLM.*TRUTHSERVE_SKIP_TRAINING"):
        train_missing(settings, Checkpoint(str(tmp_path)))


@pytest.mark.parametrize(
    ("skip", "flags", "steps"),
    [
        ("0", [], ["train", "serve"]),
        ("1", [], ["serve"]),
        ("", ["--skip-training"], ["serve"]),
        ("0", ["--quantization", "fp8"], ["serve"]),
    ],
)
def test_start_trains_then_serves_unless_told_otherwise(
    checkpoint, monkeypatch, skip, flags, steps
):
    done = []
    monkeypatch.setattr(os, "environ", {**os.environ, "TRUTHSERVE_SKIP_TRAINING": skip})
    monkeypatch.setattr(first_start, "train_missing", lambda _, one: done.append(("train", one)))
    monkeypatch.setattr(serve, "run", lambda flags: done.append(("serve", checkpoint)))
    main(["start", checkpoint.name, "--max-model-len", "auto", *flags])
    assert done == [(step, checkpoint) for step in steps]


def test_training_never_holds_the_model_twice(checkpoint, tmp_path, monkeypatch):
    def alive():
        return {id(one) for one in gc.get_objects() if type(one) is FrozenModel}

    def train_judges(*args):
        assert alive() <= before
        return Calibration()

    rows = STARTER_FILES[0].read_text().splitlines()[:40]
    (tmp_path / "few.jsonl").write_text("\n".join(rows))
    monkeypatch.setattr(judges, "train", train_judges)
    before = alive()
    methods = ["--method=logistic", "--method=judges"]
    main(["train", checkpoint.name, *methods, f"--data={tmp_path}/few.jsonl", f"--home={tmp_path}"])


def test_full_gpu_is_explained(checkpoint, tmp_path, monkeypatch, capsys):
    def load(*args):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(training, "FrozenModel", load)
    with pytest.raises(SystemExit, match="2"):
        main(["train", checkpoint.name, f"--data={STARTER_QUIZ}", f"--home={tmp_path}"])
    assert "ran out of memory" in capsys.readouterr().err


def test_interrupted_write_keeps_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "file") as path:
        path.write_text("ne")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
