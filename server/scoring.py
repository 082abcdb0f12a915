"""Scores answers with the server's detectors."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from editors.chat import Chat
from editors.conversation import Conversation
from editors.detector import Detector
from editors.errors import InputError
from editors.transcript import Passages, Transcript
from server import metrics
from server.options import Edit
from server.report import Verdict

# (detector, tokens, first position, cache salt, edit) -> the readings from that position on
Reader = Callable[[str, list[int], int, str | None, Edit | None], Awaitable[Tensor]]


@dataclass(frozen=True)
class Claimed:
    """An answer that is ready to be scored."""

    prompt: Sequence[int]
    answer: Sequence[int]
    passages: Passages


@dataclass(frozen=True)
class Scorer:
    detectors: Mapping[str, Detector]
    chat: Chat
    read: Reader
    context_tokens: int

    def prepare(self, conversation: Conversation, answer: str) -> Claimed:
        """Slow on long text, so call it off the event loop."""
        # The engine must have room to sample one token.
        limit = self.context_tokens - 1
        characters = len(answer) + sum(len(message.content) for message in conversation)
        if characters <= limit * self.chat.longest_token:
            prompt, tokens = self.chat.prompt(conversation), self.chat.answer(answer)
            if len(prompt) + len(tokens) <= limit:
                return Claimed(prompt, tokens, Transcript(self.chat, prompt, tokens).passages())
        raise InputError(
            f"It takes more than the {limit} tokens that the model can read. Shorten it."
        )

    async def judge(
        self,
        detector: str,
        claimed: Claimed,
        readings: Tensor | None = None,
        cache_salt: str | None = None,
        settled: Iterable[float] = (),
    ) -> Verdict:
        """Without `readings` from the pass that generated it, the answer takes one prefill.
        `settled` holds the risks of sentences that its passages leave out."""
        risks = list(settled)
        if claimed.passages.rows:
            if readings is None:
                readings = await self.reread(detector, claimed, cache_salt)
            risks.append(self.detectors[detector].risk(readings, claimed.passages.rows))
        if not risks:
            return Verdict(None, claimed.passages.reason)
        risk = rounded(max(risks))
        metrics.RISK.observe(risk)
        return Verdict(risk)

    async def reread(
        self,
        detector: str,
        claimed: Claimed,
        cache_salt: str | None = None,
        edit: Edit | None = None,
    ) -> Tensor:
        """The readings up to the end of the last claim."""
        tokens = [*claimed.prompt, *claimed.answer[: claimed.passages.rows[-1][-1]]]
        # An answer that filled the context leaves no room to read after its last token.
        tokens = tokens[: self.context_tokens - 1]
        return await self.read(detector, tokens, len(claimed.prompt) - 1, cache_salt, edit)


def rounded(risk: float) -> float:
    return round(risk, 4)
