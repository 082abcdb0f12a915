"""Admits claims, and attaches the words that made each as evidence to all that it bears on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlite_utils import Database

from worldmodel import namespaces, tables
from worldmodel.admission import MAY_CONTRADICT, Admission, Item, Stale, Subject, stored
from worldmodel.bayes import log_ratio
from worldmodel.embedding import Embedder
from worldmodel.graph import Reason
from worldmodel.index import Index
from worldmodel.inputs import NewBelief, NewEvidence
from worldmodel.judges.base import Docket, Judge, Observation, Rulings
from worldmodel.relevance import concerning


class Claim(NamedTuple):
    statement: str  # it stands alone
    evidence: NewEvidence  # the words that made it


class Hearing(Admission):
    """The judges read the claim, where the words themselves may say only "Yes"."""

    def __init__(
        self,
        index: Index,
        embedder: Embedder,
        judge: Judge,
        namespace: str,
        claims: Sequence[Claim],
    ) -> None:
        bodies = [NewBelief(statement=one.statement, namespace=namespace) for one in claims]
        super().__init__(index, embedder, judge, bodies)
        self.namespace = namespace
        self.evidence = {item: one.evidence for item, one in zip(self.items, claims, strict=True)}
        self.targets: dict[Item, list[Subject]] = {}

    def _find_neighbours(self, fresh: Sequence[Item]) -> None:
        super()._find_neighbours(self.items)
        for item in self.items:
            # Said in one breath, "I speak Dutch" is no rival of "I speak French".
            item.near = [
                (cosine, other)
                for cosine, other in item.near
                if not (isinstance(other, Item) and self.evidence[other] == self.evidence[item])
            ]

    def _docket(self) -> Docket:
        docket = super()._docket()
        for item in self.items:
            earlier = [
                other.subject
                for cosine, other in item.near
                if isinstance(other, Item) and cosine >= MAY_CONTRADICT
            ]
            self.targets[item] = [item.subject, *earlier, *self._stored_targets(item)]
            docket.observations += [_observation(one, item) for one in self.targets[item]]
        return docket

    def _stored_targets(self, item: Item) -> list[Subject]:
        with self.store.reading() as db:
            space = namespaces.find(db, self.namespace)
        if space is None or item.vector is None:
            return []
        found = concerning(self.index, space, item.body.statement, item.vector)
        with self.store.reading() as db:
            return list(stored(db, [one.seq for one in found]).values())

    def _write_all(
        self, db: Database, rulings: Rulings
    ) -> tuple[list[tuple[int, Reason]], list[int]]:
        # So that a chat can be grounded before anything in it was worth learning.
        namespaces.ensure(db, self.namespace)
        reasons, _ = super()._write_all(db, rulings)
        reasons += self._attach(db, rulings)
        return reasons, list(dict.fromkeys(seq for seq, _ in reasons))

    def _attach(self, db: Database, rulings: Rulings) -> Iterator[tuple[int, Reason]]:
        bearings = [
            (target is item.subject, target.end.seq, item, rulings.likelihoods[key])
            for item, targets in self.targets.items()
            for target in targets
            for key in [_observation(target, item)]
        ]
        # The same words count once for a belief: as its own claim, or else as the most telling.
        bearings.sort(key=lambda one: (not one[0], -abs(log_ratio(*one[3]))))
        for _, seq, item, likelihoods in bearings:
            evidence = self.evidence[item]
            if not stored(db, [seq]):
                raise Stale
            if log_ratio(*likelihoods) and not tables.has_evidence(db, seq, evidence):
                added = tables.insert_evidence(db, seq, evidence, likelihoods)
                yield seq, Reason("evidence_added", added)


def _observation(target: Subject, item: Item) -> Observation:
    return Observation(target.statement, item.body.statement)
