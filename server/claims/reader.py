"""Reads a text for the world model: to learn from it, or to check it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from editors.conversation import Conversation, asking
from server.claims.extraction import Split, Write, extract
from server.claims.grammar import dangles, holds_an_order
from server.claims.person import FIRST_PERSON, SECOND_PERSON, THE_USER, naming
from server.claims.sentences import Sentence, sentences
from worldmodel import World
from worldmodel.errors import Invalid
from worldmodel.inputs import MAX_STATEMENT, NewEvidence
from worldmodel.names import subject
from worldmodel.observing import Claim
from worldmodel.records import Belief, Checked

MAX_CHARACTERS = 200_000
MAX_SENTENCES = 100
# Statements that leave out more of their sentence give way to the sentence itself.
ENOUGH_COVERAGE = 0.7


class Reader:
    def __init__(self, world: World, write: Write) -> None:
        self.world, self.write = world, write

    def observe(
        self,
        conversation: Conversation,
        speakers: Sequence[str],
        namespace: str,
        provenance: Mapping[str, object],
    ) -> list[Belief]:
        """`speakers` has one for each turn, and `provenance` the other fields of the evidence."""

        def as_evidence(one: Sentence) -> NewEvidence:
            speaker = speakers[one.turn]
            context = one.context if speaker == THE_USER else f"{one.context} {speaker} said:"
            return NewEvidence.model_validate(
                {"text": one.said, "context": context.strip() or None, **provenance}
            )

        # A log that is sent again as it grows must not bring back what was since corrected.
        said = (
            one
            for one in _sentences(conversation)
            if not self.world.has_heard(as_evidence(one), namespace)
        )
        claims = [
            Claim(named, as_evidence(split.sentence))
            for split in self._extract(said)
            for statement in _worth_storing(split)
            if len(named := naming(speakers[split.sentence.turn], statement)) <= MAX_STATEMENT
        ]
        return self.world.observe(claims, namespace)

    def check(self, text: str, namespace: str) -> list[Checked]:
        """No part of a sentence goes unchecked, so one that does not split cleanly stays whole."""
        self.world.check([], namespace)
        claims = [
            naming(THE_USER, naming(THE_USER, statement), SECOND_PERSON)
            for split in self._extract(_sentences(asking(text)))
            for statement in (split.parts if split.coverage == 1 else [split.whole])
        ]
        return self.world.check(claims, namespace)

    def _extract(self, said: Iterator[Sentence]) -> list[Split]:
        some = list(islice(said, MAX_SENTENCES + 1))
        if len(some) > MAX_SENTENCES:
            raise Invalid(f"One call reads at most {MAX_SENTENCES} new sentences. Split the text.")
        return extract(some, self.write, self.world.judge)


def _worth_storing(split: Split) -> list[str]:
    whole, found = split.whole, split.parts
    is_fragment = split.sentence.replies and not (FIRST_PERSON.match(whole) or subject(whole))
    if split.coverage < ENOUGH_COVERAGE and not (
        is_fragment or dangles(whole) or holds_an_order(whole)
    ):
        found = [whole]
    # What is said to the assistant about itself is no news of the world.
    return [one for one in found if not SECOND_PERSON.search(one)]


def _sentences(conversation: Conversation) -> Iterator[Sentence]:
    if sum(len(turn.content) for turn in conversation) > MAX_CHARACTERS:
        raise Invalid(f"One call reads at most {MAX_CHARACTERS} characters. Split the text.")
    for one in sentences(conversation):
        if len(one.said) > MAX_STATEMENT:
            raise Invalid(
                f"The sentence {one.text[:40]!r}... is over {MAX_STATEMENT} characters. Split it."
            )
        yield one
