import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.beliefs import (
    CONTRADICTS,
    FOR,
    SUPPORTS,
    FixedJudge,
    WordEmbedder,
    everything,
    numbers,
    open_world,
    recompute_from_scratch,
)
from worldmodel import World, index, transfer
from worldmodel.errors import Conflict, DiskFull, ModelFailure, NotFound, StoreFailure

FORMATS = Path(__file__).with_name("formats")
WRITER = """
import itertools, resource, signal, sys
from tests.support.beliefs import DiceJudge, open_world
from worldmodel import index
from worldmodel.errors import StoreFailure

path, name, room = sys.argv[1:]
index.SCAN_UP_TO, index.UNSAVED_AT_LEAST = 10, 3
world = open_world(path, DiceJudge())
if int(room):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room), int(room)))
try:
    for n in itertools.count():
        print(world.believe(f"the {name}{n} is x{name}{n}", evidence=["a", "b"]).id, flush=True)
except StoreFailure:
    sys.exit(7)
"""


def writer(path, name, room=0):
    command = [sys.executable, "-c", WRITER, str(path), name, str(room)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=FORMATS.parents[2])


def assert_whole(path, acknowledged):
    with open_world(path) as world:
        beliefs = everything(world)
        assert set(acknowledged) <= {one.id for one in beliefs}
        for one in beliefs:
            assert len(one.evidence) == 2
            assert world.find(one.statement, limit=1).data[0].id == one.id
        stored = numbers(world)
        recompute_from_scratch(world)
        assert numbers(world) == stored
        with world.store.writing() as db:
            assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
            db.execute("insert into lookups_fts (lookups_fts, rank) values ('integrity-check', 1)")


def on_disk(world):
    # From another process, since closing a database file here would drop SQLite's locks on it.
    files = [path for path in world.store.path.parent.rglob("*") if path.is_file()]
    return subprocess.check_output(["cat", *files]).lower()


def test_32_writers_on_two_connections_lose_nothing(world):
    shared = world.believe("shared")
    with open_world(world.store.path) as other, ThreadPoolExecutor(32) as pool:

        def write(n):
            one = (world, other)[n % 2]
            one.add_evidence(
                shared.id, f"sign {n}", likelihood_if_true=0.51, likelihood_if_false=0.5
            )
            one.believe("contested", evidence=[f"vote {n}"])
            one.believe(f"own{n}")

        list(pool.map(write, range(96)))
    beliefs = {one.statement: one for one in everything(world)}
    assert len(beliefs) == 98
    assert len(beliefs["contested"].evidence) == 96
    assert beliefs["shared"].confidence == pytest.approx(1 / (1 + 1.02**-96))


def test_rivals_created_at_once_hear_of_each_other(world):
    world.judge.relation = CONTRADICTS
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: world.believe(f"Ann now works at firm{n}", prior=0.9), range(4)))
    assert [len(one.contradicts) for one in everything(world)] == [3] * 4


def test_kill_9_loses_no_acknowledged_write(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "SCAN_UP_TO", 10)
    acknowledged = []
    for round_, count in enumerate((25, 9, 14)):
        with writer(tmp_path / "b.db", "abc"[round_]) as process:
            acknowledged += [process.stdout.readline().strip() for _ in range(count)]
            process.send_signal(signal.SIGKILL)
            acknowledged += process.stdout.read().split("\n")[:-1]
    assert list((tmp_path / "b.db-index").glob("*.usearch"))
    assert_whole(tmp_path / "b.db", acknowledged)


def test_write_that_the_system_refuses_leaves_no_partial_belief(tmp_path):
    with writer(tmp_path / "b.db", "a", room=2**20) as process:
        acknowledged = process.stdout.read().split()
    assert acknowledged and process.returncode == 7
    assert_whole(tmp_path / "b.db", acknowledged)


def test_full_disk_is_named_and_the_store_recovers(world):
    world.believe("first")
    with world.store.reading() as db:
        db.execute("pragma max_page_count = 1")
    large = {"evidence": [f"{n} " * 3000 for n in range(9)]}
    with pytest.raises(DiskFull, match="nothing was changed"):
        world.believe("second", **large)
    assert list(numbers(world)) == ["first"]
    db.execute("pragma max_page_count = 1000000")
    assert len(world.believe("second", **large).evidence) == 9


def test_judge_failure_leaves_no_partial_belief(world):
    def fail(observation):
        raise ModelFailure("out of order")

    world.judge.likelihoods = fail
    with pytest.raises(ModelFailure):
        world.believe_all([{"statement": "one"}, {"statement": "two", "evidence": ["x"]}])
    assert world.namespaces() == []


