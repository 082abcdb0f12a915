"""Finds where a text may report that a present state has ended.

"The plant has closed" presupposes that there was a plant, and an entailment model takes that for
support. It sees the conflict once the statement says "now".
"""

import re

from worldmodel.judges.base import Observation
from worldmodel.text import tense

_PERFECT = re.compile(
    r"\b(?:has|have)(?: (?:been|just|since|now|\w+ly))* (?:\w+ed|become|cut|done|found|given|gone"
    r"|bought|fallen|grown|left|lost|put|quit|risen|shown|shrunk|shut|sold|split|struck|taken"
    r"|withdrawn|wound)\b"
)
# Whatever participles follow, as in "is made of copper" and "keeps a cat named Tom".
_PRESENT = re.compile(r"(?!.*\b(?:was|were)\b)(?:.*\b(?:is|are)|(?:[A-Z]\S* )+[a-z]+s an?)\b")
_CHANGE = re.compile(
    r"\b(?:no longer|any ?more|now|nowadays|these days|instead|yesterday|last (?:night|week|month"
    r"|year)|cancell?ed|ceased|closed|died|divorced?|dropped|ended|fired|gave up|left|moved|quit"
    r"|replaced|resigned|retired|sold|stopped|switched|took over|as of)\b",
    re.IGNORECASE,
)


def as_of_now(one: Observation) -> Observation | None:
    is_present = tense(one.statement) == "present" or _PRESENT.match(one.statement)
    if not (
        is_present
        and not _PERFECT.search(one.statement)
        and (_PERFECT.search(one.text) or _CHANGE.search(one.text))
    ):
        return None
    return one._replace(statement=f"{one.statement.rstrip('.!').removesuffix(' now')} now.")
