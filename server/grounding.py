"""Gives a model the beliefs that bear on what it is asked.

They go just before the user's latest words, so all that comes earlier stays in the prefix cache.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from editors.chat import Chat
from server.beliefs import Beliefs
from server.briefing import Note, briefing
from worldmodel import World
from worldmodel.records import BELIEVED, Related

MAX_PROMPTS = 256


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

    def _ground(self, world: World, namespace: str, prompt: Prompt | None) -> list[Related]:
        said, earlier = (prompt.latest, prompt.earlier) if prompt else ("", ())
        notes, lines, room = [], [], self.beliefs.settings.belief_tokens
        for belief in world.relevant(said, namespace, earlier):
            note = Note(
                belief, world.objection(belief.id) if belief.confidence < BELIEVED else None
            )
            line, size = self.chat().defused(note.line)
            if size <= room:
                notes.append(note)
                lines.append(line)
                room -= size
        if prompt and notes:
            prompt.preface(briefing(notes, lines))
        return [note.belief for note in notes]
