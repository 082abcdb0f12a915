import json
import shutil
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

from editors import catalog
from editors.answers import STARTER_ANSWERS
from editors.artifact import MANIFEST, WEIGHTS, Artifact
from editors.checkpoint import Checkpoint
from editors.errors import InputError
from editors.methods import METHODS
from editors.questions import STARTER_FILES, STARTER_TRAPS
from editors.rows import digests
from editors.strength import parse
from server.settings import DEFAULT_MODEL
from tests.support.tiny import make_artifact, make_detector, make_model

FORMATS = Path(__file__).with_name("formats")


@pytest.fixture
def artifact(tmp_path, checkpoint):
    return make_artifact(catalog.model_folder(tmp_path, checkpoint) / "truthx", checkpoint)


def rewrite_manifest(artifact, **changes):
    path = artifact.folder / MANIFEST
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    "folder", [path.parent for path in FORMATS.glob("*/edit.json")], ids=lambda folder: folder.name
)
def test_every_released_format_still_makes_the_same_edit(folder):
    recorded = json.loads((folder / "edit.json").read_text())
    editor, x = Artifact.open(folder).load(), torch.tensor(recorded["x"])
    strength = torch.tensor([[parse(one)] for one in recorded.get("strengths", [1])])
    delta = editor(x, recorded["site"], editor.control(x, strength)) - x
    torch.testing.assert_close(delta, torch.tensor(recorded["delta"]), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "folder", [path.parent for path in FORMATS.glob("*/risk.json")], ids=lambda folder: folder.name
)
def test_every_released_format_still_gives_the_same_risk(folder):
    recorded = json.loads((folder / "risk.json").read_text())
    detector = Artifact.open(folder).load_detector()
    risk = detector.risk(detector.read(torch.tensor(recorded["states"])), recorded["passages"])
    assert risk == pytest.approx(recorded["risk"], abs=1e-4)


def test_out_folder_gives_each_role_an_artifact_that_fits_it(tmp_path, checkpoint):
    editor = make_artifact(tmp_path / "truthx", checkpoint)
    detector = make_detector(tmp_path / "probe", checkpoint, "probe")
    assert catalog.open_named("mine", tmp_path, "editor") == editor
    assert catalog.open_named("mine", tmp_path, "detector") == detector


def test_detector_that_would_crash_a_worker_is_refused(tmp_path, checkpoint):
    detector = make_detector(tmp_path / "probe", checkpoint, "probe")
    for sites in (["model.layers.0"], ["model.layers.0", "model.layers.1.mlp"]):
        rewrite_manifest(detector, sites=sites)
        with pytest.raises(InputError, match="do not fit its manifest"):
            Artifact.open(detector.folder).check_fits(checkpoint)


def test_resharded_copy_under_another_name_finds_the_artifact(tmp_path, checkpoint, artifact):
    model = AutoModelForCausalLM.from_pretrained(checkpoint.name)
    model.save_pretrained(tmp_path / "copy", max_shard_size="1MB")
    assert catalog.discover(Checkpoint(str(tmp_path / "copy")), tmp_path) == {"truthx": artifact}


def test_fine_tune_under_the_same_name_does_not(tmp_path, checkpoint, artifact):
    model = AutoModelForCausalLM.from_pretrained(checkpoint.name)
    model.model.layers[1].self_attn.q_proj.weight.data += 1e-3
    model.save_pretrained(tmp_path / "other" / checkpoint.short_name)
    tuned = Checkpoint(str(tmp_path / "other" / checkpoint.short_name))
    shutil.copytree(artifact.folder, catalog.model_folder(tmp_path, tuned) / "truthx")
    assert catalog.discover(tuned, tmp_path) == {}
    artifact.check_fits(tuned)


def test_truncated_download_is_named(tmp_path, checkpoint):
    weights = shutil.copytree(checkpoint.name, tmp_path / "model") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"model\.safetensors\. Download or copy it again"):
        catalog.discover(Checkpoint(str(weights.parent)), tmp_path)


def test_other_shapes_and_families_are_refused(tmp_path, artifact):
    with pytest.raises(InputError, match="width 128, and this model has 3 of width 64"):
        artifact.check_fits(make_model(tmp_path / "narrow", width=64))
    with pytest.raises(InputError, match="OlmoForCausalLM, which editors do not support"):
        artifact.check_fits(make_model(tmp_path / "olmo", "olmo"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 2}, "Upgrade truthserve"),
        ({"method": "future"}, "Upgrade truthserve"),
        ({"sites": ["lm_head"]}, "damaged"),
        ({"sites": ["model.layers.3.mlp"]}, "no model.layers.3.mlp"),
        ({"sites": ["model.layers.0.mlp"] * 4}, "do not fit its manifest"),
        ({"weights_sha256": "0"}, "does not match its manifest"),
    ],
)
def test_bad_manifests_are_refused(artifact, checkpoint, changes, cause):
    rewrite_manifest(artifact, **changes)
    with pytest.raises(InputError, match=cause):
        Artifact.open(artifact.folder).check_fits(checkpoint)


def test_retraining_keeps_the_replaced_artifact(tmp_path, checkpoint, artifact):
    retrained = make_artifact(artifact.folder, checkpoint, seed=1)
    assert retrained.digest != artifact.digest
    assert catalog.discover(checkpoint, tmp_path) == {"truthx": retrained}
    [kept] = (artifact.folder.parent / ".replaced").iterdir()
    assert Artifact.open(kept).digest == artifact.digest


def test_saving_never_overwrites_other_files(tmp_path, checkpoint):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not an artifact"):
        make_artifact(tmp_path, checkpoint)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_shipped_artifacts_come_from_the_starter_data_and_are_small(tmp_path):
    default = Checkpoint(DEFAULT_MODEL)
    shipped = catalog.discover(default, tmp_path)
    assert shipped.keys() == METHODS.keys()
    for artifact in shipped.values():
        artifact.check_fits(default)
        triples = STARTER_TRAPS if artifact.manifest.method == "tuned" else STARTER_FILES
        sources = STARTER_ANSWERS if "detector" in artifact.roles else triples
        assert artifact.manifest.data.files == digests(sources)
    files = [path for path in catalog.SHIPPED.rglob("*") if path.is_file()]
    assert {path.name for path in files} == {MANIFEST, WEIGHTS, "judges.json"}
    assert sum(path.stat().st_size for path in files) < 10**7
