"""The model under transformers, for training and for checking what was trained."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from math import inf
from typing import Any

import torch
from torch import Tensor, nn
from transformers import DynamicCache

from editors import families
from editors.base import Editor
from editors.chat import Chat
from editors.checkpoint import Checkpoint
from editors.conversation import Conversation
from editors.errors import InputError
from editors.packing import Exchange, Pack, packs
from editors.precision import has_fast_bfloat16
from editors.sites import block, locate

MAX_EXCHANGE_TOKENS = 1024
GENERATION_BATCH = 64

Tap = Callable[[Tensor, int], Tensor]  # (a site's output [batch, tokens, d], its index) -> output


class _Enough(Exception):
    """Ends a pass once its last wanted output exists."""


@dataclass(frozen=True)
class Suspended:
    """A pass over a pack, stopped after a block. Edits above it change only the edited rows."""

    layer: int
    states: Tensor  # [edited rows, d]
    positions: Tensor  # of the other rows and then those
    visible: Tensor  # [edited rows, the other rows and then those]
    keys_and_values: Sequence[tuple[Tensor, Tensor]]  # of the other rows, for each later layer


class FrozenModel:
    def __init__(
        self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype | None = None
    ) -> None:
        checkpoint.check_trainable()
        self.device = device
        self.dtype = dtype or (torch.bfloat16 if has_fast_bfloat16(device) else torch.float32)
        self.chat = Chat(
            checkpoint.name, revision=checkpoint.commit, cache_dir=checkpoint.cache_dir
        )
        self.model = families.load(checkpoint, self.dtype)
        self.model.to(device).eval().requires_grad_(False)
        self.decoder = self.model.get_decoder()
        config = self.decoder.config
        self.width: int = config.hidden_size
        self.layers: int = config.num_hidden_layers
        self.max_tokens: int = min(MAX_EXCHANGE_TOKENS, config.max_position_embeddings)
        stops = self.model.generation_config.eos_token_id or []
        self.stop_tokens = {self.chat.tokenizer.eos_token_id}
        self.stop_tokens.update(stops if isinstance(stops, list) else [stops])
        self.end_token = families.end_of_turn(self.chat, self.stop_tokens)

    def exchanges(self, conversation: Conversation, answers: Sequence[str]) -> list[Exchange]:
        encoded = [self.chat.answer(answer) for answer in answers]
        prompt = self._prompt(conversation, max(map(len, encoded), default=0))
        return [Exchange(prompt, answer) for answer in encoded]

    @torch.no_grad()
    def run(self, pack: Pack, cache: DynamicCache | None = None) -> Tensor:
        """The final hidden states [tokens, d]."""
        x = self.model.get_input_embeddings()(torch.tensor([pack.tokens], device=self.device))
        return self._decode(x[0], torch.tensor(pack.positions), pack.visible(), cache)

    def between(self, pack: Pack, x: Tensor, after: int, until: int) -> Tensor:
        """The output [tokens, d] of block `until`, given that of block `after`. Differentiable."""
        with self._only(range(after + 1, until + 1), nn.Identity()):
            return self._decode(x, torch.tensor(pack.positions), pack.visible())

    def suspend(self, pack: Pack, layer: int) -> tuple[Suspended, Tensor]:
        """Also gives the edited rows' final states without an edit."""
        edited, cache, kept = torch.tensor(pack.edited), DynamicCache(), list[Tensor]()

        def keep(x: Tensor, site: int) -> Tensor:
            kept.append(x[0, edited].cpu())
            return x

        with self.tapping([block(layer)], keep):
            final = self.run(pack, cache)[edited]
        visible, positions = pack.visible()[edited], torch.tensor(pack.positions)
        suspended = Suspended(
            layer,
            kept[0],
            torch.cat([positions[~edited], positions[edited]]),
            torch.cat([visible[:, ~edited], visible[:, edited]], 1),
            [
                (keys[:, :, ~edited].cpu(), values[:, :, ~edited].cpu())
                for keys, values, *_ in list(cache)[layer + 1 :]
            ],
        )
        return suspended, final

    def resume(self, suspended: Suspended, editor: Editor, strength: float = 1.0) -> Tensor:
        """The final states under a float32 editor that reads the block, if any. Differentiable."""
        cache, first = DynamicCache(), suspended.layer + 1
        for layer, (keys, values) in enumerate(suspended.keys_and_values, first):
            cache.update(keys.to(self.device), values.to(self.device), layer)
        states = suspended.states.to(self.device)
        control = editor.control(
            states.float(), states.new_full((len(states), 1), strength).float()
        )

        def edit(x: Tensor, site: int) -> Tensor:
            edited: Tensor = editor(x[0].float(), site, control)
            return edited.to(x.dtype)[None]

        with self.tapping(editor.sites, edit), self._only(range(first, self.layers)):
            return self._decode(states, suspended.positions, suspended.visible, cache)

    def predict(self, states: Tensor) -> Tensor:
        """Final states [tokens, d] -> the next token's log-probabilities [tokens, vocabulary]."""
        logits: Tensor = self.model.lm_head(states)
        return logits.log_softmax(-1, dtype=torch.float32)

    @torch.no_grad()
    def states(
        self, pack: Pack, sites: Sequence[str], editor: Editor | None = None, strength: float = 1.0
    ) -> Tensor:
        """The sites' outputs [sites, tokens, d], edited exactly as generation would be."""
        kept: dict[int, Tensor] = {}

        def keep(x: Tensor, site: int) -> Tensor:
            kept[site] = x
            if len(kept) == len(sites):
                raise _Enough
            return x

        strengths = torch.where(torch.tensor(pack.edited, device=self.device), strength, 0.0)
        with (
            self._editing(editor, partial(_fixed, strengths)),
            self.tapping(sites, keep),
            suppress(_Enough),
        ):
            self.run(pack)
        return torch.cat([kept[site] for site in range(len(sites))])

    @torch.no_grad()
    def logprobs(
        self, exchanges: Sequence[Exchange], editor: Editor | None = None, strength: float = 1.0
    ) -> list[Tensor]:
        """Each answer token's log-probability, edited exactly as generation would be."""
        results: list[Tensor] = []
        for pack in packs([exchange] for exchange in exchanges):
            [states] = self.states(pack, ["model.norm"], editor, strength)
            predicting = [row for rows in pack.answer_rows for row in rows[:-1]]
            targets = [pack.tokens[row] for rows in pack.answer_rows for row in rows[1:]]
            chosen = self.predict(states[predicting])[range(len(targets)), targets].cpu()
            results.extend(chosen.split([len(rows) - 1 for rows in pack.answer_rows]))
        return results

    def generate(
        self, conversations: Sequence[Conversation], max_tokens: int, editor: Editor | None = None
    ) -> Iterator[list[int]]:
        """Greedy answers at strength 1, without their end tokens."""
        prompts = [self._prompt(conversation, max_tokens) for conversation in conversations]
        for start in range(0, len(prompts), GENERATION_BATCH):
            yield from self._greedy(prompts[start : start + GENERATION_BATCH], max_tokens, editor)

    @contextmanager
    def tapping(self, sites: Sequence[str], tap: Tap) -> Iterator[None]:
        """Pass the output of each site through `tap`."""

        def hook(index: int, module: nn.Module, inputs: Any, output: Any) -> Any:
            if isinstance(output, tuple):
                return (tap(output[0], index), *output[1:])
            return tap(output, index)

        with ExitStack() as hooks:
            for index, site in enumerate(sites):
                module = locate(self.decoder, site)
                hooks.enter_context(module.register_forward_hook(partial(hook, index)))
            yield

    @contextmanager
    def _only(self, layers: range, norm: nn.Module | None = None) -> Iterator[None]:
        decoder = self.decoder
        whole = decoder.layers, decoder.norm
        decoder.layers = nn.ModuleList(
            layer if i in layers else families.Skipped() for i, layer in enumerate(decoder.layers)
        )
        decoder.norm = norm or decoder.norm
        try:
            yield
        finally:
            decoder.layers, decoder.norm = whole

    def _decode(
        self, x: Tensor, positions: Tensor, visible: Tensor, cache: DynamicCache | None = None
    ) -> Tensor:
        """`positions` are those of the cache's rows, and then of `x`'s."""
        x, own = x.to(self.device, self.dtype), positions[-len(x) :]
        mask = families.attention_mask(self.decoder.config, visible, own[:, None] - positions, x)
        states: Tensor = self.decoder(
            inputs_embeds=x[None],
            position_ids=own[None].to(self.device),
            attention_mask=mask,
            past_key_values=cache,
            use_cache=cache is not None,
        ).last_hidden_state
        return states[0]

    def _prompt(self, conversation: Conversation, answer_tokens: int) -> list[int]:
        prompt = families.prompt(self.chat, conversation)
        if len(prompt) + answer_tokens >= self.max_tokens:
            raise InputError(
                f"The question {conversation[-1].content[:60]!r} and its answer take "
                f"{len(prompt) + answer_tokens} tokens, and must take under {self.max_tokens}. "
                "Shorten or remove that row."
            )
        return prompt

    @torch.no_grad()
    def _greedy(
        self, prompts: Sequence[list[int]], max_tokens: int, editor: Editor | None
    ) -> list[list[int]]:
        """Unlike transformers' own, computes a shared opening once and drops finished answers."""
        tensor = partial(torch.tensor, device=self.device)
        columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
        shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
        width = max(map(len, prompts))
        if width + max_tokens > (getattr(self.decoder.config, "sliding_window", None) or inf):
            shared = 0  # padding after the opening would push it out of the window too soon
        cache = DynamicCache()
        if shared:
            self.decoder(tensor([prompts[0][:shared]]), past_key_values=cache)
            cache.batch_repeat_interleave(len(prompts))
        tokens = tensor([[self.end_token] * (width - len(p)) + p[shared:] for p in prompts])
        real = tensor(
            [[1] * shared + [0] * (width - len(p)) + [1] * len(p[shared:]) for p in prompts]
        )
        answers: list[list[int]] = [[] for _ in prompts]
        running = answers
        for _ in range(max_tokens):
            with self._editing(editor, _newest_token):
                states = self.decoder(
                    tokens,
                    attention_mask=real,
                    position_ids=(real.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :],
                    past_key_values=cache,
                ).last_hidden_state
            # Given a 3-D slice, as by `logits_to_keep`, torch copies the head once for each row.
            tokens = self.model.lm_head(states[:, -1]).argmax(-1, keepdim=True)
            chosen = tokens[:, 0].tolist()
            rows = [row for row, token in enumerate(chosen) if token not in self.stop_tokens]
            if not rows:
                break
            for row in rows:
                running[row].append(chosen[row])
            if len(rows) < len(running):
                cache.batch_select_indices(tensor(rows))
            running, tokens = [running[row] for row in rows], tokens[rows]
            real = nn.functional.pad(real[rows], (0, 1), value=1)
        return answers

    @contextmanager
    def _editing(
        self, editor: Editor | None, strengths_of: Callable[[Tensor], Tensor]
    ) -> Iterator[None]:
        if editor is None:
            yield
            return
        editor.to(self.device, self.dtype)

        rows = control = torch.empty(0)

        def steer(x: Tensor, site: int) -> Tensor:
            nonlocal rows, control
            strengths = strengths_of(x).to(x.dtype).expand(x.shape[:2])
            rows = strengths != 0
            control = editor.control(x[rows], strengths[rows, None])
            return x

        def edit(x: Tensor, site: int) -> Tensor:
            return x.index_put((rows,), editor(x[rows], site, control))

        with (
            self.tapping([editor.reads or "model.embed_tokens"], steer),
            self.tapping(editor.sites, edit),
        ):
            yield


def _fixed(strengths: Tensor, x: Tensor) -> Tensor:
    return strengths


def _newest_token(x: Tensor) -> Tensor:
    return torch.arange(x.shape[1], device=x.device) == x.shape[1] - 1
