"""Nearest neighbours within a namespace.

A small namespace is scanned. A large one has an HNSW graph in a file of its own. That is only a
cache of the table: it catches up before each search, and each hit is checked against the table.
"""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from worldmodel.embedding import Vectors
from worldmodel.namespaces import Space
from worldmodel.store import AMONG, Store, listed

if TYPE_CHECKING:
    from usearch.index import Index as Hnsw

SCAN_UP_TO = 2000
MAX_CANDIDATES = 32_000  # past this, a filter is so narrow that a scan is quicker
CHUNK = 1024
# Saving rewrites the file, so doing it once a fixed share is new keeps the cost of a write flat.
UNSAVED_SHARE, UNSAVED_AT_LEAST = 0.02, 1000
SETTINGS: dict[str, Any] = {"connectivity": 24, "expansion_add": 128, "expansion_search": 64}

Hit = tuple[int, float]  # a belief, and its cosine

# A cross join fixes the order, so that other namespaces are never walked.
_VECTORS = "select seq, vector from beliefs cross join lookups on belief = seq"


def folder_of(database: Path) -> Path:
    return database.with_name(f"{database.name}-index")


def packed(vector: Vectors) -> bytes:
    return vector.astype("<f2").tobytes()


def unpacked(blobs: Sequence[bytes]) -> Vectors:
    return np.frombuffer(b"".join(blobs), "<f2").reshape(len(blobs), -1).astype(np.float32)


def scored(db: Database, seqs: Iterable[int], vector: Vectors, least: float = 0.0) -> list[Hit]:
    """Those of `seqs` that exist with a confidence of at least `least`, nearest first."""
    query = f"{_VECTORS} where seq {AMONG} and +confidence >= ?"
    return _ranked(db.execute(query, [listed(seqs), least]).fetchall(), vector)


class Index:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.folder = folder_of(store.path)
        self._graphs: dict[Space, _Graph] = {}

    def nearest(self, space: Space, vector: Vectors, count: int, least: float = 0.0) -> list[Hit]:
        """Among the beliefs with a confidence of at least `least`."""
        graph, wanted = self.update(space), 2 * count
        with self.store.reading() as db:
            if least and _few(db, space, least):
                graph = None
            while graph and wanted <= MAX_CANDIDATES:
                seqs = graph.search(vector, wanted)
                hits = scored(db, seqs, vector, least)
                if len(hits) < len(seqs):
                    graph.remove(_deleted(db, seqs))
                if len(hits) >= count:
                    return hits[:count]
                wanted *= 4
            return _scan(db, space, vector, count, least)

    def update(self, space: Space) -> _Graph | None:
        """Brings a large namespace's graph up to date with the table."""
        if space not in self._graphs:
            with self.store.reading() as db:
                if _few(db, space, 0.0):
                    return None
        graph = self._graphs.setdefault(space, _Graph(self.store, space, self._file(space)))
        graph.catch_up()
        return graph

    def drop(self, space: Space) -> None:
        if graph := self._graphs.pop(space, None):
            graph.close(save=False)
        for path in self.folder.glob(f"{space.salt}*"):
            path.unlink(missing_ok=True)

    def close(self) -> None:
        while self._graphs:
            self._graphs.popitem()[1].close(save=True)

    def _file(self, space: Space) -> Path:
        return self.folder / f"{space.salt}.usearch"


