"""Loads the beliefs that a change reaches, settles them from old to new, and records it."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from heapq import heappop, heappush
from typing import Any, NamedTuple

from sqlite_utils import Database

from worldmodel.bayes import log_ratio
from worldmodel.inference import Link, Node, settle
from worldmodel.ledger import Entry, Ledger, Moment
from worldmodel.records import Cause
from worldmodel.store import AMONG, listed


class Reason(NamedTuple):
    cause: Cause
    subject: str | None = None


def now() -> str:
    return datetime.now(UTC).isoformat()


class Graph:
    """The part of the graph that one transaction has read so far."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.nodes: dict[int, Node] = {}
        self.ids: dict[int, str] = {}

    def load_with_sources(self, seqs: Iterable[int]) -> None:
        seqs = list(seqs)
        self._load(seqs)
        self._load(link.source for seq in seqs for link in self.nodes[seq].links)

    def _load(self, seqs: Iterable[int]) -> None:
        if not (missing := {seq for seq in seqs if seq not in self.nodes}):
            return
        among, execute = [listed(missing)], self.db.execute
        entries = defaultdict(list)
        for belief, observed, arrived, identity, wording, source, id_, *numbers in execute(
            "select belief, observed_at, created_at, identity, wording, source, id,"
            f" likelihood_if_true, likelihood_if_false, trust from evidence where belief {AMONG}",
            among,
        ):
            moment = Moment(datetime.fromisoformat(observed or arrived), observed is not None)
            entries[belief].append(
                Entry(moment, identity, wording, source, log_ratio(*numbers), id_)
            )
        for seq, id_, wording, start, asserted, *derived in execute(
            "select seq, id, wording, start, asserted, prior, exclusion, confidence"
            f" from beliefs where seq {AMONG}",
            among,
        ):
            held = None if asserted is None else bool(asserted)
            self.nodes[seq] = Node(seq, wording, start, held, Ledger.of(entries[seq]), *derived)
            self.ids[seq] = id_
        for target, *link in execute(
            "select target, source, kind, if_true, if_false, heard"
            f" from links where target {AMONG} order by target, source",
            among,
        ):
            self.nodes[target].links.append(Link(*link))


def recompute(db: Database, reasons: Iterable[tuple[int, Reason | None]]) -> None:
    """Settles the beliefs whose own inputs changed, and all that depend on them.

    Each reason goes in that belief's history. If none is given at all, no history is written.
    """
    own: dict[int, list[Reason]] = defaultdict(list)
    for seq, reason in reasons:
        own[seq] += [reason] if reason else []
    graph, queue = Graph(db), sorted(own)
    moved_by: dict[int, int] = {}
    listeners = _Listeners(db)

    def wake(sources: Iterable[int], after: int) -> None:
        woken = []
        for source in sources:
            for target in listeners.of(source):
                if target > after and target not in own and target not in moved_by:
                    moved_by[target] = source
                    heappush(queue, target)
                    woken.append(target)
        graph.load_with_sources(woken)
        listeners.load(woken)

    graph.load_with_sources(own)
    listeners.load(own)
    wake(own, after=0)
    changed, links, events = [], [], []
    while queue:
        node = graph.nodes[heappop(queue)]
        heard, before = node.links, (node.prior, node.confidence, node.exclusion)
        settle(node, graph.nodes)
        fresh = [new for old, new in zip(heard, node.links, strict=True) if old != new]
        links += [(link.heard, node.seq, link.source) for link in fresh]
        if fresh or before != (node.prior, node.confidence, node.exclusion):
            changed.append((node.prior, node.exclusion, node.confidence, node.seq))
            wake([node.seq], after=node.seq)
        causes = own.get(node.seq, [])
        if node.seq in moved_by and before[:2] != (node.prior, node.confidence):
            source = moved_by[node.seq]
            is_new = Reason("created") in own.get(source, ())
            causes = [Reason("belief_added" if is_new else "belief_changed", graph.ids[source])]
        events += [(node.seq, *cause, node.prior, node.confidence) for cause in causes]

    many = db.conn.executemany
    many("update links set heard = ? where target = ? and source = ?", links)
    many("update beliefs set prior = ?, exclusion = ?, confidence = ? where seq = ?", changed)
    if any(own.values()):
        _record(db, events)


def _record(db: Database, events: list[tuple[Any, ...]]) -> None:
    at = now()
    db.conn.executemany(
        "insert into history (at, belief, cause, subject, prior, confidence, step) values (?1, ?2,"
        " ?3, ?4, ?5, ?6, (select coalesce(max(step), 0) + 1 from history where belief = ?2))",
        [(at, *event) for event in events],
    )
    db.execute(
        f"update beliefs set updated_at = ? where seq {AMONG}",
        [at, listed({event[0] for event in events})],
    )


class _Listeners:
    """Who hears each belief, read for many at once."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.targets: dict[int, list[int]] = defaultdict(list)

    def load(self, sources: Iterable[int]) -> None:
        if sources := list(sources):
            query = f"select source, target from links where source {AMONG}"
            for source, target in self.db.execute(query, [listed(sources)]):
                self.targets[source].append(target)

    def of(self, source: int) -> list[int]:
        return self.targets.get(source, [])
