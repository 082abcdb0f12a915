"""Export and import: JSON Lines that hold every stored number, so an import calls no judge."""

import json
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError
from sqlite_utils import Database

from worldmodel import namespaces, tables
from worldmodel.embedding import Vectors
from worldmodel.errors import Conflict, Invalid
from worldmodel.graph import Reason, recompute
from worldmodel.inference import Kind
from worldmodel.inputs import (
    MAX_EVIDENCE,
    Id,
    Metadata,
    NamespaceName,
    NewEvidence,
    Probability,
    Statement,
    Time,
    explained,
)
from worldmodel.judges.base import Effect
from worldmodel.records import Cause
from worldmodel.store import AMONG, Store, listed
from worldmodel.text import digest
from worldmodel.world import World

FORMAT, VERSION = "truthserve.beliefs", 1
CHUNK = 500  # beliefs in one transaction, so that a running server's writes get their turn

Shift = Annotated[float, Field(ge=-100, le=100)]
Share = Annotated[float, Field(ge=0, le=1)]


class Header(BaseModel):
    format: Literal["truthserve.beliefs"]
    version: int
    beliefs: int


class SavedEvidence(NewEvidence):
    id: Id
    likelihood_if_true: Probability
    likelihood_if_false: Probability
    judged: bool
    created_at: Time

    @property
    def likelihoods(self) -> tuple[float, float] | None:
        return None if self.judged else super().likelihoods


class SavedLink(BaseModel):
    """Between this belief and an older one, which hears of it if the kind is `later`."""

    older: Id
    kind: Kind
    if_true: Shift
    if_false: Shift


class SavedEvent(BaseModel):
    at: Time
    cause: Cause
    subject: Id | None
    prior: Share
    confidence: Share


class SavedBelief(BaseModel):
    id: Id
    namespace: NamespaceName
    statement: Statement
    start: Probability
    judged: bool
    asserted: bool | None
    prior: Share  # this and the next are for readers: an import derives them again
    confidence: Share
    metadata: Metadata
    created_at: Time
    updated_at: Time
    evidence: list[SavedEvidence] = Field(max_length=MAX_EVIDENCE)
    links: list[SavedLink]
    history: list[SavedEvent]

    def moved_to(self, namespace: str) -> Self:
        """With new ids, since the old ones may be in the same database. They do not vary."""

        def renamed(id_: str) -> str:
            return f"{id_.partition('_')[0]}_{digest(namespace, id_)[:12].hex()}"

        if namespace != self.namespace:
            self.namespace, self.id = namespace, renamed(self.id)
            for evidence in self.evidence:
                evidence.id = renamed(evidence.id)
            for link in self.links:
                link.older = renamed(link.older)
            for event in self.history:
                event.subject = event.subject and renamed(event.subject)
        return self


@dataclass
class Imported:
    added: int = 0
    present: int = 0


def export(store: Store, namespace: str | None = None) -> Generator[str, None, None]:
    """A header line, then one line for each belief, oldest first, all from one snapshot."""
    with store.reading() as db:
        where = f"where namespace = {namespaces.require(db, namespace).seq}" if namespace else ""
        [count] = db.execute(f"select count(*) from beliefs {where}").fetchone()
        yield json.dumps({"format": FORMAT, "version": VERSION, "beliefs": count})
        names = dict(db.execute("select seq, name from namespaces").fetchall())
        rows = db.query(f"select * from beliefs {where} order by seq")
        while chunk := list(islice(rows, CHUNK)):
            parts = _parts(db, [row["seq"] for row in chunk])
            for row in chunk:
                row |= {
                    "namespace": names[row["namespace"]],
                    "metadata": json.loads(row["metadata"]),
                }
                yield SavedBelief.model_validate(row | parts[row["seq"]]).model_dump_json()


def header(line: str | bytes) -> Header | None:
    """None if this is not the first line of an export."""
    try:
        found = Header.model_validate_json(line)
    except ValidationError:
        return None
    if found.version > VERSION:
        raise Invalid(f"The export has format version {found.version}. Upgrade truthserve.")
    return found


def check(lines: Iterable[str], namespace: str | None = None) -> int:
    """Reads a whole export, so that a bad one is refused before any of it is written."""
    homes: dict[str, str] = {}
    for line, belief in _read(lines):
        if belief.id in homes:
            raise Invalid(f"line {line}: the id {belief.id} comes twice. Remove one.")
        for link in belief.links:
            if homes.get(link.older) != belief.namespace:
                raise Invalid(f"line {line}: {link.older} must come first, in the same namespace.")
        homes[belief.id] = belief.namespace
    if namespace and len(set(homes.values())) > 1:
        raise Invalid(
            "it holds several namespaces, which must stay apart. Leave out the namespace."
        )
    return len(homes)


