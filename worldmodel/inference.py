"""Derives a confidence from stored numbers, with no model call.

A belief hears the confidence of older beliefs. Of newer ones it hears only what they have of their
own: their start, evidence and assertion. So nothing depends on itself, and one pass from old to new
settles everything.
"""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from worldmodel.bayes import discounted, excluded, faded, logit, marginal, moved
from worldmodel.ledger import Ledger

# Rounding what is heard ends a change's ripples once they no longer matter.
HEARD_DIGITS = 3
# A judge can be wrong about a contradiction, so none makes a belief impossible.
LEAST_ROOM = 0.001

# named: an assumption that the caller listed. found: one that search did.
# later: a newer belief that bears on this one. rival: one that contradicts it.
Kind = Literal["named", "found", "later", "rival"]


class Link(NamedTuple):
    source: int
    kind: Kind
    if_true: float
    if_false: float
    heard: float | None  # None if all it could say is already among the target's evidence


class Exclusion(NamedTuple):
    shift: float
    rival: int | None = None
    overtaken: bool = False


@dataclass
class Node:
    seq: int  # the order of creation
    wording: bytes
    start: float
    asserted: bool | None
    ledger: Ledger
    prior: float
    exclusion: float
    confidence: float
    links: list[Link] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.seen = frozenset(entry.wording for entry in self.ledger.entries)

    def influences(self, without: int | None = None) -> list[tuple[Link, float]]:
        """Each link's shift of the prior. Similar beliefs are correlated, so they count less."""
        named: list[tuple[Link, float]] = []
        similar: list[tuple[Link, float]] = []
        for link in self.links:
            if link.kind != "rival" and link.source != without and link.heard is not None:
                shift = marginal(self.start, link.heard, link.if_true, link.if_false)
                (named if link.kind == "named" else similar).append((link, shift))
        if not similar:
            return named
        similar.sort(key=lambda pair: -abs(pair[1]))
        links, shifts = zip(*similar, strict=True)
        return [*named, *zip(links, discounted(shifts), strict=True)]

    def prior_shift(self, without: int | None = None) -> float:
        return math.fsum(shift for _, shift in self.influences(without))

    def evidence_shift(self, ignoring: Set[bytes] = frozenset()) -> float:
        if self.seen.isdisjoint(ignoring):
            return self.ledger.total
        return Ledger.of(one for one in self.ledger.entries if one.wording not in ignoring).total


def settle(node: Node, nodes: Mapping[int, Node]) -> Exclusion:
    """Brings `node` up to date with its links' sources, of which the older must be settled."""
    node.links = [
        link if link.kind == "rival" else link._replace(heard=_heard(nodes[link.source], node))
        for link in node.links
    ]
    prior_shift = node.prior_shift()
    shift = prior_shift + node.evidence_shift()
    rivals = [nodes[link.source] for link in node.links if link.kind == "rival"]
    exclusion = min((_exclusion(node, shift, rival) for rival in rivals), default=Exclusion(0.0))
    node.prior, node.exclusion = moved(node.start, prior_shift), exclusion.shift
    node.confidence = moved(node.start, shift + exclusion.shift)
    if node.asserted is not None:
        node.confidence = float(node.asserted)
    return exclusion


def _heard(source: Node, target: Node) -> float | None:
    """The source's confidence, less whatever it owes to the target or to the target's evidence."""
    if source.wording in target.seen:
        return None
    if source.asserted is not None:
        return float(source.asserted)
    shift = source.evidence_shift(ignoring=target.seen)
    if source.seq < target.seq:
        shift += source.prior_shift(without=target.seq) + source.exclusion
    return round(moved(source.start, shift), HEARD_DIGITS)


def _exclusion(node: Node, shift: float, rival: Node) -> Exclusion:
    if rival.asserted is False:
        return Exclusion(0.0)
    older = rival.seq < node.seq
    before = logit(node.start) + shift
    theirs = logit(rival.start) + rival.evidence_shift() + (rival.prior_shift() if older else 0)
    ours = _after_news(node, before, rival)
    after = excluded(ours, _after_news(rival, theirs, node))
    # The older of the two may not have heard all there is for the newer, so the newer gives way.
    room = 0.0 if rival.asserted else 1 - rival.confidence if older else 1.0
    if room < 1:
        after = min(after, logit(max(room, LEAST_ROOM)))
    return Exclusion(after - before, rival.seq, ours != before)


def _after_news(node: Node, log_odds: float, rival: Node) -> float:
    ours, theirs = node.ledger.support, rival.ledger.support
    if ours and theirs and log_odds > 0 and theirs.moment.follows(ours.moment):
        return faded(log_odds, theirs.shift)
    return log_odds
