"""The arithmetic of belief. A shift is a change in natural log-odds."""

import math
from bisect import insort
from collections.abc import Iterable

# Past this many, a repeat's share is below what a float can hold.
_COUNTED_REPEATS = 60


def logit(probability: float) -> float:
    return math.log(probability) - math.log1p(-probability)


def sigmoid(log_odds: float) -> float:
    small = math.exp(-abs(log_odds))
    return (1 if log_odds >= 0 else small) / (1 + small)


def moved(probability: float, shift: float) -> float:
    """Bayes' theorem, for a log likelihood ratio `shift`."""
    return sigmoid(logit(probability) + shift) if shift else probability


def log_ratio(if_true: float, if_false: float, trust: float = 1.0) -> float:
    """With P(E|B) = t·L + (1−t)·q: what an untrusted source says, it says either way."""
    scale = max(if_true, if_false)
    if_true, if_false = if_true / scale, if_false / scale
    anyway = (1 - trust) * (if_true + if_false) / 2
    return math.log(trust * if_true + anyway) - math.log(trust * if_false + anyway)


def marginal(start: float, assumption: float, if_true: float, if_false: float) -> float:
    """The shift from `start` to P(B|A)·P(A) + P(B|¬A)·P(¬A), given the shift in each case."""
    holds = fails = 0.0
    for chance, shift in ((assumption, if_true), (1 - assumption, if_false)):
        # Relative to the start, so that one very near 0 or 1 loses no precision.
        share = chance / (start + (1 - start) * math.exp(-shift))
        holds, fails = holds + share, fails + share * math.exp(-shift)
    return math.log(holds / fails)


def discounted(shifts: Iterable[float]) -> list[float]:
    """What each of some correlated shifts adds to those before it.

    In each direction the strongest counts in full, the next by half, and so on, so that all of
    them together count for less than twice the strongest, in any order.
    """
    strengths: dict[bool, list[float]] = {True: [], False: []}
    totals = {True: 0.0, False: 0.0}
    added = []
    for shift in shifts:
        up = shift > 0
        insort(strengths[up], abs(shift))
        del strengths[up][:-_COUNTED_REPEATS]
        total = sum(one / 2**rank for rank, one in enumerate(reversed(strengths[up])))
        added.append(math.copysign(total - totals[up], shift))
        totals[up] = total
    return added


def faded(log_odds: float, news: float) -> float:
    """What is left of `log_odds` once a later shift `news` has contradicted it.

    The more decisive the news, the likelier it is that the world changed, and that what went
    before says nothing about the present.
    """
    changed = math.tanh(news / 2) ** 2
    if not changed:
        return log_odds
    kept = [(1 - changed) * sigmoid(side * log_odds) + changed / 2 for side in (1, -1)]
    return math.log(kept[0] / kept[1])


def excluded(log_odds: float, rival: float) -> float:
    """The log-odds given that this belief and a rival are not both true: o / (1 + o')."""
    return log_odds - max(rival, 0) - math.log1p(math.exp(-abs(rival)))