def restore(
    world: World,
    lines: Iterable[str],
    namespace: str | None = None,
    progress: Callable[[int], object] = lambda count: None,
) -> Imported:
    """Adds what is missing, so a second run finishes an interrupted one. Call `check` first."""
    done, ids = Imported(), dict[str, str]()
    spaces = set()
    beliefs = (one.moved_to(namespace or one.namespace) for _, one in _read(lines))
    while chunk := list(islice(beliefs, CHUNK)):
        vectors = world.embedder.embed([one.statement for one in chunk])
        with world.store.writing() as db:
            tables.record_embedder(db, world.embedder.name, vectors.shape[1])
            fresh, joined = [], []
            for belief, vector in zip(chunk, vectors, strict=True):
                spaces.add(space := namespaces.ensure(db, belief.namespace))
                if seq := tables.with_wording(db, space, belief.statement):
                    query = "select id from beliefs where seq = ?"
                    [ids[belief.id]] = db.execute(query, [seq]).fetchone()
                    joined += [(seq, reason) for reason in _join(db, seq, belief)]
                    done.present += 1
                else:
                    fresh.append(_insert(db, space, belief, vector, ids))
            recompute(db, [(seq, None) for seq in fresh])
            recompute(db, joined)
            done.added += len(fresh)
        progress(len(chunk))
    for space in spaces:
        world.index.update(space)
    return done


def _read(lines: Iterable[str]) -> Iterator[tuple[int, SavedBelief]]:
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    if not (first := header(next(filled, (0, ""))[1])):
        raise Invalid("its first line is not the header of an export.")
    count = 0
    for count, (number, line) in enumerate(filled, 1):  # noqa: B007
        try:
            yield number, SavedBelief.model_validate_json(line)
        except ValidationError as error:
            raise Invalid(f"line {number}: {explained(error)}") from None
    if count != first.beliefs:
        raise Invalid(
            f"it has {count} beliefs, and its first line says {first.beliefs}. If it was cut "
            "short, export it again; if you edited it, correct that line."
        )


def _parts(db: Database, seqs: Sequence[int]) -> dict[int, dict[str, list[Any]]]:
    evidence = ", ".join(SavedEvidence.model_fields)
    link = "select l.{} as belief, id as older, kind, if_true, if_false from links l join beliefs"
    queries = [
        ("evidence", f"select belief, {evidence} from evidence where belief {AMONG} order by seq"),
        ("history", f"select * from history where belief {AMONG} order by belief, step"),
        (
            "links",
            f"{link.format('target')} on seq = source where target {AMONG} and source < target",
        ),
        (
            "links",
            f"{link.format('source')} on seq = target where source {AMONG} and kind = 'later'",
        ),
    ]
    parts: dict[int, dict[str, list[Any]]] = defaultdict(lambda: {name: [] for name, _ in queries})
    for name, query in queries:
        for row in db.query(query, [listed(seqs)]):
            parts[row.pop("belief")][name].append(row)
    return parts


def _insert(
    db: Database, space: namespaces.Space, belief: SavedBelief, vector: Vectors, ids: dict[str, str]
) -> int:
    _check_unused(db, "beliefs", belief.id)
    columns = belief.model_dump(include={"id", "judged", "asserted", "metadata"})
    columns |= {name: getattr(belief, name).isoformat() for name in ("created_at", "updated_at")}
    seq = tables.insert_belief(db, space, belief.statement, vector, belief.start, **columns)
    _add_evidence(db, seq, belief)
    for link in belief.links:
        query = "select seq from beliefs where id = ? and namespace = ?"
        # It is missing only if it was deleted while this import ran.
        for (older,) in db.execute(query, [ids.get(link.older, link.older), space.seq]).fetchall():
            ends = [(older, seq)] if link.kind == "later" else [(seq, older)]
            ends += [(older, seq)] * (link.kind == "rival")
            effect = Effect(link.if_true, link.if_false)
            tables.insert_links(
                db, [(target, source, link.kind, effect) for target, source in ends]
            )
    db.conn.executemany(
        "insert into history (belief, step, at, cause, subject, prior, confidence)"
        " values (?, ?, ?, ?, ?, ?, ?)",
        [
            (seq, step, one.at.isoformat(), one.cause, one.subject, one.prior, one.confidence)
            for step, one in enumerate(belief.history, 1)
        ],
    )
    return seq


def _join(db: Database, seq: int, belief: SavedBelief) -> list[Reason]:
    """A belief that is there already keeps what it has, and gains the evidence that it lacks."""
    return [Reason("evidence_added", id_) for id_ in _add_evidence(db, seq, belief)]


def _add_evidence(db: Database, seq: int, belief: SavedBelief) -> list[str]:
    added = []
    for one in belief.evidence:
        query = "select 1 from evidence where belief = ? and identity = ?"
        if not db.execute(query, [seq, one.identity]).fetchone():
            _check_unused(db, "evidence", one.id)
            numbers = one.likelihood_if_true, one.likelihood_if_false
            columns = {"id": one.id, "created_at": one.created_at.isoformat()}
            added.append(tables.insert_evidence(db, seq, one, numbers, **columns))
    return added


def _check_unused(db: Database, table: str, id_: str) -> None:
    if db.execute(f"select 1 from {table} where id = ?", [id_]).fetchone():
        raise Conflict(
            f"The id {id_} is already in use for something else. Import into another namespace."
        )
