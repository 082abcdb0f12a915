"""Once with a scan, and once through the HNSW graph."""

import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from usearch.index import Index as Hnsw

from tests.support.beliefs import open_world
from worldmodel import index, namespaces
from worldmodel.embedding import DEFAULT_EMBEDDER, SentenceEmbedder

WORDS = [f"w{n}" for n in range(60)]


def fill(world, count, seed=0):
    dice = random.Random(seed)
    bodies = [
        {"statement": " ".join(dice.sample(WORDS, 6)), "prior": 0.9 if n % 5 == 0 else 0.2}
        for n in range(count)
    ]
    return [one for at in range(0, count, 200) for one in world.believe_all(bodies[at : at + 200])]


def nearest(world, text, count=10, least=0.0):
    with world.store.reading() as db:
        space = namespaces.require(db, "default")
    return [
        hit[1] for hit in world.index.nearest(space, world.embedder.embed([text])[0], count, least)
    ]


def assert_exact(world, beliefs, least=0.0):
    kept = [one.statement for one in beliefs if one.confidence >= least]
    for text in [kept[0], kept[-1], "w1 w2 w3"]:
        cosines = world.embedder.embed(kept) @ world.embedder.embed([text])[0]
        assert nearest(world, text, 10, least) == pytest.approx(-np.sort(-cosines)[:10], abs=1e-3)


@pytest.fixture
def indexed(monkeypatch):
    monkeypatch.setattr(index, "SCAN_UP_TO", 30)


@pytest.fixture(params=["scan", "graph"])
def filled(request, world):
    if request.param == "graph":
        request.getfixturevalue("indexed")
    return fill(world, 400)


@pytest.mark.parametrize("least", [0, 0.5])
def test_filter_applies_before_the_top_k(world, filled, least):
    assert_exact(world, filled, least)
    page = world.find("w1 w2", min_confidence=least, limit=70)
    assert len(page.data) == 70
    assert min(one.confidence for one in page.data) >= least


def test_deleted_beliefs_neither_appear_nor_shorten_results(world, filled):
    for one in world.find("w1 w2 w3", limit=60).data:
        world.delete(one.id)
        filled = [other for other in filled if other.id != one.id]
    assert_exact(world, filled)
    assert_exact(world, filled + fill(world, 50, seed=1))


def test_rare_name_is_found_though_the_embedding_misses_it(world, filled):
    wanted = world.believe(" ".join([*WORDS, "Zoë", "K-4471"]))
    assert world.find("who is zoe", limit=1).data[0].id == wanted.id
    assert world.find('k-4471" OR (NEAR *', limit=1).data[0].id == wanted.id


@pytest.mark.parametrize("q", [None, "w1 w2"])
def test_pages_cover_everything_once(world, filled, q):
    seen, page = [], None
    while page is None or page.has_more:
        page = world.find(q, min_confidence=0.5, limit=30, after=seen[-1] if seen else None)
        seen += [one.id for one in page.data]
    assert sorted(seen) == sorted(one.id for one in filled if one.confidence > 0.5)


def test_restart_adds_only_what_is_new(world, indexed, monkeypatch):
    *beliefs, deleted = fill(world, 300)
    nearest(world, "w1")
    world.delete(deleted.id)
    nearest(world, deleted.statement)
    world.close()
    added, add = [], Hnsw.add

    def counting(self, keys, *rest, **options):
        added.extend(keys)
        return add(self, keys, *rest, **options)

    monkeypatch.setattr(Hnsw, "add", counting)
    with open_world(world.store.path) as again:
        assert_exact(again, beliefs + fill(again, 5, seed=1))
    assert len(added) == 5


@pytest.mark.parametrize("fault", ["cut short", "noise", "missing", "older database"])
def test_index_file_that_disagrees_is_rebuilt(tmp_path, world, indexed, fault):
    beliefs = fill(world, 20)
    world.close()
    shutil.copy(world.store.path, tmp_path / "backup")
    later = fill(world, 100, seed=1)
    nearest(world, "w1")
    world.close()
    [file] = world.index.folder.iterdir()
    if fault == "older database":
        shutil.copy(tmp_path / "backup", world.store.path)
        later = fill(world, 150, seed=2)
    elif fault == "missing":
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[:-999] if fault == "cut short" else b"noise" * 999)
    assert_exact(world, beliefs + later)


def test_deleting_a_namespace_removes_its_index(world, indexed):
    fill(world, 100)
    nearest(world, "w1")
    world.close()
    world.delete_namespace("default")
    assert not list(world.index.folder.iterdir())


def test_torchscript_still_works_once_an_index_has_loaded():
    scripted = "transformers.models.deberta_v2.modeling_deberta_v2"
    code = f"from worldmodel import index; index._hnsw(); import {scripted}"
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0


def test_embedder_gives_the_vectors_of_sentence_transformers():
    texts = ["Ann owns a kayak.", "A much longer sentence, which makes the other one padded."]
    expected = SentenceTransformer(DEFAULT_EMBEDDER, device="cpu").encode(texts)
    np.testing.assert_allclose(SentenceEmbedder().embed(texts), expected, atol=1e-5)