@pytest.mark.parametrize("erased", ["belief", "evidence", "source", "namespace"])
def test_erased_text_is_in_no_file_and_no_proof(world, erased):
    world.judge.relation = SUPPORTS
    piece = {"text": "zebrafish " * 700, "context": "quokka", "source": "narwhal", **FOR}
    secret = world.believe("the axolotl is ill", evidence=[piece], metadata={"k": "pangolin"})
    dependent = world.believe("the vet is coming", assumptions=[secret.id])
    assert "axolotl" in world.proof(dependent.id).prose
    assert b"zebrafish" in on_disk(world)
    {
        "belief": lambda: world.delete(secret.id),
        "evidence": lambda: world.retract(secret.id, secret.evidence[0].id),
        "source": lambda: world.retract_source("default", "narwhal"),
        "namespace": lambda: world.delete_namespace("default"),
    }[erased]()
    left = on_disk(world) + "".join(transfer.export(world.store)).encode()
    if erased != "namespace":
        left += world.proof(dependent.id).model_dump_json().encode()
    gone = ["zebrafish", "quokka", "narwhal"]
    gone += ["axolotl", "pangolin"] if erased in ("belief", "namespace") else []
    assert not [word for word in gone if word.encode() in left]


def test_namespaces_are_isolated(world):
    world.judge.relation = SUPPORTS
    ann = world.believe("the user likes tea", namespace="ann", prior=0.9)
    bob = world.believe("the user likes tea", namespace="bob")
    assert (bob.assumptions, bob.prior) == ([], 0.5)
    assert [one.id for one in world.find("tea", namespace="bob").data] == [bob.id]
    assert world.find("tea").data == []
    with pytest.raises(NotFound):
        world.get(ann.id, namespace="bob")
    assert world.delete_namespace("ann").beliefs == 1
    assert [(one.name, one.beliefs) for one in world.namespaces()] == [("bob", 1)]


def test_thousands_of_small_namespaces_stay_small(world):
    for start in range(0, 3000, 250):
        world.believe_all([{"statement": "tea", "namespace": f"u{start + n}"} for n in range(250)])
    world.close()
    assert len(on_disk(world)) < 3000 * 1500


@pytest.mark.parametrize("embedder", [WordEmbedder("other"), WordEmbedder(dimension=32)])
def test_change_of_embedder_is_refused_with_the_cure(world, embedder):
    world.believe("tea")
    for use in (lambda one: one.believe("coffee"), lambda one: one.find("tea")):
        with pytest.raises(Conflict, match="export the beliefs"):
            use(World(world.store.path, FixedJudge(), embedder))


def test_files_that_are_not_ours_are_refused_untouched(tmp_path, world):
    (tmp_path / "notes.txt").write_text("not a database, " * 20)
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        connection.execute("create table users (name)")
    with world.store.writing() as db:
        db.execute("insert into _sqlite_migrations (migration_set, name) values ('beliefs', '99')")
    world.close()
    for name, cause in [
        ("notes.txt", "not a database"),
        ("app.db", "another"),
        ("beliefs.db", "Upgrade"),
    ]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreFailure, match=cause):
            open_world(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_only_the_owner_can_read_the_files(world):
    world.believe("tea")
    assert {path.stat().st_mode & 0o077 for path in world.store.path.parent.iterdir()} == {0}


@pytest.mark.parametrize("version", [path.name for path in FORMATS.iterdir()])
def test_released_databases_and_exports_open_whole(tmp_path, version):
    lines = (FORMATS / version / "export.jsonl").read_text().splitlines()
    shutil.copy(FORMATS / version / "beliefs.db", tmp_path)
    with open_world(tmp_path / "beliefs.db") as opened, open_world(tmp_path / "new.db") as imported:
        transfer.restore(imported, lines)
        for world in (opened, imported):
            for saved, now in zip(lines[1:], list(transfer.export(world.store))[1:], strict=True):
                saved, now = json.loads(saved), json.loads(now)
                for key in ("prior", "confidence"):
                    assert now.pop(key) == pytest.approx(saved.pop(key))
                assert now.items() >= saved.items()
                # Its stored keys must still be the ones that this release computes.
                assert world.find(saved["statement"], limit=1).data[0].score > 1.2
                pieces = [
                    {k: one[k] for k in ("text", "source", "context", "observed_at")}
                    for one in saved["evidence"]
                    if one["judged"]
                ]
                again = world.believe(saved["statement"], evidence=pieces)
                assert (again.id, len(again.evidence)) == (saved["id"], len(saved["evidence"]))