class _Graph:
    def __init__(self, store: Store, space: Space, file: Path) -> None:
        self.store, self.space, self.file = store, space, file
        self.lock = Lock()
        self.hnsw: Hnsw | None = None
        self.last = 0  # every belief up to this one is in it
        self.unsaved = 0
        self.file_time: int | None = None

    def catch_up(self) -> None:
        with self.lock:
            rows = self._next_rows()
            if len(rows) == CHUNK or self.hnsw is None:  # another process may have done the work
                self._load()
                rows = self._next_rows()
            while rows:
                seqs, blobs = zip(*rows, strict=True)
                vectors = unpacked(blobs)
                if self.hnsw is None:
                    self.hnsw = _hnsw()(ndim=vectors.shape[1], metric="cos", dtype="i8", **SETTINGS)
                self.hnsw.add(np.array(seqs), vectors, threads=0 if len(rows) == CHUNK else 1)
                self.last, self.unsaved = seqs[-1], self.unsaved + len(rows)
                rows = self._next_rows()
            size = len(self.hnsw) if self.hnsw else 0
            if self.unsaved > max(UNSAVED_AT_LEAST, UNSAVED_SHARE * size):
                self._save()

    def search(self, vector: Vectors, count: int) -> list[int]:
        with self.lock:
            return self.hnsw.search(vector, count, threads=1).keys.tolist() if self.hnsw else []

    def remove(self, seqs: Sequence[int]) -> None:
        with self.lock:
            if self.hnsw and seqs:
                self.hnsw.remove(np.array(seqs), threads=1)

    def close(self, save: bool) -> None:
        with self.lock:
            if save and self.unsaved:
                self._save()
            self.hnsw, self.last, self.unsaved = None, 0, 0

    def _next_rows(self) -> list[tuple[int, bytes]]:
        with self.store.reading() as db:
            query = f"{_VECTORS} where namespace = ? and seq > ? order by seq limit {CHUNK}"
            return db.execute(query, [self.space.seq, self.last]).fetchall()

    def _load(self) -> None:
        """A file that is missing, damaged or from another copy of the database is passed over."""
        with suppress(OSError, RuntimeError, ValueError):
            if (file_time := self.file.stat().st_mtime_ns) == self.file_time:
                return
            self.file_time = file_time
            if hnsw := _hnsw().restore(self.file, **SETTINGS):
                last = int(np.asarray(hnsw.keys).max())
                if last > self.last and self._agrees(hnsw, last):
                    self.hnsw, self.last, self.unsaved = hnsw, last, 0

    def _agrees(self, hnsw: Hnsw, last: int) -> bool:
        with self.store.reading() as db:
            query = f"{_VECTORS} where namespace = ? and seq <= ? order by seq desc limit 1"
            row = db.execute(query, [self.space.seq, last]).fetchone()
            if row is None or last > _last_seq(db) or row[0] not in hnsw:
                return False
        kept = np.asarray(hnsw.get(row[0]), dtype=np.float32)
        return bool(unpacked([row[1]])[0] @ kept > 0.99 * np.linalg.norm(kept))

    def _save(self) -> None:
        """A failure costs only time at the next start."""
        self.unsaved = 0
        staged = self.file.with_name(f"{self.space.salt}-{secrets.token_hex(4)}")
        with suppress(OSError, RuntimeError):
            self.file.parent.mkdir(mode=0o700, exist_ok=True)
            for left_by_a_crash in self.file.parent.glob(f"{self.space.salt}-*"):
                left_by_a_crash.unlink()
            try:
                assert self.hnsw is not None
                self.hnsw.save(staged)
                with staged.open("rb") as written:
                    os.fsync(written)
                staged.replace(self.file)
            finally:
                staged.unlink(missing_ok=True)
            self.file_time = self.file.stat().st_mtime_ns


def _hnsw() -> type[Hnsw]:
    # usearch exports its own C++ runtime. If that loads before torch's, TorchScript hangs.
    import torch  # noqa: F401
    from usearch.index import Index as Hnsw

    return Hnsw


def _few(db: Database, space: Space, least: float) -> bool:
    query = (
        f"select 1 from beliefs where namespace = ? and confidence >= ? limit 1 offset {SCAN_UP_TO}"
    )
    return db.execute(query, [space.seq, least]).fetchone() is None


def _scan(db: Database, space: Space, vector: Vectors, count: int, least: float) -> list[Hit]:
    cursor = db.execute(f"{_VECTORS} where namespace = ? and confidence >= ?", [space.seq, least])
    best: list[Hit] = []
    while rows := cursor.fetchmany(SCAN_UP_TO):
        best = sorted([*best, *_ranked(rows, vector, count)], key=lambda hit: -hit[1])[:count]
    return best


def _ranked(
    rows: Sequence[tuple[int, bytes]], vector: Vectors, count: int | None = None
) -> list[Hit]:
    if not rows:
        return []
    seqs, blobs = zip(*rows, strict=True)
    # Not `@`, whose threads cost more than they save on so little work.
    cosines = np.einsum("nd,d->n", unpacked(blobs), vector)
    return [(seqs[row], float(cosines[row])) for row in np.argsort(-cosines, kind="stable")[:count]]


def _deleted(db: Database, seqs: Sequence[int]) -> list[int]:
    """A belief past the end of this snapshot is not deleted, only new."""
    there = {
        seq for (seq,) in db.execute(f"select seq from beliefs where seq {AMONG}", [listed(seqs)])
    }
    last = _last_seq(db)
    return [seq for seq in seqs if seq not in there and seq <= last]


def _last_seq(db: Database) -> int:
    query = "select coalesce(max(seq), 0) from sqlite_sequence where name = 'beliefs'"
    return int(db.execute(query).fetchone()[0])
