"""Finds the sentences that state something, each with what is needed to understand it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from editors.claims import find_claims
from editors.conversation import Message
from server.claims.grammar import may_lean_back, plain, states_something
from server.claims.pronouns import resolved

CONTEXT_CHARACTERS = 400
CONTEXT_SENTENCES = 3
# Small talk from a model, but news from a person.
_INTRODUCTION = re.compile(r"\bmy name is\b", re.IGNORECASE)


class Sentence(NamedTuple):
    text: str  # tidied, and with its opening pronoun replaced if that is plain
    own: str = ""  # what its speaker said before it, if it needs that
    prompt: str = ""  # what another said before that
    said: str = ""  # as it was written
    turn: int = 0

    @property
    def context(self) -> str:
        return f"{self.prompt} {self.own}".strip()

    @property
    def replies(self) -> bool:
        return self.prompt.endswith("?") and not self.own

    @property
    def is_resolved(self) -> bool:
        return self.text != plain(self.said)


def sentences(conversation: Sequence[Message]) -> Iterator[Sentence]:
    """Those of the user."""
    own: list[str] = []
    prompt = ""
    for turn, (role, content) in enumerate(conversation):
        if role == "assistant":
            # `find_claims` leaves out a question, which is what a reply needs most.
            asked = re.findall(r"[^.!?\n]+\?", content[-CONTEXT_CHARACTERS:])
            last = [*_split(content[-4 * CONTEXT_CHARACTERS :]), *asked][-1:]
            own, prompt = [], "".join(last).strip()
        elif role == "user":
            quoted = False
            for said in _split(content):
                text = resolved(plain(said), own[-1] if own else "")
                if states_something(text) and not quoted:
                    yield _in_context(Sentence(text, said=said, turn=turn), own, prompt)
                own.append(text)
                quoted ^= len(re.findall(r'(?<!\d)"|[\u201c\u201d]|\d"(?=\W*$)', said)) % 2 == 1


def _split(content: str) -> Iterator[str]:
    spans = find_claims(content, _INTRODUCTION).spans
    return (" ".join(content[start:end].split()) for start, end in spans)


def _in_context(sentence: Sentence, own: Sequence[str], prompt: str) -> Sentence:
    if not (may_lean_back(plain(sentence.said)) or (prompt.endswith("?") and not own)):
        return sentence
    return sentence._replace(
        own=" ".join(own[-CONTEXT_SENTENCES:])[-CONTEXT_CHARACTERS:],
        prompt=prompt[-CONTEXT_CHARACTERS:] if len(own) < CONTEXT_SENTENCES else "",
    )
