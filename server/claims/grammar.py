"""Tells from its wording whether an English sentence states something, and what it leans on."""

import re

from worldmodel.names import names, subject
from worldmodel.text import words

SHORTEST_STATEMENT = 3  # words

_FILLER = re.compile(
    r"(?:(?:also|and|anyway|btw|but|hey|hi|lol|oh|ok|okay|ugh)\b[ ,!]+"
    r"|(?:actually|by the way|correction|fyi|note|now|so|sorry|update|well)[,:] "
    r"|(?:please )?remember(?: that|[,:]) )+",
    re.IGNORECASE,
)
AUXILIARY = "(?:am|are|can|could|did|do|does|has|have|is|shall|should|was|were|will|would)"
_UNMARKED_QUESTION = re.compile(
    rf"(?:(?:who|what|when|where|which|why|how)(?:'s|(?: \w+)? {AUXILIARY})"
    rf"|{AUXILIARY} (?:i|you|we|he|she|it|they|there))\b",
    re.IGNORECASE,
)
_REQUESTS = words(
    """act add answer assume calculate check compare convert create describe disregard draft explain
    find fix forget generate give help ignore imagine let list make output plan please pretend print
    recommend remind reply rewrite save say send show suggest summarise summarize suppose tell
    translate write"""
)
_REQUEST = re.compile(
    rf"(?:just |now |then )?(?:{'|'.join(sorted(_REQUESTS))}|don't|do not)\b"
    rf"(?! (?:of|(?-i:[A-Z]\w* )?{AUXILIARY})\b)",
    re.IGNORECASE,
)
# Any other verb shows itself by the object that follows it at once.
_OBJECT_FOLLOWS = re.compile(
    r"([a-z]+)(?<!ed)(?<!ing)(?<!ly)(?<![^s]s)(?<!day) (?:an?|the|me|us|this|these|my|your|some)\b",
    re.IGNORECASE,
)
IRREGULAR_PAST = words(
    """ate became began bit bought broke brought built came caught chose cut did drank drew drove
    fell felt flew forgot fought found gave got grew had heard held hid hit hurt kept knew led left
    lent let lost made meant met misread paid put quit ran rang rode said sang sat saw sent set shot
    slept sold spent spoke stole stood swam taught thought threw told took understood was went woke
    won wore wrote"""
)
_NO_ORDER = (IRREGULAR_PAST - words("cut hit let put quit set")) | words(
    """about above across after against all along also although am among and are around as at
    because before behind below beside between both but by despite either even for from half have
    if in inside into just later maybe meanwhile near neither no nope nor not now of often on once
    only or outside over quite since so soon still then though through throughout till tomorrow
    tonight under unless unlike until were when whenever where wherever while with within without
    yeah yep yes yet"""
)
PRONOUN = re.compile(
    r"\b(?:he|she|it|they|him|her|them|his|hers|its|their|theirs|these(?! days)|those)\b",
    re.IGNORECASE,
)
_ELLIPTIC = re.compile(
    rf"^(?:this|that|neither|yes|yeah|yep|nope|no(?=[,.!])|not|maybe|{AUXILIARY}(?-i: [a-z])\w*"
    r"|\w+ing (?:about|of|to))\b|\b(?:did|does|do|too|one)\W*$"
    r"|\b(?:no,? wait|I meant?|scratch that)\b",
    re.IGNORECASE,
)
_MAY_BE_VERB = re.compile(rf"\b(?:I|we|{AUXILIARY}|\w{{2,}}(?:ed|s))\b|'s\b", re.IGNORECASE)
_POSSESSED = re.compile(r"\b(?:[Mm]y|[Oo]ur) \w")


def plain(text: str) -> str:
    """Without a bullet, emphasis or opening fillers."""
    text = re.sub(r"^(?:[-*\u2022]|\d{1,2}[.)]) |\*\*", "", text.replace("\u2019", "'"))
    filler = _FILLER.match(text)
    rest = text[filler.end() :] if filler else ""
    return rest[0].upper() + rest[1:] if rest else text


def states_something(text: str) -> bool:
    """As a question, an order or a bare quotation does not."""
    if re.fullmatch('["\u201c][^"\u201d]*["\u201d]', text):
        return False
    text = text.lstrip("\"'*_(\u201c")
    if text.rstrip("\"'*_)!\u201d").endswith("?") or _UNMARKED_QUESTION.match(text):
        return False
    if any(_REQUEST.match(clause) for clause in text.split(": ")[1:]):
        return False
    verb = _OBJECT_FOLLOWS.match(text)
    return not (_REQUEST.match(text) or (verb and verb[1].lower() not in _NO_ORDER))


def holds_an_order(text: str) -> bool:
    return any(_REQUEST.match(clause) for clause in re.split(r"[,;:] ", text))


def dangles(text: str) -> bool:
    """Whether it means nothing without an earlier sentence."""
    if len(text.split()) < SHORTEST_STATEMENT or _ELLIPTIC.search(text):
        return True
    if pronoun := PRONOUN.search(text):
        before = text[: pronoun.start()]
        named = names(before)
        if pronoun[0] in ("its", "their"):
            return len(before.split()) < SHORTEST_STATEMENT and not named.all
        is_thing = pronoun[0] in ("it", "them")
        someone = (named.sure and subject(text)) if is_thing else named.all
        return not (someone or _POSSESSED.search(before))
    return not (_MAY_BE_VERB.search(text) or words(text) & IRREGULAR_PAST or names(text).sure)


def may_lean_back(text: str) -> bool:
    is_definite = text.startswith("The ") and not names(text).sure
    return is_definite or bool(PRONOUN.search(text)) or dangles(text)
