"""Ranks beliefs by meaning and by rare words, such as names, that embeddings blur."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from sqlite_utils import Database

from worldmodel.embedding import Vectors
from worldmodel.index import Index, scored
from worldmodel.namespaces import Space
from worldmodel.text import digest, words

# A word in more beliefs than this is left to the embedding.
COMMON = 200
KEYWORD_WEIGHT = 0.5
# The least that are taken from the index, and from the keywords.
BY_MEANING, BY_KEYWORD = 20, 50
FILLER = words(
    "a an and are as at be by did do does for from has have how i in is it of on or s that the to "
    "was were what when where which who why with"
)


def terms(space: Space, text: str) -> list[str]:
    """Keyed by the namespace, so that one's words neither match nor slow down another's."""
    return sorted(digest(space.salt, word)[:6].hex() for word in words(text) - FILLER)


class Found(NamedTuple):
    seq: int
    cosine: float
    score: float  # the cosine, plus a bonus for the share of the rare words that match


def matches(
    index: Index, space: Space, text: str, vector: Vectors, count: int, least: float = 0.0
) -> list[Found]:
    """Best first, among the beliefs with a confidence of at least `least`."""
    cosines = dict(index.nearest(space, vector, max(count, BY_MEANING), least))
    with index.store.reading() as db:
        shares = _keyword_shares(db, space, text)
        best = sorted(shares.keys() - cosines.keys(), key=lambda seq: (-shares[seq], seq))
        passing = islice(_passing(db, space, best, least), max(count, BY_KEYWORD))
        cosines.update(scored(db, passing, vector))
    found = (Found(seq, c, c + KEYWORD_WEIGHT * shares.get(seq, 0)) for seq, c in cosines.items())
    return sorted(found, key=lambda one: (-one.score, one.seq))[:count]


def _passing(db: Database, space: Space, seqs: Iterable[int], least: float) -> Iterator[int]:
    query = "select 1 from beliefs where seq = ? and +namespace = ? and +confidence >= ?"
    return (seq for seq in seqs if db.execute(query, [seq, space.seq, least]).fetchone())


def _keyword_shares(db: Database, space: Space, text: str) -> dict[int, float]:
    found: dict[int, float] = defaultdict(float)
    whole = 0.0
    for term in terms(space, text):
        query = f"select rowid from lookups_fts(?) limit {COMMON + 1}"
        rows = db.execute(query, [f'"{term}"']).fetchall()
        if 0 < len(rows) <= COMMON:
            rarity = math.log((COMMON + 1) / len(rows))
            whole += rarity
            for (seq,) in rows:
                found[seq] += rarity
    # Against one unique word at the least, so that a fairly common one earns little by itself.
    return {seq: rarity / max(whole, math.log(COMMON + 1)) for seq, rarity in found.items()}
