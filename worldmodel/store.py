"""The SQLite file: connections, transactions and erasure."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock

from sqlite_utils import Database
from sqlite_utils.utils import sqlite3  # type: ignore[attr-defined]

from worldmodel.errors import DiskFull, StoreFailure
from worldmodel.schema import APPLICATION_ID, migrations

WAIT_SECONDS = 120  # for another process's write
ERASE_WAIT_SECONDS = 1  # for readers that still see erased rows
AMONG = "in (select value from json_each(?))"


def listed(values: Iterable[int | str]) -> str:
    """The parameter of `AMONG`."""
    return json.dumps(list(values))


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._idle: list[Database] = []
        self._writer = Lock()
        self._holds_erased = False
        with failures(self.path):
            path.parent.mkdir(parents=True, exist_ok=True)
            # Closing any descriptor of a database drops this process's locks on it.
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        with self.reading() as db:
            check_ours(db, str(path))
            pending = migrations.pending(db)
        if pending:
            with self._connection() as db:
                db.enable_wal()
            with self.writing() as db:
                migrations.apply(db)

    @contextmanager
    def reading(self) -> Iterator[Database]:
        """One snapshot. It never waits for a writer."""
        with self._connection() as db, db.atomic():
            yield db

    @contextmanager
    def writing(self, erases: bool = False) -> Iterator[Database]:
        """All or nothing, and on the disk when it ends."""
        with self._writer, self._connection() as db:
            # Taking the lock at once: a reader that turns writer fails instead of waiting.
            db.execute("begin immediate")
            try:
                yield db
                db.commit()
            finally:
                db.rollback()
            if erases or self._holds_erased:
                self._empty_log(db, ERASE_WAIT_SECONDS if erases else 0)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _empty_log(self, db: Database, wait: float) -> None:
        """The write-ahead log keeps old pages. If a reader needs them, the next write retries."""
        self._holds_erased = True
        db.execute(f"pragma busy_timeout = {wait * 1000}")
        with suppress(sqlite3.OperationalError):
            self._holds_erased = db.execute("pragma wal_checkpoint(truncate)").fetchone()[0]
        db.execute(f"pragma busy_timeout = {WAIT_SECONDS * 1000}")

    @contextmanager
    def _connection(self) -> Iterator[Database]:
        with failures(self.path):
            try:
                db = self._idle.pop()
            except IndexError:
                db = self._connect()
            try:
                yield db
            finally:
                self._idle.append(db)

    def _connect(self) -> Database:
        connection = sqlite3.connect(self.path, timeout=WAIT_SECONDS, check_same_thread=False)
        db = Database(connection, execute_plugins=False)
        db.executescript(
            "pragma foreign_keys = on; pragma synchronous = full; pragma secure_delete = on;"
            f"pragma journal_size_limit = {2**26};"
        )
        return db


def check_ours(db: Database, name: str) -> None:
    if db.table_names() and db.execute("pragma application_id").fetchone()[0] != APPLICATION_ID:
        raise StoreFailure(f"{name} is another program's database. Name another file.")
    known = {one.name for one in migrations.pending(Database(memory=True))}
    if newer := [one.name for one in migrations.applied(db) if one.name not in known]:
        raise StoreFailure(
            f"{name} has schema version {newer[-1]}, which is newer than this release. "
            "Upgrade truthserve."
        )


@contextmanager
def failures(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise
    except (sqlite3.DatabaseError, OSError) as error:
        if "disk is full" in str(error):
            raise DiskFull(
                "The disk that holds the beliefs is full, so nothing was changed. Free some."
            ) from error
        raise StoreFailure(
            f"Cannot use the belief database {path}: {error}. Nothing was changed. "
            "Check the file, its permissions and the free space."
        ) from error
