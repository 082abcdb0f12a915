"""Adds beliefs: finds what they repeat or resemble, asks the judge, and writes all or none."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from sqlite_utils import Database

from worldmodel import linking, namespaces, tables, views
from worldmodel.embedding import Embedder, Vectors
from worldmodel.errors import BeliefError, Conflict
from worldmodel.graph import Reason, recompute
from worldmodel.index import Index
from worldmodel.inputs import NewBelief
from worldmodel.judges.base import Docket, Judge, Observation, Pair, Rulings, check_judgeable
from worldmodel.records import Belief
from worldmodel.store import AMONG, listed
from worldmodel.text import may_be_same, wording

NEIGHBOURS = 4
# Cosines from which two statements may bear on, contradict or repeat each other.
MAY_BEAR, MAY_CONTRADICT, MAY_REPEAT = 0.2, 0.5, 0.75


class Stale(Exception):
    """Another writer changed what this write was judged against."""


@dataclass(eq=False)
class Subject:
    """A belief in the store, or one that this write will put there."""

    statement: str
    judged: bool
    seq: int | None = None

    @property
    def end(self) -> linking.End:
        assert self.seq
        return linking.End(self.seq, self.judged)


@dataclass(eq=False)
class Item:
    body: NewBelief
    own: Subject
    repeats: "Subject | Item | None" = None
    vector: Vectors | None = None
    named: list[Subject] = field(default_factory=list)
    near: list[tuple[float, "Subject | Item"]] = field(default_factory=list)

    @property
    def subject(self) -> Subject:
        return _subject(self.repeats) if self.repeats else self.own

    def neighbours(self) -> list[Subject]:
        taken = {one.seq for one in self.named}
        found: dict[object, Subject] = {}
        for cosine, other in self.near:
            one = _subject(other)
            least = MAY_BEAR if one.judged or self.own.judged else MAY_CONTRADICT
            if cosine >= least and one.seq not in taken:
                found[one.seq or one] = one
        return list(found.values())


class Admission:
    """One write. The models are called before its transaction opens."""

    def __init__(
        self, index: Index, embedder: Embedder, judge: Judge, bodies: Sequence[NewBelief]
    ) -> None:
        self.index, self.store, self.embedder, self.judge = index, index.store, embedder, judge
        self.items = [Item(body, Subject(body.statement, body.prior is None)) for body in bodies]

    def run(self) -> list[Belief]:
        self._recognise()
        fresh = [item for item in self.items if not item.repeats]
        self._find_neighbours(fresh)
        self._merge_paraphrases(fresh)
        rulings = self.judge.rule(self._docket())
        with self.store.writing() as db:
            reasons, results = self._write_all(db, rulings)
            recompute(db, reasons)
            return views.beliefs(db, results)

    def _recognise(self) -> None:
        first: dict[tuple[str, bytes], Item] = {}
        with self.store.reading() as db:
            for item in self.items:
                body = item.body
                with self._blaming(item):
                    ids = dict.fromkeys(body.assumptions or ())
                    seqs = [views.locate(db, id_, body.namespace, "assumptions").seq for id_ in ids]
                item.named = list(stored(db, seqs).values())
                space = namespaces.find(db, body.namespace)
                earlier = first.setdefault((body.namespace, wording(body.statement)), item)
                if space and (seq := tables.with_wording(db, space, body.statement)):
                    item.repeats = stored(db, [seq])[seq]
                elif earlier is not item:
                    item.repeats = earlier

    def _find_neighbours(self, fresh: Sequence[Item]) -> None:
        if not fresh:
            return
        vectors = self.embedder.embed([item.body.statement for item in fresh])
        cosines = np.einsum("nd,md->nm", vectors, vectors)
        with self.store.reading() as db:
            tables.check_embedder(db, self.embedder.name, vectors.shape[1])
            spaces = [namespaces.find(db, item.body.namespace) for item in fresh]
        for row, (item, space) in enumerate(zip(fresh, spaces, strict=True)):
            item.vector = vectors[row]
            hits = dict(self.index.nearest(space, vectors[row], NEIGHBOURS)) if space else {}
            with self.store.reading() as db:
                item.near = [(hits[seq], one) for seq, one in stored(db, list(hits)).items()]
            item.near += [
                (float(cosine), other)
                for cosine, other in zip(cosines[row], fresh[:row], strict=False)
                if other.body.namespace == item.body.namespace
            ]
            item.near = sorted(item.near, key=lambda hit: -hit[0])[:NEIGHBOURS]

    def _merge_paraphrases(self, fresh: Sequence[Item]) -> None:
        """Similarity only finds candidates: a negation is as similar as a paraphrase."""
        candidates = [
            (item, other, Pair(item.body.statement, _subject(other).statement))
            for item in fresh
            for cosine, other in item.near
            if cosine >= MAY_REPEAT
            and may_be_same(item.body.statement, _subject(other).statement)
            and _subject(other).seq not in {one.seq for one in item.named}
        ]
        verdicts = self.judge.equivalent([pair for *_, pair in candidates])
        for (item, other, _), same in zip(candidates, verdicts, strict=True):
            if same and not item.repeats:
                item.repeats = other

    def _docket(self) -> Docket:
        docket = Docket()
        with self.store.reading() as db:
            for item in self.items:
                subject = item.subject
                with self._blaming(item):
                    docket.observations += [
                        Observation(subject.statement, one.text, one.context)
                        for one in item.body.evidence
                        if not (subject.seq and tables.has_evidence(db, subject.seq, one))
                        and not one.likelihoods
                    ]
                if not item.repeats:
                    docket.statements += [subject.statement] * subject.judged
                    others = [*item.named, *item.neighbours()]
                    docket.pairs += [Pair(subject.statement, one.statement) for one in others]
        check_judgeable(docket.observations)
        return docket

    def _write_all(
        self, db: Database, rulings: Rulings
    ) -> tuple[list[tuple[int, Reason]], list[int]]:
        """What changed, and the beliefs to return."""
        reasons: list[tuple[int, Reason]] = []
        for item in self.items:
            with self._blaming(item):
                reasons += self._write(db, item, rulings)
        return reasons, [item.subject.end.seq for item in self.items]

    def _write(self, db: Database, item: Item, rulings: Rulings) -> Iterator[tuple[int, Reason]]:
        if item.repeats:
            seq = item.subject.end.seq
            _check_agrees(db, seq, item)
            if tables.set_metadata(db, seq, item.body.metadata, merge=True):
                yield seq, Reason("metadata_changed")
        else:
            seq = self._create(db, item, rulings)
            yield seq, Reason("created")
        for one in item.body.evidence:
            if not tables.has_evidence(db, seq, one):
                observation = Observation(item.subject.statement, one.text, one.context)
                if not (likelihoods := one.likelihoods or rulings.likelihoods.get(observation)):
                    raise Stale
                yield (
                    seq,
                    Reason("evidence_added", tables.insert_evidence(db, seq, one, likelihoods)),
                )

    def _create(self, db: Database, item: Item, rulings: Rulings) -> int:
        body, own, neighbours = item.body, item.own, item.neighbours()
        assert item.vector is not None
        space = namespaces.ensure(db, body.namespace)
        others = {one.end.seq for one in (*item.named, *neighbours)}
        if tables.with_wording(db, space, body.statement) or len(stored(db, list(others))) < len(
            others
        ):
            raise Stale
        tables.record_embedder(db, self.embedder.name, len(item.vector))
        start = body.prior or rulings.priors[body.statement]
        own.seq = tables.insert_belief(
            db, space, body.statement, item.vector, start, judged=own.judged, metadata=body.metadata
        )
        for other in (*item.named, *neighbours):
            ends = own.end, other.end, rulings.relations[Pair(own.statement, other.statement)]
            if other in item.named:
                tables.insert_links(db, [linking.named(*ends)])
            else:
                tables.insert_links(db, linking.found(*ends, may_assume=body.assumptions is None))
        return own.seq

    @contextmanager
    def _blaming(self, item: Item) -> Iterator[None]:
        try:
            yield
        except BeliefError as error:
            if len(self.items) == 1:
                raise
            where = f"beliefs[{self.items.index(item)}]"
            path = f"{where}.{error.field}" if error.field else where
            raise type(error)(f"{where}: {error}", path) from error


def _subject(one: Subject | Item) -> Subject:
    return one.subject if isinstance(one, Item) else one


def stored(db: Database, seqs: Sequence[int]) -> dict[int, Subject]:
    rows = db.execute(
        f"select seq, statement, judged from beliefs where seq {AMONG}", [listed(seqs)]
    )
    return {seq: Subject(statement, bool(judged), seq) for seq, statement, judged in rows}


def _check_agrees(db: Database, seq: int, item: Item) -> None:
    row = db.execute("select id, start, prior from beliefs where seq = ?", [seq]).fetchone()
    if row is None:
        raise Stale
    id_, start, prior = row
    if item.body.prior not in (None, start, prior):
        raise Conflict(
            f"That is already believed, as {id_}, with the prior {start:.4g}. Leave out prior, or "
            "delete that belief first.",
            "prior",
        )
    query = "select source from links where target = ? and kind in ('named', 'found')"
    if {one.seq for one in item.named} - {source for (source,) in db.execute(query, [seq])}:
        raise Conflict(
            f"That is already believed, as {id_}, on other assumptions. Leave out assumptions, or "
            "delete that belief first.",
            "assumptions",
        )
