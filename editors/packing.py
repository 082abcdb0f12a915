"""Packs many prompt-and-answer sequences into one forward pass that computes each prefix once.

A question's answers share its prompt, and all prompts share the chat template's opening, so this
removes most of the tokens that a padded batch would compute.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

PACK_TOKENS = 512


@dataclass(frozen=True)
class Exchange:
    prompt: Sequence[int]
    answer: Sequence[int]


@dataclass
class Pack:
    """A trie of tokens, stored in the order they were added."""

    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    # Generation edits from the last prompt token on.
    edited: list[bool] = field(default_factory=list)
    # For each exchange, the rows of its last prompt token and of its answer tokens.
    answer_rows: list[list[int]] = field(default_factory=list)
    _parents: list[int] = field(default_factory=list)
    _rows: dict[tuple[int, int, bool], int] = field(default_factory=dict)

    def add(self, exchange: Exchange) -> None:
        first_edited = len(exchange.prompt) - 1
        parent, path = -1, []
        for position, token in enumerate([*exchange.prompt, *exchange.answer]):
            edited = position >= first_edited
            row = self._rows.setdefault((parent, token, edited), len(self.tokens))
            if row == len(self.tokens):
                self.tokens.append(token)
                self.positions.append(position)
                self.edited.append(edited)
                self._parents.append(parent)
            path.append(row)
            parent = row
        self.answer_rows.append(path[first_edited:])

    def visible(self) -> Tensor:
        """[tokens, tokens]: each token attends to itself and its ancestors."""
        mask = torch.eye(len(self.tokens), dtype=torch.bool).numpy()
        for row, parent in enumerate(self._parents):
            if parent >= 0:
                mask[row] |= mask[parent]
        return torch.from_numpy(mask)


def packs(groups: Iterable[Sequence[Exchange]]) -> Iterator[Pack]:
    """The exchanges of a group stay in one pack, and all keep their order."""
    pack = Pack()
    for group in groups:
        for exchange in group:
            pack.add(exchange)
        if len(pack.tokens) >= PACK_TOKENS:
            yield pack
            pack = Pack()
    if pack.tokens:
        yield pack
