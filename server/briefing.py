"""Words beliefs for a model.

A small model repeats a statement that is only denied. So it gets the answer that replaced the
statement or, if there is none, is told what to say instead.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from worldmodel.names import names
from worldmodel.records import BELIEVED, DISBELIEVED, Related
from worldmodel.text import words

ADVICE = "If only a false claim answers the question, reply: I don't know."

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
    def line(self) -> str:
        said, chance = self.belief.statement, self.belief.confidence
        if chance <= DISBELIEVED:
            said, chance = (
                f"Some wrongly think that {said.rstrip('.')}, but that is false",
                1 - chance,
            )
        elif self.is_denied:
            said, chance = f"Some think that {said.rstrip('.')}, but that may be false", 1 - chance
        if self.is_denied:
            said += f": {self.replacement}" if self.replacement else "."
        # On one line, so that stored text cannot pass for another belief or for the question.
        return f"- {' '.join(said.split())} ({chance:.0%} likely)"


def briefing(notes: Sequence[Note], lines: Sequence[str]) -> str:
    """What goes before the question. `lines` are those of the notes, best first."""
    lines = list(lines)
    for at, note in enumerate(notes[:2]):
        is_best = at == 0 or notes[0].belief.statement == note.objection
        if is_best and note.is_denied and not note.replacement:
            lines += [lines.pop(at), "", ADVICE]
            break
    return "\n".join(["Known facts:", *lines, "", "Question: "])
