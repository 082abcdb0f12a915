"""Splits sentences into statements that they entail."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from editors.conversation import Conversation
from server.claims import rewriting
from server.claims.grammar import dangles, plain
from server.claims.rewriting import content
from server.claims.sentences import Sentence
from worldmodel.judges.base import Judge, Observation

Write = Callable[[Sequence[Conversation], Sequence[int]], list[str]]

_COMPOUND = re.compile(r"[,;:] |\b(?:and|but|because|who|whose|which)\b")
# A rewriting repeats the subject, and so is longer than its sentence.
TOKENS_PER_WORD, SPARE_TOKENS = 3, 24


class Split(NamedTuple):
    sentence: Sentence
    whole: str  # the sentence as one statement
    parts: list[str]

    @property
    def coverage(self) -> float:
        """The share of the sentence's content words that its parts have."""
        wanted = content(self.whole)
        found = wanted & content(" ".join(self.parts))
        return len(found) / len(wanted) if wanted else bool(self.parts)


def extract(sentences: Sequence[Sentence], write: Write, judge: Judge) -> list[Split]:
    """The served model rewrites, and the judge confirms. A simple sentence needs neither."""
    hard = {one: shown for one in sentences if (shown := _to_rewrite(one))}
    limits = [TOKENS_PER_WORD * len(one.text.split()) + SPARE_TOKENS for one in hard]
    written = write(list(map(rewriting.prompt, hard.values())), limits) if hard else []
    parts = {
        one: [line for line in rewriting.faithful(hard[one], text) if not dangles(line)]
        for one, text in zip(hard, written, strict=True)
    }
    stances = judge.stances(
        [_question(one, one.text) for one in sentences if one.is_resolved]
        + [_question(one, part) for one, some in parts.items() for part in some]
    )

    def split(one: Sentence) -> Split:
        if one.is_resolved and stances[_question(one, one.text)] != "entails":
            return Split(one, plain(one.said), [])
        entailed = [p for p in parts.get(one, ()) if stances[_question(one, p)] == "entails"]
        return Split(one, one.text, entailed)

    return list(map(split, sentences))


def _to_rewrite(one: Sentence) -> Sentence | None:
    one = Sentence(one.text) if one.is_resolved else one
    return one if one.context or _COMPOUND.search(one.text) else None


def _question(sentence: Sentence, statement: str) -> Observation:
    if sentence.prompt.endswith("?"):
        # Or the judge would not know that the question's "you" is the statement's "I".
        answer = f"{sentence.own} {sentence.said}".strip()
        return Observation(
            statement, f'Someone asked me: "{sentence.prompt}" I answered: "{answer}"'
        )
    return Observation(statement, f"{sentence.context} {sentence.said}".strip())
