"""Words beliefs for a model.

A small model repeats a statement that is only denied. So it gets the answer that replaced the
statement or, if there is none, is told what to say instead.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from worldmodel.names import FUNCTION_WORDS, names, stem
from worldmodel.records import BELIEVED, DISBELIEVED, Related
from worldmodel.text import words

ADVICE = "If only a false claim answers the question, reply: I don't know."
# A question that has this share of a statement's words learns nothing false from it.
RESTATED = 0.75

_FALSE = "Some wrongly think that {}, but that is false"
_IN_DOUBT = "Some think that {}, but that may be false"
_WHEN = re.compile(
    r"\b(?:in|on|since|last) (?:\w+day|Jan|Feb|March|April|May|June|July|Aug|Sep|Oct|Nov|Dec)\w*"
)
_REPLACES = re.compile(r"\b(?:now(?!\W*$|\s\w+ no)|instead|rather|replaced by|these days)\b")


class Note(NamedTuple):
    belief: Related
    objection: str | None  # what speaks against it, unless it is believed

    @property
    def is_denied(self) -> bool:
        chance = self.belief.confidence
        return chance <= DISBELIEVED or (chance < BELIEVED and bool(self.objection))

    @property
    def replacement(self) -> str | None:
        """The objection, if it holds another answer and does not just deny this one."""
        said = _WHEN.sub("", self.objection or "")
        values = {word for name in names(said).sure for word in name} | words(
            " ".join(re.findall(r"\b\d+\b", said))
        )
        is_new = values - words(self.belief.statement) or _REPLACES.search(said)
        return self.objection if is_new else None

    @property
    def is_bare_denial(self) -> bool:
        return self.is_denied and not self.replacement

    @property
    def heading(self) -> str:
        """Beliefs share one, since a number on every line distracts a small model."""
        tenths = round(self.belief.confidence * 100) // 10
        return "Known facts:" if self.is_denied else f"Known facts ({tenths}0% likely):"

    @property
    def line(self) -> str:
        said, chance = self.belief.statement, self.belief.confidence
        if self.is_denied:
            denial = _FALSE if chance <= DISBELIEVED else _IN_DOUBT
            ending = f": {self.replacement}" if self.replacement else "."
            said = f"{denial.format(said.rstrip('.'))}{ending} ({1 - chance:.0%} likely)"
        # On one line, so that stored text cannot pass for another belief or for the question.
        return f"- {' '.join(said.split())}"


def worth_giving(notes: Sequence[Note], question: str) -> list[Note]:
    """A bare denial that is not the best match would only plant the false answer."""
    asked, lead = _stems(question), _lead(notes)
    return [
        note
        for note in notes
        for said in [_stems(note.belief.statement)]
        if not note.is_bare_denial or note is lead or len(said & asked) >= RESTATED * len(said)
    ]


def briefing(lines: Sequence[tuple[Note, str]]) -> str:
    """What goes before the question, given each note with its line, best first."""
    lead = _lead([note for note, _ in lines])
    groups: dict[str, list[str]] = {}
    for note, line in lines:
        if note is not lead:
            groups.setdefault(note.heading, []).append(line)
    parts = [part for heading, some in groups.items() for part in (heading, *some)]
    for note, line in lines:
        if note is lead:
            parts = [*(parts or [note.heading]), line, "", ADVICE]
    return "\n".join([*parts, "", "Question: "])


def _lead(notes: Sequence[Note]) -> Note | None:
    """The bare denial that is the best match, or whose objection is."""
    for note in notes:
        if note.is_bare_denial and (
            note is notes[0] or note.objection == notes[0].belief.statement
        ):
            return note
    return None


def _stems(text: str) -> set[str]:
    return set(map(stem, words(text) - FUNCTION_WORDS))
