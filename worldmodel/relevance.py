"""Picks the beliefs that bear on a text, or none.

Similarity alone cannot: "How deep is Lake Baikal?" is nearer to the depth of another lake than
many questions are to their answers. So names decide how similar a belief has to be.
"""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from worldmodel.embedding import Embed, Vectors
from worldmodel.index import Index, scored
from worldmodel.names import FUNCTION_WORDS, Name, Names, names, stem, subject, topic
from worldmodel.namespaces import Space
from worldmodel.records import Related
from worldmodel.search import Found, matches
from worldmodel.store import AMONG, listed
from worldmodel.text import words

CANDIDATES, CLAIM_CANDIDATES = 24, 3
PASSAGE_CHARACTERS, MAX_PASSAGES = 300, 8
EARLIER_TURNS = 4

# The score that a belief needs, by what ties it to the text.
NAMED = 0.3  # a name that the text has too
POINTED_AT = 0.0  # a name in an earlier turn, if the text has a pronoun
NAMED_EARLIER = 0.3  # the same, if it has none
PERSONAL = 0.18  # both are about the speaker
SAME_TOPIC = 0.45  # the word that the belief opens on
UNNAMED = 0.5  # nothing
MAYBE_ANOTHER = 0.65  # nothing, and its first word may name another subject than the text's
# Each share of the text's content words that a belief has counts as this much more cosine.
WORD_BONUS = 0.15
PARTIAL_NAME_PENALTY = 0.1
# How far a belief may fall short of the best one about the same name.
MARGIN = 0.2

_POINTS_BACK = words("he her hers him his it its she their them there these they those")
_ELLIPSIS = re.compile(r"\W*(and|what about|how about|what else|tell me more)\b", re.IGNORECASE)
_SPEAKER = words("i me mine my myself our us we user")
_ABOUT_THE_SPEAKER = re.compile(r"^I\b|\b(?:[Mm]y|[Tt]he user)\b")
_THE_SPEAKER = Name({"the speaker"})
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Match(NamedTuple):
    seq: int
    belief: Related
    score: float
    about: Name  # the words that tie it to the text: none if only its meaning does


@dataclass(frozen=True)
class Passage:
    text: str
    words: set[str]
    names: Names
    earlier: frozenset[Name]  # names from before it, if it has none of its own

    @classmethod
    def of(cls, text: str, before: Iterable[str]) -> "Passage":
        own = names(text)
        earlier = frozenset(name for said in before for name in names(said).all if not own.sure)
        return cls(text, words(text), own, earlier)

    @property
    def points_back(self) -> bool:
        return bool(self.words & _POINTS_BACK or _ELLIPSIS.match(self.text))


def relevant(
    index: Index, embed: Embed, space: Space, text: str, earlier: Sequence[str] = ()
) -> list[Related]:
    """Best first. `earlier` holds the turns before `text`, oldest first."""
    before = [said[-PASSAGE_CHARACTERS * 2 :] for said in earlier[-EARLIER_TURNS:]]
    texts = _passages(text)
    found: list[Match] = []
    for at, vector in enumerate(embed(texts) if texts else ()):
        passage = Passage.of(texts[at], [*before, *texts[:at]])
        best = list(_near_the_best(_tied(passage, _near(index, space, passage, vector))))
        found += _by_matter(index, embed, passage.text, best)
    return list({one.seq: one.belief for one in _best_first(found)}.values())


def _by_matter(index: Index, embed: Embed, text: str, found: list[Match]) -> list[Match]:
    """Scores them again without their names, which drown out what is asked about a subject."""
    named = _words_of(name for one in found for name in names(one.belief.statement).all)
    matter = re.sub(r"\w+", lambda word: "" if words(word[0]) <= named else word[0], text)
    if len(found) < 2 or matter == text or not words(matter) - FUNCTION_WORDS:
        return found
    [vector] = embed([" ".join(matter.split())])
    with index.store.reading() as db:
        cosines = dict(scored(db, [one.seq for one in found], vector))
    # Only the order changes, so that the scores stay comparable with another passage's.
    ordered = sorted(found, key=lambda one: -cosines.get(one.seq, -1))
    return [one._replace(score=was.score) for one, was in zip(ordered, found, strict=True)]


def concerning(index: Index, space: Space, claim: str, vector: Vectors) -> list[Match]:
    """The few beliefs that a claim may agree or disagree with, best first."""
    passage = Passage.of(claim, ())
    near = _near(index, space, passage, vector)
    found = [one for one in _tied(passage, near) if not _apart(claim, one.belief.statement)]
    # "She has been on the cover of Vogue" has no name to be found by.
    for hit, belief in near[:1]:
        if hit.score >= UNNAMED and not _subject(belief.statement):
            found.insert(CLAIM_CANDIDATES - 1, Match(hit.seq, belief, hit.score, Name()))
    return list({one.seq: one for one in found}.values())[:CLAIM_CANDIDATES]


def _subject(statement: str) -> Name:
    return Name(_SPEAKER) if _ABOUT_THE_SPEAKER.match(statement) else subject(statement)


def _apart(one: str, other: str) -> bool:
    """Whether each opens on a subject that the other does not mention."""
    own, others = _subject(one), _subject(other)
    return bool(own and others) and not (own & words(other) or others & words(one))


