"""Turns a judge's view of a new belief and an older one into links."""

from collections.abc import Iterator
from typing import NamedTuple

from worldmodel.inference import Kind
from worldmodel.judges.base import Effect, Relation

# The least that a named assumption matters: its fall divides the odds by ten.
NAMED_SHIFT = 2.3


class End(NamedTuple):
    seq: int
    judged: bool  # a caller's prior follows only the assumptions that the caller named


def named(newer: End, older: End, relation: Relation) -> tuple[int, int, Kind, Effect]:
    """The caller says that it matters, so it does even where the judges see no connection."""
    if_true, if_false = relation.on_newer
    if if_true >= if_false:
        if_false = min(if_false, if_true - NAMED_SHIFT)
    if not newer.judged:
        if_true, if_false = 0.0, if_false - if_true
    return newer.seq, older.seq, "named", Effect(if_true, if_false)


def found(
    newer: End, older: End, relation: Relation, may_assume: bool
) -> Iterator[tuple[int, int, Kind, Effect]]:
    if relation.contradictory:
        yield newer.seq, older.seq, "rival", Effect()
        yield older.seq, newer.seq, "rival", Effect()
        return
    if may_assume and newer.judged and any(relation.on_newer):
        yield newer.seq, older.seq, "found", relation.on_newer
    if older.judged and any(relation.on_older):
        yield older.seq, newer.seq, "later", relation.on_older
