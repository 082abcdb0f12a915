"""Ranks beliefs by meaning and by rare words, such as names, that embeddings blur."""

import math
from collections import defaultdict

from sqlite_utils import Database

from worldmodel.embedding import Vectors
from worldmodel.index import Hit, Index, scored
from worldmodel.namespaces import Space
from worldmodel.text import digest, words

# A word in more beliefs than this is left to the embedding.
COMMON = 200
KEYWORD_WEIGHT = 0.5
# Every page of up to this many results comes from the same candidates.
LEAST_CANDIDATES = 20
FILLER = words(
    "a an and are as at be by did do does for from has have how i in is it of on or s that the to "
    "was were what when where which who why with"
)


def terms(space: Space, text: str) -> list[str]:
    """Keyed by the namespace, so that one's words neither match nor slow down another's."""
    return sorted(digest(space.salt, word)[:6].hex() for word in words(text) - FILLER)


def search(
    index: Index, space: Space, text: str, vector: Vectors, count: int, least: float = 0.0
) -> list[Hit]:
    """The score is the cosine, plus a bonus for the share of the rare words that match."""
    cosines = dict(index.nearest(space, vector, max(count, LEAST_CANDIDATES), least))
    with index.store.reading() as db:
        shares = _keyword_shares(db, space, text, least)
        best = sorted(shares.keys() - cosines.keys(), key=lambda seq: (-shares[seq], seq))
        cosines.update(scored(db, best[: max(count, COMMON)], vector, least))
    hits = [(seq, cosine + KEYWORD_WEIGHT * shares.get(seq, 0)) for seq, cosine in cosines.items()]
    return sorted(hits, key=lambda hit: (-hit[1], hit[0]))[:count]


def _keyword_shares(db: Database, space: Space, text: str, least: float) -> dict[int, float]:
    found: dict[int, float] = defaultdict(float)
    whole = 0.0
    for term in terms(space, text):
        rows = db.execute(
            f"select namespace, confidence, seq from (select rowid from lookups_fts(?)"
            f" limit {COMMON + 1}) as hit cross join beliefs on seq = hit.rowid",
            [f'"{term}"'],
        ).fetchall()
        if 0 < len(rows) <= COMMON:
            rarity = math.log((COMMON + 1) / len(rows))
            whole += rarity
            for namespace, confidence, seq in rows:
                if namespace == space.seq and confidence >= least:
                    found[seq] += rarity
    # Against one unique word at the least, so that a fairly common one earns little by itself.
    return {seq: rarity / max(whole, math.log(COMMON + 1)) for seq, rarity in found.items()}