def _near(
    index: Index, space: Space, passage: Passage, vector: Vectors
) -> list[tuple[Found, Related]]:
    keywords = " ".join([passage.text, *_words_of(passage.earlier)])
    hits = matches(index, space, keywords, vector, CANDIDATES)
    with index.store.reading() as db:
        query = f"select seq, id, statement, confidence from beliefs where seq {AMONG}"
        beliefs = {
            seq: Related(id=id_, statement=statement, confidence=confidence)
            for seq, id_, statement, confidence in db.execute(query, [listed(h.seq for h in hits)])
        }
    return [(hit, beliefs[hit.seq]) for hit in hits if hit.seq in beliefs]


def _tied(passage: Passage, near: Sequence[tuple[Found, Related]]) -> list[Match]:
    """Best first."""
    named = {hit.seq: names(belief.statement) for hit, belief in near}
    ties = _Ties(passage, named.values())
    content = set(map(stem, passage.words - FUNCTION_WORDS))
    found = []
    for hit, belief in near:
        if tie := ties.of(belief.statement, named[hit.seq]):
            shared = len(content & set(map(stem, words(belief.statement)))) / max(len(content), 1)
            score = hit.cosine + WORD_BONUS * shared - tie.penalty
            if score >= tie.least:
                found.append(Match(hit.seq, belief, score, tie.about))
    return _best_first(found)


class _Tie(NamedTuple):
    least: float  # the score that the belief needs
    about: Name = Name()
    penalty: float = 0.0


class _Ties:
    """What ties a passage to each of some beliefs."""

    def __init__(self, passage: Passage, named: Collection[Names]) -> None:
        self.passage, self.stems = passage, set(map(stem, passage.words))
        self.capitalised = _words_of(passage.names.all)
        known = {name for one in named for name in one.all}
        self.sure = {name for one in named for name in one.sure}
        self.now = _meant(known, passage.words, passage.names.all, passage.text.islower())
        self.earlier = _meant(known, _words_of(passage.earlier), passage.earlier, False)
        self.points_back = passage.points_back and bool(self.earlier)

    def of(self, statement: str, own: Names) -> _Tie | None:
        """None if the belief is about something else."""
        certain = [name for name in own.all if name in self.sure or name <= self.capitalised]
        if now := [self.now[name] for name in certain if name in self.now]:
            return _closest(NAMED, now)
        if earlier := [self.earlier[name] for name in own.all if name in self.earlier]:
            return _closest(POINTED_AT if self.points_back else NAMED_EARLIER, earlier)
        if self.passage.words & _SPEAKER and _ABOUT_THE_SPEAKER.search(statement):
            return _Tie(PERSONAL, _THE_SPEAKER)
        # "The car that Ann owns" shares its topic with "Which car does Bob own?"
        if certain and self.now and self.passage.names.sure:
            return None
        opening = topic(statement) - _words_of(certain)
        if set(map(stem, opening)) & self.stems:
            return _Tie(SAME_TOPIC, opening)
        if self.points_back or (certain and self.passage.names.sure):
            return None
        return _Tie(MAYBE_ANOTHER if own.doubtful and self.passage.names.sure else UNNAMED)


def _meant(
    known: set[Name], said: set[str], spelled: frozenset[Name], caseless: bool
) -> dict[Name, tuple[Name, bool]]:
    """The known names that a text may mean, given its words and the names that it capitalises.
    Each comes with the words that it shares, and whether another name fits better."""
    whole = {name for name in known if name <= said}
    uses = Counter(word for name in known for word in name)
    # "Velstrand" is only part of "Velstrand Rovers".
    meant = {n: (n, n not in spelled and any(n < one for one in spelled | whole)) for n in whole}
    for name in known - whole:
        # "Varnhagen" may be Odile Varnhagen, but "Hugo Varnhagen" is not.
        part = name.intersection(said).difference(*(n for n in spelled | whole if not n <= name))
        if part in spelled or (caseless and any(uses[w] == 1 and w.isalpha() for w in part)):
            meant[name] = part, part in whole
    return meant


def _closest(least: float, meant: Sequence[tuple[Name, bool]]) -> _Tie:
    shared, partial = zip(*meant, strict=True)
    return _Tie(least, Name(_words_of(shared)), PARTIAL_NAME_PENALTY * all(partial))


def _near_the_best(found: Sequence[Match]) -> Iterator[Match]:
    """Each name keeps its own best, so that a question about two subjects hears of both. What
    only its meaning ties to the text must beat all that a name does."""
    best: dict[str, float] = defaultdict(float)
    for one in found:
        for word in one.about:
            best[word] = max(best[word], one.score)
    for one in found:
        if one.about:
            least = min(best[word] for word in one.about) - MARGIN
        else:
            least = max([found[0].score - MARGIN, *best.values()])
        if one.score >= least:
            yield one


def _words_of(some: Iterable[Name]) -> set[str]:
    return {word for name in some for word in name}


def _best_first(found: Iterable[Match]) -> list[Match]:
    return sorted(found, key=lambda one: (-one.score, one.seq))


def _passages(text: str) -> list[str]:
    """A long message is read at both ends, which is where its question will be."""
    reach = PASSAGE_CHARACTERS * MAX_PASSAGES // 2
    text = text.strip()
    text = _SURROGATE.sub(
        "", text if len(text) <= 2 * reach else f"{text[:reach]}\n{text[-reach:]}"
    )
    if len(text) <= PASSAGE_CHARACTERS:
        return [text] if words(text) else []
    sentences = re.split(r"(?<=[.!?])\s+|\n", text)
    first, *middle = [part for one in sentences for part in textwrap.wrap(one, PASSAGE_CHARACTERS)]
    between = textwrap.wrap(" ".join(middle[:-1]), PASSAGE_CHARACTERS)
    return [first, *between[: MAX_PASSAGES - 2], *middle[-1:]]
