"""Replaces the pronoun that a sentence opens on, where the sentence before leaves no doubt."""

import re

from server.claims.grammar import AUXILIARY, IRREGULAR_PAST
from worldmodel.names import names
from worldmodel.text import words

# A longer sentence is sure to hold a rival, and would make the patterns slow.
LONGEST_PREVIOUS = 300

_OPENING = re.compile(r"(?i:(he|she|it|they|his|her|its|their))(?:'(s|re))?\b")
_VERB = rf"(?:{AUXILIARY}|{'|'.join(sorted(IRREGULAR_PAST))}|[a-z]+(?:ed|ly|[^s]s)|also|now)"
_NAME = r"[A-Z][\w.-]*(?: (?:[A-Z][\w.-]*|\d+))*"
_SUBJECT = re.compile(
    rf"(?P<subject>(?:The|My|Our)(?: {_NAME})?(?: (?!{_VERB}\b)[a-z]+){{0,2}}(?: {_NAME})?|{_NAME})"
    rf"(?: (?P<verb>{_VERB})|, (?=whose? ))\b(?P<rest>.*)"
)
# A name after one of these is a place or a time, and no rival for "he" or "she".
_PLACED = re.compile(rf"\b(?:in|at|on|near|from|since|of|into) (?:the )?{_NAME}(?:, {_NAME})*")
_PEOPLE = words(
    """aunt boss boy boyfriend brother child colleague cousin dad daughter doctor father friend girl
    girlfriend husband man manager mom mother mum neighbour neighbor partner sister son teacher
    uncle wife woman"""
)
_ANOTHER_THING = re.compile(r"\b(?:an?|the|my|our|his|her|its|their|some) [a-z]")
_CLITICS = {"s": " is", "re": " are", None: ""}


def resolved(text: str, previous: str) -> str:
    opening = _OPENING.match(text)
    before = _SUBJECT.match(previous) if opening and len(previous) <= LONGEST_PREVIOUS else None
    if not (opening and before):
        return text
    pronoun, rest = opening[1].lower(), before["rest"]
    if before["verb"] in ("is", "was", "are", "were"):
        rest = re.sub(r"^ (?:an?|the)\b", "", rest)
    rivals = bool(names(f"x {_PLACED.sub('', rest)}").sure)
    if pronoun in ("he", "she", "his", "her"):
        rivals |= bool(words(rest) & _PEOPLE) and rest == before["rest"]
    else:
        rivals |= bool(_ANOTHER_THING.search(rest))
    if rivals or not (names(before["subject"]).all or " " in before["subject"]):
        return text
    ending = "'s" if pronoun in ("his", "her", "its", "their") else _CLITICS[opening[2]]
    return before["subject"] + ending + text[opening.end() :]
