"""Gives a model the beliefs that bear on what it is asked.

They go just before the user's latest words, so all that comes earlier stays in the prefix cache.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from editors.chat import Chat
from server.beliefs import Beliefs
from server.briefing import Note, briefing, worth_giving
from server.claims.risk import settled_risks
from server.options import Settle
from worldmodel import World
from worldmodel.records import BELIEVED, Related

MAX_PROMPTS = 256
QUESTION_CHARACTERS = 1200


@dataclass(frozen=True)
class Prompt:
    """The latest words are `holder[key]`, from `start` on."""

    holder: Any
    key: str | int
    start: int = 0
    earlier: tuple[str, ...] = ()  # what was said before, oldest first

    @property
    def latest(self) -> str:
        return str(self.holder[self.key][self.start :])

    def preface(self, text: str) -> None:
        self.holder[self.key] = self.holder[self.key][: self.start] + text + self.latest


class Grounder:
    def __init__(self, beliefs: Beliefs, chat: Callable[[], Chat]) -> None:
        self.beliefs, self.chat = beliefs, chat

    async def ground(self, namespace: str, prompts: Sequence[Prompt | None]) -> list[list[Related]]:
        """Prefaces each prompt, and returns the beliefs that each was given."""

        def work(world: World) -> list[list[Related]]:
            return [self._ground(world, namespace, one) for one in prompts or [None]]

        return await self.beliefs.read(work)

    def settler(self, namespace: str) -> Settle:
        return lambda said: self.beliefs.call(lambda world: settled_risks(world, namespace, said))

    def _ground(self, world: World, namespace: str, prompt: Prompt | None) -> list[Related]:
        said, earlier = (prompt.latest, prompt.earlier) if prompt else ("", ())
        notes = [
            Note(one, world.objection(one.id) if one.confidence < BELIEVED else None)
            for one in world.relevant(said, namespace, earlier)
        ]
        lines, room = [], self.beliefs.settings.belief_tokens
        for note in worth_giving(notes, said[-QUESTION_CHARACTERS:]):
            line, size = self.chat().defused(note.line)
            if size <= room:
                lines.append((note, line))
                room -= size
        if prompt and lines:
            prompt.preface(briefing(lines))
        return [note.belief for note, _ in lines]
