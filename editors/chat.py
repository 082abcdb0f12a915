"""Turns conversations into tokens and back, alike for training and for serving."""

import re
import secrets
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from jinja2 import TemplateError
from tokenizers.decoders import DecodeStream
from transformers import AutoTokenizer

from editors.conversation import Conversation
from editors.errors import InputError

# Some templates spell their markup with ordinary tokens.
_WORDED_MARKUP = re.compile(r"\[(?=/?[A-Z_]{3,}\])|<(?=\||</?SYS>>)")


class Chat:
    def __init__(self, name: str, **source: Any) -> None:
        # Mistral's own tokenizer class has neither a chat template nor a streaming decoder.
        self.tokenizer = AutoTokenizer.from_pretrained(
            name, trust_remote_code=False, mistral_format=False, **source
        )
        self.backend = self.tokenizer.backend_tokenizer
        self.backend.no_truncation()
        self.backend.no_padding()
        added = self.backend.get_added_tokens_decoder()
        self._added = {
            id_ for id_, one in added.items() if one.special or not one.content.isalnum()
        }
        self.control = {id_: token.content for id_, token in added.items() if token.special}
        self.longest_token = max(map(len, self.backend.get_vocab()))  # in characters
        # Text that spells a control token is cut in two there, so that it stays text.
        self._cut = secrets.token_hex(16)
        self._spelled = re.compile("|".join(map(re.escape, self.control.values())) or "(?!)")

    def prompt(self, conversation: Conversation) -> list[int]:
        messages = [{"role": role, "content": self._escape(text)} for role, text in conversation]
        if not self.tokenizer.chat_template:
            labels = {"user": "Q: ", "assistant": "A: "}
            turns = "".join(f"{labels.get(m['role'], '')}{m['content']}\n" for m in messages)
            return self._encode(f"{turns}A:", opens=True)
        try:
            text = self.tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, enable_thinking=False, tokenize=False
            )
        except TemplateError as error:
            raise InputError(f"The model's chat template refuses the messages: {error}") from error
        return self._encode(text)

    def answer(self, text: str) -> list[int]:
        return self._encode(("" if self.tokenizer.chat_template else " ") + self._escape(text))

    def yes_and_no(self) -> tuple[list[int], list[int]]:
        """The tokens that an answer of yes can start with and one of no cannot, and the reverse."""
        yes, no = ({self.answer(w)[0] for w in (word, word.lower())} for word in ("Yes", "No"))
        return sorted(yes - no), sorted(no - yes)

    def defused(self, text: str) -> tuple[str, int]:
        """The text with a space inside all that a template could take for its own markup, for a
        prompt that another will tokenise. Also its length in tokens."""
        text = _WORDED_MARKUP.sub(r"\g<0> ", text)
        [tokens] = self.backend.encode_batch([text], add_special_tokens=False)
        cuts = [
            end - len(spelled) + 1
            for token, (start, end) in zip(tokens.ids, tokens.offsets, strict=True)
            if token in self._added and len((spelled := text[start:end].lstrip()).rstrip()) > 1
        ]
        pieces = (text[start:end] for start, end in pairwise([0, *cuts, len(text)]))
        # Cutting one token can uncover a shorter one.
        return self.defused(" ".join(pieces)) if cuts else (text, len(tokens.ids))

    def speller(self) -> Callable[[int], str]:
        """Gives the text that each next token adds: none until a character is whole."""
        stream = DecodeStream(skip_special_tokens=False)
        return lambda token: stream.step(self.backend, token) or ""

    def text(self, tokens: Sequence[int]) -> str:
        return str(self.backend.decode(list(tokens), skip_special_tokens=False))

    def _escape(self, text: str) -> str:
        return self._spelled.sub(lambda match: match[0][0] + self._cut + match[0][1:], text)

    def _encode(self, text: str, opens: bool = False) -> list[int]:
        # The batch call releases the GIL, so a long text does not stall other threads.
        return [
            token
            for i, part in enumerate(text.split(self._cut))
            for token in self.backend.encode_batch_fast([part], False, opens and i == 0)[0].ids
        ]
