"""An answer's tokens as text, and the passages of it that a detector scores.

Row i of an answer is the position that predicts its token i. The row after the last token follows.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import accumulate

from editors.chat import Chat
from editors.claims import MARKERS, OPENERS, Markup, Reason, blank_markup, find_claims

# About as long as the answers that detectors train on.
PASSAGE_TOKENS = 48
# Enough to hold a marker with which a chat template ends its prompt.
PROMPT_TAIL_TOKENS = 6


@dataclass(frozen=True)
class Passages:
    rows: Sequence[Sequence[int]]  # for each passage
    reason: Reason | None  # why there are none
    sentences: Sequence[str] = ()


class Transcript:
    def __init__(self, chat: Chat, prompt: Sequence[int], answer: Sequence[int] = ()) -> None:
        self.chat = chat
        self.tokens: list[int] = []
        self.pieces: list[str] = []
        self._spell = chat.speller()
        tail = chat.text(prompt[-PROMPT_TAIL_TOKENS:]).rstrip()
        self.opening = next((marker for marker in OPENERS if tail.endswith(marker)), "")
        self._markup = Markup()
        self._markup.feed(self.opening)
        for token in answer:
            self.add(token)

    def add(self, token: int) -> bool:
        """Whether the token is prose, and not reasoning, code or a tool call."""
        piece = self._spell(token)
        if token in self.chat.control and self.chat.control[token] not in MARKERS:
            piece = piece.removesuffix(self.chat.control[token])
        self.tokens.append(token)
        self.pieces.append(piece)
        return self._markup.feed(piece)

    def may_call_tool(self) -> bool:
        """Whether a tool parser could find a call in it: marked as one, or bare JSON."""
        prose, kinds = blank_markup(self.opening + "".join(self.pieces))
        return "tool_call" in kinds or prose.lstrip().startswith(("{", "["))

    def passages(self, stop: str | None = None, leaving_out: Container[str] = ()) -> Passages:
        """Whole sentences that claim something, grouped while they fit in a passage.

        Text from `stop` on is left out, as it is from the response.
        """
        text = "".join(self.pieces)
        text = self.opening + (text.partition(stop)[0] if stop else text)
        claims = find_claims(text)
        spans = [(start, end) for start, end in claims.spans if text[start:end] not in leaving_out]
        ends = list(accumulate(map(len, self.pieces), initial=len(self.opening)))[1:]
        passages: list[dict[int, None]] = []
        for start, end in spans:
            rows = range(bisect_right(ends, start), bisect_left(ends, end) + 2)
            if not passages or len(passages[-1]) + len(rows) > PASSAGE_TOKENS + 2:
                passages.append({})
            passages[-1] |= dict.fromkeys(rows)
        sentences = [text[start:end] for start, end in spans]
        return Passages([list(rows) for rows in passages], claims.reason, sentences)
