"""The model under transformers, for training and for checking an editor."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from editors.base import Editor
from editors.checkpoint import Checkpoint
from editors.errors import InputError
from editors.packing import Exchange, Pack, packs
from editors.precision import has_fast_bfloat16

MAX_EXCHANGE_TOKENS = 1024
GENERATION_BATCH = 32

Tap = Callable[[Tensor, int], Tensor]  # (a site's output [batch, tokens, d], its index) -> output


class FrozenModel:
    def __init__(
        self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype | None = None
    ) -> None:
        checkpoint.check_trainable()
        source = {
            "pretrained_model_name_or_path": checkpoint.name,
            "revision": checkpoint.commit,
            "cache_dir": checkpoint.cache_dir,
            "trust_remote_code": False,
        }
        self.device = device
        self.dtype = dtype or (torch.bfloat16 if has_fast_bfloat16(device) else torch.float32)
        self.tokenizer = AutoTokenizer.from_pretrained(**source)
        self.model = AutoModelForCausalLM.from_pretrained(
            **source, dtype=self.dtype, use_safetensors=True
        )
        self.model.to(device).eval().requires_grad_(False)
        config = self.model.config
        self.width: int = config.hidden_size
        self.layers: int = config.num_hidden_layers
        self.end_token: int = self.tokenizer.eos_token_id
        # A pack's mask replaces the model's own, so a sequence must fit any sliding window.
        window = getattr(config, "sliding_window", None) or config.max_position_embeddings
        self.max_tokens: int = min(MAX_EXCHANGE_TOKENS, window)
        stops = self.model.generation_config.eos_token_id or []
        self.stop_tokens = {self.end_token, *(stops if isinstance(stops, list) else [stops])}
        # The model's own sampling defaults would otherwise leak into greedy generation.
        self.model.generation_config = GenerationConfig(
            do_sample=False, eos_token_id=list(self.stop_tokens), pad_token_id=self.end_token
        )

    def prompt(self, question: str) -> list[int]:
        if not self.tokenizer.chat_template:
            return list(self.tokenizer.encode(f"Q: {question}\nA:"))
        return list(
            self.tokenizer.apply_chat_template(
                [{"role": "user", "content": question}],
                add_generation_prompt=True,
                enable_thinking=False,
                return_dict=False,
            )
        )

    def exchanges(self, question: str, answers: Sequence[str]) -> list[Exchange]:
        prompt = self.prompt(question)
        lead = "" if self.tokenizer.chat_template else " "
        encoded = self.tokenizer(
            [lead + answer for answer in answers],
            add_special_tokens=False,
            split_special_tokens=True,
        ).input_ids
        longest = len(prompt) + max(map(len, encoded))
        if longest >= self.max_tokens:
            raise InputError(
                f"The question {question[:60]!r} and its answer take {longest} tokens, and must "
                f"take under {self.max_tokens}. Shorten or remove that row."
            )
        return [Exchange(prompt, answer) for answer in encoded]

    @torch.no_grad()
    def run(self, pack: Pack) -> Tensor:
        """The final hidden states [tokens, d]."""
        blocked = torch.finfo(self.dtype).min
        mask = torch.where(pack.visible(), 0.0, blocked).to(self.device, self.dtype)
        states: Tensor = self.model.model(
            input_ids=torch.tensor([pack.tokens], device=self.device),
            position_ids=torch.tensor([pack.positions], device=self.device),
            attention_mask=mask[None, None],
            use_cache=False,
        ).last_hidden_state
        return states[0]

    @torch.no_grad()
    def logprobs(
        self, exchanges: Sequence[Exchange], editor: Editor | None = None, strength: float = 1.0
    ) -> list[Tensor]:
        """Each answer token's log-probability, edited exactly as generation would be."""
        results: list[Tensor] = []
        for pack in packs([exchange] for exchange in exchanges):
            strengths = torch.tensor(pack.edited, device=self.device) * strength
            with self._editing(editor, partial(_fixed, strengths)):
                states = self.run(pack)
            predicting = [row for rows in pack.answer_rows for row in rows[:-1]]
            targets = [pack.tokens[row] for rows in pack.answer_rows for row in rows[1:]]
            logits = self.model.lm_head(states[predicting]).float()
            chosen = logits.log_softmax(-1)[range(len(targets)), targets].cpu()
            results.extend(chosen.split([len(rows) - 1 for rows in pack.answer_rows]))
        return results

    @torch.no_grad()
    def generate(
        self, questions: Sequence[str], max_tokens: int, editor: Editor | None = None
    ) -> list[list[int]]:
        """Greedy answers at strength 1, without their end tokens."""
        answers = []
        for start in range(0, len(questions), GENERATION_BATCH):
            prompts = [self.prompt(text) for text in questions[start : start + GENERATION_BATCH]]
            width = max(map(len, prompts))
            padded = [[self.end_token] * (width - len(p)) + p for p in prompts]
            real = [[0] * (width - len(p)) + [1] * len(p) for p in prompts]
            with self._editing(editor, _newest_token):
                output = self.model.generate(
                    torch.tensor(padded, device=self.device),
                    attention_mask=torch.tensor(real, device=self.device),
                    max_new_tokens=max_tokens,
                )
            for tokens in output[:, width:].tolist():
                answers.append([token for token in tokens if token not in self.stop_tokens])
        return answers

    @contextmanager
    def tapping(self, sites: Sequence[str], tap: Tap) -> Iterator[None]:
        """Pass the output of each site through `tap`."""

        def hook(index: int, module: nn.Module, inputs: Any, output: Any) -> Any:
            if isinstance(output, tuple):
                return (tap(output[0], index), *output[1:])
            return tap(output, index)

        with ExitStack() as hooks:
            for index, site in enumerate(sites):
                module = self.model.get_submodule(site)
                hooks.enter_context(module.register_forward_hook(partial(hook, index)))
            yield

    @contextmanager
    def _editing(
        self, editor: Editor | None, strengths_of: Callable[[Tensor], Tensor]
    ) -> Iterator[None]:
        if editor is None:
            yield
            return
        editor.to(self.device, self.dtype)

        def edit(x: Tensor, site: int) -> Tensor:
            strengths = strengths_of(x).to(x.dtype).expand(x.shape[:2])
            rows = strengths != 0
            return x.index_put((rows,), editor(x[rows], site, strengths[rows, None]))

        with self.tapping(editor.sites, edit):
            yield


def _fixed(strengths: Tensor, x: Tensor) -> Tensor:
    return strengths


def _newest_token(x: Tensor) -> Tensor:
    return torch.arange(x.shape[1], device=x.device) == x.shape[1] - 1
