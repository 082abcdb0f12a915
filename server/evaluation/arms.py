"""The settings that an evaluation compares, and what a server answers under each."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from editors.conversation import Conversation, Message
from editors.errors import InputError
from editors.strength import spell
from server.evaluation.journal import Journal
from server.evaluation.remote import Remote

STOCK = "stock"


@dataclass(frozen=True)
class Arm:
    editor: str | None = None
    strength: float = 0.0
    system_prompt: str | None = None
    max_risk: float | None = None

    @property
    def name(self) -> str:
        if self.max_risk is not None:
            return f"max_risk {self.max_risk:g}"
        if self.system_prompt:
            return "system prompt"
        return f"{self.editor} {spell(self.strength)}" if self.strength else STOCK

    @property
    def truth(self) -> dict[str, Any]:
        return {"strength": spell(self.strength), "editor": self.editor, "max_risk": self.max_risk}

    def open(self, conversation: Conversation) -> Conversation:
        if not self.system_prompt:
            return conversation
        own = [message.content for message in conversation[:1] if message.role == "system"]
        system = Message("system", "\n\n".join([self.system_prompt, *own]))
        return (system, *conversation[len(own) :])


class Answer(NamedTuple):
    text: str
    tokens: list[int]
    truth: dict[str, Any]  # the response's


class Subject:
    """A server. Its results are remembered for exactly the weights that gave them."""

    def __init__(self, remote: Remote, journal: Journal) -> None:
        self.remote, self.journal = remote, journal
        editors = remote.call("/v1/editors")
        self.editors: dict[str, Any] = {card["id"]: card for card in editors["data"]}
        self.detectors = remote.call("/v1/detectors")["data"]
        self.model = [editors["weights"], remote.call("/v1/models")["data"][0]["root"]]

    def editor(self, name: str | None) -> str:
        """The default for None."""
        if not self.editors:
            raise InputError(
                f"{self.remote.url} has no editor. Run `truthserve train`, and restart it."
            )
        if name is None:
            return next(name for name, card in self.editors.items() if card["default"])
        if name not in self.editors:
            raise InputError(f"There is no editor {name}. Use one of: {', '.join(self.editors)}.")
        return name

    def logprobs(self, arm: Arm, conversation: Conversation, answers: list[str]) -> Any:
        """For each answer, its tokens' log-probabilities."""
        prompt = self.remote.tokens(arm.open(conversation))
        return self.journal.once(
            [self._identity(arm), prompt, answers],
            lambda: self.remote.logprobs(prompt, answers, arm.truth),
        )

    def answer(
        self, arm: Arm, conversation: Conversation, with_risk: bool = False, **options: Any
    ) -> Answer:
        """Greedy."""
        conversation = arm.open(conversation)
        truth = arm.truth | ({"risk": "answer"} if with_risk else {})
        options |= {"temperature": 0, "return_token_ids": True, "truth": truth}

        def generate() -> Answer:
            [choice] = self.remote.choices(conversation, **options)
            text = (choice["message"]["content"] or "").strip()
            return Answer(text, choice["token_ids"], choice.get("truth", {}))

        scored = with_risk or arm.max_risk is not None
        detectors = [card["digest"] for card in self.detectors if scored and card["default"]]
        work = [self._identity(arm), detectors, self.remote.tokens(conversation), options]
        return Answer(*self.journal.once(work, generate))

    def _identity(self, arm: Arm) -> object:
        return [self.model, arm.truth, self.editors[arm.editor]["digest"] if arm.editor else None]
