import io
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Event

import pytest

from benchmarks import belief_kills
from server.cli import main
from tests.support.beliefs import DiceJudge, everything, numbers, open_world
from worldmodel import index

OLDEST = Path(__file__).parents[1] / "worldmodel/formats/1/beliefs.db"
# Like a server: it writes, and keeps its connection.
HOLDER = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.execute("update beliefs set statement = 'only in the log'")
db.commit()
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def database(tmp_path):
    with open_world(tmp_path / "beliefs.db", DiceJudge()) as world:
        for n in range(12):
            world.believe(f"the door is n{n}", evidence=[f"sign {n}"])
    return tmp_path / "beliefs.db"


@pytest.fixture
def backup(database):
    beliefs("backup", database.with_name("backup.db"), "--db", database)
    return database.with_name("backup.db")


def beliefs(*words):
    main(["beliefs", *map(str, words)])


def refusal(capsys, *words):
    with pytest.raises(SystemExit, match="2"):
        beliefs(*words)
    return capsys.readouterr().err


def held(database):
    with open_world(database) as world:
        return [(one, world.history(one.id).data) for one in everything(world)]


def test_restore_brings_back_everything_through_a_pipe(database, capsysbinary, monkeypatch):
    beliefs("backup", "--db", database)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(capsysbinary.readouterr().out)))
    restored = database.parent / "new/beliefs.db"
    beliefs("restore", "--db", restored)
    assert held(restored) == held(database)
    assert restored.stat().st_mode & 0o777 == 0o600
    assert not list(database.parent.rglob(".*"))
    with closing(sqlite3.connect(restored)) as db:
        assert db.execute("pragma journal_mode").fetchone() == ("wal",)


def test_backup_beside_a_writer_is_one_moment_with_all_acknowledged(database, tmp_path):
    acknowledged, enough = [], Event()

    def write(world):
        while not enough.is_set():
            batch = [{"statement": f"w{len(acknowledged)}x{n}", "namespace": "w"} for n in range(3)]
            acknowledged.extend([one.id for one in world.believe_all(batch)])

    with open_world(database) as world, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write, world)
        try:
            for n in range(5):
                before = {*acknowledged, world.believe(f"mine{n}", namespace="mine").id}
                beliefs("backup", tmp_path / f"{n}.db", "--db", database)
                with open_world(tmp_path / f"{n}.db") as copy:
                    batches = everything(copy, "w")
                    assert before <= {one.id for one in batches + everything(copy, "mine")}
                    assert len(batches) % 3 == 0
        finally:
            enough.set()
        writing.result()
    assert acknowledged
    assert (tmp_path / "0.db").stat().st_mode & 0o777 == 0o600


def test_backup_leaves_an_old_schema_as_it_is(tmp_path):
    old = Path(shutil.copy(OLDEST, tmp_path / "old.db"))
    beliefs("backup", tmp_path / "backup.db", "--db", old)
    assert old.read_bytes() == OLDEST.read_bytes()
    beliefs("restore", tmp_path / "backup.db", "--db", tmp_path / "new.db")
    assert held(tmp_path / "new.db") == held(old) != []


@pytest.mark.parametrize("linked", [False, True])
def test_search_finds_what_was_deleted_since_the_backup(database, backup, monkeypatch, linked):
    monkeypatch.setattr(index, "SCAN_UP_TO", 5)
    if linked:
        database.symlink_to(database.rename(database.with_name("elsewhere.db")))
    with open_world(database) as world:
        world.delete(everything(world)[0].id)
        world.find("door")
    assert list(index.folder_of(database.resolve()).iterdir())
    beliefs("restore", backup, "--db", database, "--replace")
    with open_world(database) as world:
        [vector] = world.embedder.embed(["the door is n0"])
        [(_, cosine)] = world.index.nearest(world._space("default"), vector, 1)
    assert cosine == pytest.approx(1, abs=0.01)
    assert database.is_symlink() == linked


def test_restore_waits_for_the_server_to_stop_and_keeps_its_log(database, backup, capsys):
    before, words = held(database), ["restore", backup, "--db", database]
    assert "Add --replace" in refusal(capsys, *words)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, database], **pipes) as server:
        server.stdout.readline()
        assert "Stop the server" in refusal(capsys, *words, "--replace")
        server.kill()
    assert "still in beliefs.db-wal" in refusal(capsys, "restore", database, "--db", f"{backup}2")
    beliefs(*words, "--replace")
    assert held(database) == before
    [kept] = database.parent.glob("beliefs.db-replaced-*/beliefs.db")
    with open_world(kept) as world:
        assert list(numbers(world)) == ["only in the log"]


def test_damaged_database_is_not_backed_up_but_can_be_replaced(database, backup, capsys):
    before, whole = held(database), database.read_bytes()
    database.write_bytes(whole[:-8192] + b"x" * 8192)
    assert "damaged" in refusal(capsys, "backup", f"{backup}2", "--db", database)
    assert not Path(f"{backup}2").exists()
    beliefs("restore", backup, "--db", database, "--replace")
    assert held(database) == before


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: b"", "not a belief database"),
        (lambda whole: whole[:-4096], "damaged"),
        (lambda whole: whole[:-1], "damaged"),
        (lambda whole: b'{"format": "an export"}\n' * 99, "beliefs import"),
    ],
)
def test_bad_backup_changes_nothing(database, backup, capsys, spoil, cause):
    backup.write_bytes(spoil(backup.read_bytes()))
    before = {path: path.read_bytes() for path in database.parent.iterdir()}
    assert cause in refusal(capsys, "restore", backup, "--db", database, "--replace")
    assert {path: path.read_bytes() for path in database.parent.iterdir()} == before


def test_wrong_paths_are_named(database, backup, capsys):
    absent = database.with_name("absent")
    assert "exists already" in refusal(capsys, "backup", backup, "--db", database)
    assert "no folder" in refusal(capsys, "backup", absent / "b.db", "--db", database)
    assert "no belief database" in refusal(capsys, "backup", "--db", absent)
    assert str(absent) in refusal(capsys, "restore", absent, "--db", database, "--replace")
    assert not absent.exists()


@pytest.mark.extended
def test_kills_during_writes_over_http_lose_nothing(tmp_path):
    acknowledged, faults, consistent = belief_kills.run(tmp_path / "beliefs.db", kills=5)
    assert acknowledged.total() > 5
    assert (faults, consistent) == (0, True)
