"""Gives a model the beliefs that bear on what it is asked.

They go just before the user's latest words, so all that comes earlier stays in the prefix cache.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from editors.chat import Chat
from server.beliefs import Beliefs
from worldmodel import World
from worldmodel.records import DISBELIEVED, Related

MAX_PROMPTS = 256
# A small model repeats a statement that is only denied. It needs a reason, or this.
ADVICE = "If only a false claim answers the question, reply: I don't know."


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
        used: list[Related] = []
        lines, closing, room = ["Known facts:"], [], self.beliefs.settings.belief_tokens
        for belief in world.relevant(said, namespace, earlier):
            is_false = belief.confidence <= DISBELIEVED
            reason = world.objection(belief.id) if is_false else None
            line, size = self.chat().defused(_line(belief, reason))
            if size > room:
                continue
            if is_false and not (reason or used):
                closing = [line, "", ADVICE]
            else:
                lines.append(line)
            used.append(belief)
            room -= size
        if prompt and used:
            prompt.preface("\n".join([*lines, *closing, "", "Question: "]))
        return used


def _line(belief: Related, reason: str | None) -> str:
    said, chance = belief.statement, belief.confidence
    if chance <= DISBELIEVED:
        said = f"Some wrongly think that {said.rstrip('.')}, but that is false"
        said, chance = f"{said}: {reason}" if reason else f"{said}.", 1 - chance
    # On one line, so that stored text cannot pass for another belief or for the question.
    return f"- {' '.join(said.split())} ({chance:.0%} likely)"
