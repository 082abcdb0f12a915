"""The world model: beliefs, their evidence, and confidences that can justify themselves."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path
from threading import RLock
from typing import Any, Self
from weakref import WeakValueDictionary

from sqlite_utils import Database

from worldmodel import namespaces, tables, views
from worldmodel.admission import Admission, Stale
from worldmodel.checking import check
from worldmodel.embedding import Embedder, SentenceEmbedder, Vectors
from worldmodel.errors import Invalid, NotFound
from worldmodel.graph import Reason, recompute
from worldmodel.index import Index
from worldmodel.inputs import (
    DEFAULT_NAMESPACE,
    MAX_BATCH,
    MAX_EVIDENCE,
    MAX_RESULTS,
    Change,
    NewBelief,
    NewEvidence,
    Paging,
    Query,
)
from worldmodel.judges.base import Docket, Judge, Observation
from worldmodel.judges.panel import Panel
from worldmodel.namespaces import Space
from worldmodel.observing import Claim, Hearing
from worldmodel.proof import DEFAULT_DEPTH, MAX_DEPTH, Proof, prove
from worldmodel.records import Belief, Cause, Checked, Deleted, Event, Namespace, Page, Related
from worldmodel.relevance import relevant
from worldmodel.search import matches
from worldmodel.store import Store

_ASSERTIONS: dict[bool | None, Cause] = {
    True: "asserted_true",
    False: "asserted_false",
    None: "assertion_lifted",
}


class World:
    """Safe to share between threads, and its file between processes."""

    def __init__(
        self,
        path: str | PathLike[str],
        judge: Judge | None = None,
        embedder: Embedder | None = None,
    ) -> None:
        self.judge = judge or Panel()
        self.embedder = embedder or SentenceEmbedder()
        self.store = Store(Path(path).expanduser().resolve())
        self.index = Index(self.store)
        self._turns: WeakValueDictionary[str, RLock] = WeakValueDictionary()
        self._turns_guard = RLock()
        with self.store.reading() as db:
            tables.check_embedder(db, self.embedder.name)

    def believe(self, statement: str, **fields: Any) -> Belief:
        """Takes the fields of `NewBelief`. A statement that exists gains any new evidence."""
        return self.believe_all([{"statement": statement, **fields}])[0]

    def believe_all(self, beliefs: Sequence[NewBelief | Mapping[str, Any]]) -> list[Belief]:
        """All or none."""
        if len(beliefs) > MAX_BATCH:
            raise Invalid(f"A batch holds at most {MAX_BATCH} beliefs. Split it.", "beliefs")
        bodies = [NewBelief.model_validate(one) for one in beliefs]
        if sum(len(body.evidence) for body in bodies) > MAX_EVIDENCE:
            raise Invalid(f"A batch holds at most {MAX_EVIDENCE} pieces of evidence. Split it.")
        return self._admit(
            {body.namespace for body in bodies},
            lambda: Admission(self.index, self.embedder, self.judge, bodies),
        )

    def observe(self, claims: Sequence[Claim], namespace: str = DEFAULT_NAMESPACE) -> list[Belief]:
        """Believes each claim, in order, and counts its evidence for or against the beliefs that it
        bears on. Returns those that it created or gave evidence. All or none."""
        _check_count(claims)
        return self._admit(
            {namespace}, lambda: Hearing(self.index, self.embedder, self.judge, namespace, claims)
        )

    def has_heard(self, evidence: NewEvidence, namespace: str = DEFAULT_NAMESPACE) -> bool:
        with self.store.reading() as db:
            space = namespaces.find(db, namespace)
            return space is not None and tables.has_heard(db, space, evidence)

    def check(
        self, claims: Sequence[str], namespace: str = DEFAULT_NAMESPACE, strictly: bool = False
    ) -> list[Checked]:
        """Each claim must stand alone. `strictly`, support takes entailment. Nothing is stored."""
        _check_count(claims)
        return check(self.index, self._embed, self.judge, self._space(namespace), claims, strictly)

    def get(self, id_: str, namespace: str | None = None) -> Belief:
        """With a namespace, only if it is in that one."""
        with self.store.reading() as db:
            return views.beliefs(db, [views.locate(db, id_, namespace).seq])[0]

    def find(self, q: str | None = None, **fields: Any) -> Page[Belief]:
        """Takes the fields of `Query`. Best match first or, with no `q`, oldest first."""
        query = Query(q=q, **fields)
        with self.store.reading() as db:
            space = namespaces.find(db, query.namespace)
            after = (
                views.locate(db, query.after, query.namespace, "after").seq if query.after else 0
            )
        if space is None:
            return Page[Belief](data=[])
        hits = self._matches(space, query, after) if query.q else self._oldest(space, query, after)
        scores = dict(hits[: query.limit])
        with self.store.reading() as db:
            data = views.beliefs(db, list(scores), scores)
        return Page[Belief](data=data, has_more=len(hits) > query.limit)

    def relevant(
        self, text: str, namespace: str = DEFAULT_NAMESPACE, earlier: Sequence[str] = ()
    ) -> list[Related]:
        """The beliefs that bear on `text`, best first. `earlier` holds the turns before it."""
        return relevant(self.index, self._embed, self._space(namespace), text, earlier)

    def objection(self, id_: str) -> str | None:
        """What speaks most against a belief, in a sentence or two."""
        with self.store.reading() as db:
            return views.objection(db, id_)

    def add_evidence(self, id_: str, text: str, **fields: Any) -> Belief:
        """Takes the fields of `NewEvidence`. Evidence that is there already changes nothing."""
        evidence = NewEvidence(text=text, **fields)
        with self.store.reading() as db:
            seq, statement = views.locate(db, id_)
            if tables.has_evidence(db, seq, evidence):
                return views.beliefs(db, [seq])[0]
        if not (likelihoods := evidence.likelihoods):
            observation = Observation(statement, evidence.text, evidence.context)
            likelihoods = self.judge.rule(Docket(observations=[observation])).likelihoods[
                observation
            ]
        with self.store.writing() as db:
            seq = views.locate(db, id_).seq
            if tables.has_evidence(db, seq, evidence):
                return _after(db, seq)
            added = tables.insert_evidence(db, seq, evidence, likelihoods)
            return _after(db, seq, Reason("evidence_added", added))

    def retract(self, id_: str, evidence_id: str) -> Belief:
        with self.store.writing(erases=True) as db:
            seq = views.locate(db, id_).seq
            query = "delete from evidence where belief = ? and id = ?"
            if not db.execute(query, [seq, evidence_id]).rowcount:
                raise NotFound(
                    f"The belief {id_} has no evidence {evidence_id!r:.110}. Check the id."
                )
            return _after(db, seq, Reason("evidence_retracted", evidence_id))

    def retract_source(self, namespace: str, source: str) -> Deleted:
        with self.store.writing(erases=True) as db:
            which = [namespaces.require(db, namespace).seq, source.strip()]
            where = "from evidence where namespace = ? and source = ?"
            rows = db.execute(f"select belief, id {where}", which).fetchall()
            db.execute(f"delete {where}", which)
            recompute(db, [(seq, Reason("evidence_retracted", id_)) for seq, id_ in rows])
        return Deleted(
            id=source, object="source.deleted", beliefs=len(dict(rows)), evidence=len(rows)
        )

    def change(self, id_: str, **fields: Any) -> Belief:
        """Takes `asserted` and `metadata`."""
        change, reasons = Change(**fields), []
        with self.store.writing() as db:
            seq = views.locate(db, id_).seq
            query = "update beliefs set asserted = ?1 where seq = ?2 and asserted is not ?1"
            if "asserted" in fields and db.execute(query, [change.asserted, seq]).rowcount:
                reasons.append(Reason(_ASSERTIONS[change.asserted]))
            if "metadata" in fields and tables.set_metadata(db, seq, change.metadata or {}, False):
                reasons.append(Reason("metadata_changed"))
            return _after(db, seq, *reasons)

    def delete(self, id_: str) -> Deleted:
        with self.store.writing(erases=True) as db:
            seq = views.locate(db, id_).seq
            dependents = db.execute("select target from links where source = ?", [seq]).fetchall()
            evidence = db.execute("delete from evidence where belief = ?", [seq]).rowcount
            db.execute("delete from beliefs where seq = ?", [seq])
            recompute(db, [(one, Reason("belief_deleted", id_)) for (one,) in dependents])
        return Deleted(id=id_, object="belief.deleted", beliefs=1, evidence=evidence)

    def proof(self, id_: str, depth: int = DEFAULT_DEPTH) -> Proof:
        if not 0 <= depth <= MAX_DEPTH:
            raise Invalid(f"depth is {depth}. Use 0 to {MAX_DEPTH}.", "depth")
        with self.store.reading() as db:
            return prove(db, views.locate(db, id_).seq, depth)

    def history(self, id_: str, **paging: Any) -> Page[Event]:
        """Oldest first. Takes `limit` and `after`."""
        with self.store.reading() as db:
            return views.history(db, views.locate(db, id_).seq, Paging(**paging))

    def dependents(self, id_: str, **paging: Any) -> Page[Belief]:
        """The beliefs that it moves directly, oldest first. Takes `limit` and `after`."""
        with self.store.reading() as db:
            return views.dependents(db, views.locate(db, id_).seq, Paging(**paging))

    def namespaces(self) -> list[Namespace]:
        with self.store.reading() as db:
            return namespaces.counted(db)

    def delete_namespace(self, name: str) -> Deleted:
        with self.store.writing(erases=True) as db:
            space = namespaces.require(db, name)
            [was] = namespaces.counted(db, "where seq = ?", (space.seq,))
            db.execute("delete from namespaces where seq = ?", [space.seq])
        self.index.drop(space)
        return Deleted(
            id=name, object="namespace.deleted", beliefs=was.beliefs, evidence=was.evidence
        )

    def close(self) -> None:
        self.index.close()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _oldest(self, space: Space, query: Query, after: int) -> list[tuple[int, float | None]]:
        with self.store.reading() as db:
            return db.execute(
                "select seq, null from beliefs where namespace = ? and seq > ? and +confidence >= ?"
                " order by seq limit ?",
                [space.seq, after, query.min_confidence, query.limit + 1],
            ).fetchall()

    def _matches(self, space: Space, query: Query, after: int) -> list[tuple[int, float | None]]:
        assert query.q
        [vector] = self._embed([query.q])
        count = MAX_RESULTS if after else query.limit + 1
        found = matches(self.index, space, query.q, vector, count, query.min_confidence)
        hits = [(one.seq, one.score) for one in found]
        skipped = next((n for n, (seq, _) in enumerate(hits, 1) if seq == after), len(hits))
        return list(hits[skipped if after else 0 :])

    def _embed(self, texts: Sequence[str]) -> Vectors:
        vectors = self.embedder.embed(texts)
        with self.store.reading() as db:
            tables.check_embedder(db, self.embedder.name, vectors.shape[1])
        return vectors

    def _space(self, name: str) -> Space:
        with self.store.reading() as db:
            return namespaces.require(db, name)

    def _admit(self, names: set[str], attempt: Callable[[], Admission]) -> list[Belief]:
        with self._in_turn(names):
            while True:
                with suppress(Stale):
                    return attempt().run()

    @contextmanager
    def _in_turn(self, names: set[str]) -> Iterator[None]:
        """New beliefs of a namespace take turns, or two at once would never hear of each other."""
        with self._turns_guard:
            locks = [self._turns.setdefault(name, RLock()) for name in sorted(names)]
        with ExitStack() as held:
            for lock in locks:
                held.enter_context(lock)
            yield


def _check_count(claims: Sequence[object]) -> None:
    if len(claims) > MAX_BATCH:
        raise Invalid(f"One call takes at most {MAX_BATCH} claims. Split the text.")


def _after(db: Database, seq: int, *reasons: Reason) -> Belief:
    recompute(db, [(seq, reason) for reason in reasons])
    return views.beliefs(db, [seq])[0]
