"""Finds the names in a text. Embeddings blur them, yet they say whom a statement is about."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from worldmodel.text import words

Name = frozenset[str]  # its words

# A code such as KX-4471 is one token. Any other mark ends a name.
_TOKEN = re.compile(r"\w+(?:[-.'\u2019/]\w+)*|[^\w\s]|\n")
_CLITIC = re.compile(r"['\u2019](s|m|d|ll|ve|re)$")
_OPENS_SENTENCE = set('.!?:"\u201c(*-\n')
_TITLES = words("captain dr judge mayor miss mr mrs ms president prof professor sir")
_OPENING = re.compile(r"(?:(?:an?|the|my|our|all) )?(\w+)\b(?!(?: \w+)? of\b)", re.IGNORECASE)
_ARTICLE = re.compile(r"^(?:An?|The) ")
FUNCTION_WORDS = words(
    """a about after all also am an and any anyone anything are as at be because been before being
    both but by can could d did do does doing don each every for from give had has have he hello
    her here hers hi him his how i if in into is it its just know ll m many may me might mine more
    most much must my myself name no not now of ok okay on once one only or other our out over
    please re remind s say she should since so some t tell than thanks that the their them then
    there these they this those to too up us ve very was we were what when where whether which
    while who whom whose why will with would yes you your"""
)


class Names(NamedTuple):
    sure: frozenset[Name]
    doubtful: frozenset[Name]  # a lone word whose capital may be the sentence's

    @property
    def all(self) -> frozenset[Name]:
        return self.sure | self.doubtful


def names(text: str) -> Names:
    sure, doubtful = set[Name](), set[Name]()
    for run, opens in _runs(text):
        name = Name(words(" ".join(run)) - FUNCTION_WORDS - _TITLES)
        if name and not all(word.isdecimal() for word in name):
            is_plain = len(run) == 1 and run[0].isalpha() and run[0].istitle()
            (doubtful if opens and is_plain else sure).add(name)
    return Names(frozenset(sure), frozenset(doubtful - sure))


def topic(statement: str) -> Name:
    """The word that a statement opens on: "meeting" in "The meeting is in Oslo"."""
    opening = _OPENING.match(statement)
    return Name(words(opening[1]) - FUNCTION_WORDS if opening else ())


def subject(statement: str) -> Name:
    """The name that a statement opens on, if any."""
    first = next((run for run, _ in _runs(statement)), None)
    opens = first and _ARTICLE.sub("", statement).startswith(first[0])
    return Name(words(" ".join(first or ())) if opens else ())


def stem(word: str) -> str:
    """The same for most forms of a word."""
    return re.sub(r"(?<=\w{3})(?:ies|ied|ing|ed|es|e|s|y)$", "", word)[:5]


def _runs(text: str) -> Iterator[tuple[list[str], bool]]:
    """Capitalised words in a row, with any number after them, and whether they open a sentence."""
    tokens = [".", *_TOKEN.findall(text), ".", "."]
    run: list[str] = []
    for at, token in enumerate(tokens):
        bare = _CLITIC.sub("", token)
        is_code = any(map(str.isdigit, bare)) and (bool(run) or bare[0].isalpha())
        belongs = is_code or (bare != bare.lower() and bare.lower() not in FUNCTION_WORDS)
        run += [bare] * belongs
        if run and (not belongs or bare != token):
            # In "CEO of Acme" and "University of Otago", the name is what follows.
            if not (token == "of" and tokens[at + 1][0].isupper()):
                yield run, tokens[at - len(run) - 1 + belongs] in _OPENS_SENTENCE
            run = []
