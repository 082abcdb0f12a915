"""Namespaces: each is a world of its own."""

import secrets
from typing import NamedTuple

from sqlite_utils import Database

from worldmodel.errors import NotFound
from worldmodel.records import Namespace


class Space(NamedTuple):
    seq: int
    salt: str


def find(db: Database, name: str) -> Space | None:
    row = db.execute("select seq, salt from namespaces where name = ?", [name]).fetchone()
    return Space(*row) if row else None


def require(db: Database, name: str) -> Space:
    if space := find(db, name):
        return space
    raise NotFound(f"There is no namespace {name!r:.220}. List the namespaces to see them.")


def ensure(db: Database, name: str) -> Space:
    if find(db, name) is None:
        db.execute(
            "insert into namespaces (name, salt) values (?, ?)", [name, secrets.token_hex(16)]
        )
    return require(db, name)


def counted(db: Database, where: str = "", parameters: tuple[object, ...] = ()) -> list[Namespace]:
    rows = db.query(
        "select name, (select count(*) from beliefs where namespace = n.seq) as beliefs,"
        " (select count(*) from evidence where namespace = n.seq) as evidence"
        f" from namespaces n {where} order by name",
        parameters,
    )
    return [Namespace(**row) for row in rows]
