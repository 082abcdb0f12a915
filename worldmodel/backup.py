"""Copies of a whole database: taken beside a running server, and put back while none runs."""

import fcntl
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from sqlite_utils import Database
from sqlite_utils.utils import sqlite3  # type: ignore[attr-defined]

from worldmodel.errors import StoreFailure
from worldmodel.index import folder_of
from worldmodel.store import WAIT_SECONDS, check_ours, failures


def copy(database: Path, to: Path) -> None:
    """One snapshot, which no writer waits for. Not through `Store`, which would migrate it."""
    with failures(database), closing(sqlite3.connect(database, timeout=WAIT_SECONDS)) as source:
        to.touch(0o600, exist_ok=False)
        with closing(sqlite3.connect(to)) as target:
            source.backup(target)


def check(file: Path, name: str) -> int:
    """Reads all of a copy, and counts its beliefs. Errors call it `name`."""
    try:
        with closing(Database(sqlite3.connect(file), execute_plugins=False)) as db:
            if "beliefs" not in db.table_names():
                raise StoreFailure(f"{name} is not a belief database. Name another file.")
            check_ours(db, name)
            [(verdict,)] = db.execute("pragma integrity_check(1)").fetchall()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict)
            # SQLite reads the missing end of a page as zeros, which can pass for data.
            if file.stat().st_size % db.execute("pragma page_size").fetchone()[0]:
                raise sqlite3.DatabaseError("it is cut short")
            return db.table("beliefs").count
    except sqlite3.DatabaseError as error:
        raise StoreFailure(
            f"{name} is damaged, or is no backup ({error}). Nothing was changed. Use an earlier "
            "backup; an export is read by `truthserve beliefs import`."
        ) from error


def vacate(database: Path) -> Path | None:
    """Moves a database, even a damaged one, to a new folder beside it, and returns that folder."""
    if database.exists():
        with database.open("r+b") as file:
            try:
                # Every connection to a database in WAL mode holds a shared lock on it.
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StoreFailure(f"{database} is in use. Stop the server first.") from None
    # The index would lack the beliefs that were deleted since the backup.
    if folder_of(database).exists():
        shutil.rmtree(folder_of(database))
    # A log that stayed behind would be replayed into whatever took the database's place.
    paths = [database.with_name(database.name + suffix) for suffix in ("", "-wal", "-shm")]
    if not (present := [path for path in paths if path.exists()]):
        return None
    kept = Path(tempfile.mkdtemp(dir=database.parent, prefix=f"{database.name}-replaced-"))
    for path in present:
        path.rename(kept / path.name)
    return kept
