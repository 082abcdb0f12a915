"""Inserts rows. The caller holds the transaction, and recomputes afterwards."""

import json
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from sqlite_utils import Database

from worldmodel.embedding import Vectors
from worldmodel.errors import Conflict, Invalid
from worldmodel.graph import now
from worldmodel.index import packed
from worldmodel.inference import Kind
from worldmodel.inputs import MAX_EVIDENCE, NewEvidence, check_metadata
from worldmodel.judges.base import Effect
from worldmodel.namespaces import Space
from worldmodel.search import terms
from worldmodel.text import wording


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


def check_embedder(db: Database, name: str, dimension: int | None = None) -> None:
    """Vectors from two embedders cannot be compared."""
    row = db.execute("select name, dimension from embedder").fetchone()
    if row and (row[0] != name or dimension not in (None, row[1])):
        raise Conflict(
            f"These beliefs were embedded by {row[0]}, in {row[1]} dimensions, and {name} gives "
            f"other vectors. Use the embedder {row[0]}, or export the beliefs and import them "
            "into a new database."
        )


def record_embedder(db: Database, name: str, dimension: int) -> None:
    check_embedder(db, name, dimension)
    query = "insert into embedder select ?, ? where not exists (select 1 from embedder)"
    db.execute(query, [name, dimension])


def with_wording(db: Database, space: Space, statement: str) -> int | None:
    query = "select seq from beliefs where namespace = ? and wording = ?"
    row = db.execute(query, [space.seq, wording(statement)]).fetchone()
    return int(row[0]) if row else None


def insert_belief(
    db: Database, space: Space, statement: str, vector: Vectors, start: float, **given: Any
) -> int:
    """`given` has `judged`, and any other column that is not to take its default."""
    at = now()
    row = {"id": new_id("belief"), "created_at": at, "updated_at": at} | given
    row |= {"namespace": space.seq, "wording": wording(statement), "statement": statement}
    row |= {"start": start, "prior": start, "confidence": start}
    seq = _insert(db, "beliefs", row | {"metadata": json.dumps(given.get("metadata", {}))})
    lookup = {"belief": seq, "vector": packed(vector), "terms": " ".join(terms(space, statement))}
    _insert(db, "lookups", lookup)
    return seq


def insert_links(db: Database, links: Iterable[tuple[int, int, Kind, Effect]]) -> None:
    """Each is a target, its source, and the source's effect on it."""
    db.conn.executemany(
        "insert or ignore into links (target, source, kind, if_true, if_false) values (?,?,?,?,?)",
        [(target, source, kind, *effect) for target, source, kind, effect in links],
    )


def has_evidence(db: Database, belief: int, evidence: NewEvidence) -> bool:
    """The same evidence with other numbers is refused: keeping either would depend on order."""
    row = db.execute(
        "select id, trust, judged, likelihood_if_true, likelihood_if_false from evidence"
        " where belief = ? and identity = ?",
        [belief, evidence.identity],
    ).fetchone()
    if row and (row[1], None if row[2] else row[3:]) != (evidence.trust, evidence.likelihoods):
        raise Conflict(
            f"That evidence is already there as {row[0]}, with another trust or other "
            "likelihoods. Retract it first.",
            "evidence",
        )
    return row is not None


def has_heard(db: Database, space: Space, evidence: NewEvidence) -> bool:
    """Whether any belief of the namespace has this evidence."""
    query = "select 1 from evidence where namespace = ? and identity = ?"
    return bool(db.execute(query, [space.seq, evidence.identity]).fetchone())


def insert_evidence(
    db: Database, belief: int, evidence: NewEvidence, likelihoods: tuple[float, float], **given: Any
) -> str:
    namespace, count = db.execute(
        "select namespace, (select count(*) from evidence where belief = ?1)"
        " from beliefs where seq = ?1",
        [belief],
    ).fetchone()
    if count >= MAX_EVIDENCE:
        raise Invalid(
            f"A belief holds at most {MAX_EVIDENCE} pieces of evidence. Retract some.", "evidence"
        )
    row = {"id": new_id("evidence"), "created_at": now(), "judged": not evidence.likelihoods}
    row |= given | evidence.model_dump(include={"text", "source", "context", "trust"})
    row |= {"belief": belief, "namespace": namespace}
    row |= {"identity": evidence.identity, "wording": wording(evidence.text)}
    row |= {"likelihood_if_true": likelihoods[0], "likelihood_if_false": likelihoods[1]}
    row["observed_at"] = evidence.observed_at.isoformat() if evidence.observed_at else None
    _insert(db, "evidence", row)
    return str(row["id"])


def set_metadata(db: Database, belief: int, metadata: Mapping[str, Any], merge: bool) -> bool:
    """Whether that changed it."""
    [old] = db.execute("select metadata from beliefs where seq = ?", [belief]).fetchone()
    try:
        new = json.dumps(check_metadata({**(json.loads(old) if merge else {}), **metadata}))
    except ValueError as error:
        raise Invalid(f"metadata: with what is there already, {error}.", "metadata") from None
    if new != old:
        db.execute("update beliefs set metadata = ? where seq = ?", [new, belief])
    return bool(new != old)


def _insert(db: Database, table: str, row: Mapping[str, Any]) -> int:
    # Table.insert reads the schema on every call, which costs more than the insert.
    query = f"insert into {table} ({', '.join(row)}) values ({', '.join('?' * len(row))})"
    return int(db.execute(query, list(row.values())).lastrowid or 0)
