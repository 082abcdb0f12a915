"""Reads beliefs and their history as callers see them."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlite_utils import Database

from worldmodel.errors import Invalid, NotFound
from worldmodel.inputs import Paging
from worldmodel.records import BELIEVED, Belief, Event, Page
from worldmodel.store import AMONG, listed

OBJECTION_CHARACTERS = 300

_FIELD_OF = {
    "named": "assumptions",
    "found": "assumptions",
    "later": "revised_by",
    "rival": "contradicts",
}


class Located(NamedTuple):
    seq: int
    statement: str


def locate(
    db: Database, id_: str, namespace: str | None = None, field: str | None = None
) -> Located:
    row = db.execute(
        "select b.seq, statement, name from beliefs b join namespaces n on n.seq = namespace"
        " where id = ?",
        [id_],
    ).fetchone()
    if row is None or namespace not in (None, row[2]):
        where = f" in the namespace {namespace!r}" if namespace else ""
        raise NotFound(f"There is no belief {id_!r:.110}{where}. Check the id.", field)
    return Located(row[0], row[1])


def beliefs(
    db: Database, seqs: Sequence[int], scores: Mapping[int, float | None] | None = None
) -> list[Belief]:
    """In the order given, without any that no longer exist."""
    among = [listed(seqs)]
    parts: dict[int, dict[str, list[Any]]] = defaultdict(
        lambda: {name: [] for name in ("evidence", *_FIELD_OF.values())}
    )
    for row in db.query(f"select * from evidence where belief {AMONG} order by seq", among):
        parts[row["belief"]]["evidence"].append(row)
    for row in db.query(
        "select target, kind, id, statement, confidence from links join beliefs on seq = source"
        f" where target {AMONG} order by source",
        among,
    ):
        parts[row["target"]][_FIELD_OF[row["kind"]]].append(row)
    found = {}
    for row in db.query(
        "select b.*, name from beliefs b join namespaces n on n.seq = namespace"
        f" where b.seq {AMONG}",
        among,
    ):
        row |= {"namespace": row["name"], "metadata": json.loads(row["metadata"])}
        row["score"] = scores[row["seq"]] if scores else None
        found[row["seq"]] = Belief.model_validate(row | parts[row["seq"]])
    return [found[seq] for seq in seqs if seq in found]


def dependents(db: Database, belief: int, paging: Paging) -> Page[Belief]:
    after = locate(db, paging.after, field="after").seq if paging.after else 0
    rows = db.execute(
        "select target from links where source = ? and target > ? order by target limit ?",
        [belief, after, paging.limit + 1],
    )
    seqs = [seq for (seq,) in rows]
    return Page[Belief](data=beliefs(db, seqs[: paging.limit]), has_more=len(seqs) > paging.limit)


def history(db: Database, belief: int, paging: Paging) -> Page[Event]:
    after = (paging.after or "0").removeprefix("event_")
    if not (after.isascii() and after.isdecimal() and len(after) < 19):
        raise Invalid("after is not the id of an event. Use the last id of a page.", "after")
    rows = db.query(
        "select 'event_' || step as id, * from history where belief = ? and step > ?"
        " order by step limit ?",
        [belief, int(after), paging.limit + 1],
    )
    events = [Event.model_validate(row) for row in rows]
    return Page[Event](data=events[: paging.limit], has_more=len(events) > paging.limit)


def objection(db: Database, id_: str) -> str | None:
    """A belief's strongest rival, or else the most telling short evidence against it."""
    against = db.execute(
        "select text from evidence where belief = (select seq from beliefs where id = ?)"
        " and likelihood_if_true < likelihood_if_false and trust > 0 and length(text) <= ?"
        " order by trust * (1 - likelihood_if_true / likelihood_if_false) desc, seq desc",
        [id_, OBJECTION_CHARACTERS],
    )
    rivals = db.execute(
        "select rival.statement from beliefs own join links on target = own.seq"
        " join beliefs rival on rival.seq = source"
        " where own.id = ? and kind = 'rival' and rival.confidence >= ?"
        " order by rival.confidence desc",
        [id_, BELIEVED],
    )
    return next((text for (text,) in [*rivals.fetchall()[:1], *against.fetchall()[:1]]), None)
