"""Weighs a belief's evidence. The result depends on the entries alone, not on their order."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from worldmodel.bayes import discounted, faded

# Evidence with no date of its own that arrives this close together describes one moment.
SITTING = timedelta(hours=1)


class Moment(NamedTuple):
    at: datetime
    dated: bool  # by the caller; otherwise it is the time of arrival

    def follows(self, other: "Moment") -> bool:
        return self.at - other.at > (timedelta() if self.dated and other.dated else SITTING)


class Entry(NamedTuple):
    """Ordered by date, and then by content."""

    moment: Moment
    identity: bytes
    wording: bytes
    source: str | None
    shift: float  # alone, after trust
    id: str


class News(NamedTuple):
    moment: Moment
    shift: float


@dataclass(frozen=True)
class Ledger:
    entries: Sequence[Entry]
    counted: Sequence[float]  # after the discount for repeats
    shifts: Sequence[float]  # after newer evidence has outweighed it, too
    support: News | None  # the latest evidence, if that is for the belief

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Ledger":
        ordered = sorted(entries)
        if not ordered:
            return _EMPTY
        counted = _after_repeats(ordered)
        spells = list(_spells(ordered, counted))
        total, kept = 0.0, []
        for _, news in spells:
            left = faded(total, news.shift) if total * news.shift < 0 else total
            kept.append(left / total if total else 1.0)
            total = left + news.shift
        shifts, share = list(counted), 1.0
        for (rows, _), earlier_share in zip(reversed(spells), reversed(kept), strict=True):
            for row in rows:
                shifts[row] *= share
            share *= earlier_share
        latest = spells[-1][1] if spells and spells[-1][1].shift > 0 else None
        return cls(ordered, counted, shifts, latest)

    @property
    def total(self) -> float:
        return math.fsum(self.shifts)


_EMPTY = Ledger((), (), (), None)


def _after_repeats(entries: Sequence[Entry]) -> list[float]:
    """Newest first, so that a source's latest word counts in full."""
    by_origin: dict[str | bytes, list[int]] = defaultdict(list)
    for row in reversed(range(len(entries))):
        by_origin[entries[row].source or entries[row].wording].append(row)
    counted = [0.0] * len(entries)
    for rows in by_origin.values():
        for row, shift in zip(rows, discounted(entries[row].shift for row in rows), strict=True):
            counted[row] = shift
    return counted


def _spells(entries: Sequence[Entry], shifts: Sequence[float]) -> Iterator[tuple[list[int], News]]:
    """The longest runs of moments whose evidence points the same way."""
    spell: list[int] = []
    news = None
    for rows in _moments(entries):
        net = math.fsum(shifts[row] for row in rows)
        if news and net * news.shift < 0:
            yield spell, news
            spell, news = [], None
        spell += rows
        if net:
            news = News(entries[rows[-1]].moment, net + (news.shift if news else 0))
    if news:
        yield spell, news


def _moments(entries: Sequence[Entry]) -> Iterator[list[int]]:
    rows: list[int] = []
    for row, entry in enumerate(entries):
        if rows and entry.shift and entry.moment.follows(entries[rows[0]].moment):
            yield rows
            rows = []
        if entry.shift:
            rows.append(row)
    if rows:
        yield rows
