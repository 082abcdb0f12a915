"""An entailment cross-encoder, read for its inner state as well as for its three labels."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from worldmodel.models import LocalModel
from worldmodel.prepacked import prepack

# The heads were fitted to exactly these weights.
MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
REVISION = "6f5cf0a2b59cabb106aca4c287eed12e357e90eb"
MAX_TOKENS = 500
_CONTROL = re.compile(r"\[(CLS|SEP|PAD|MASK|UNK)\]")

Texts = tuple[str, str]  # a premise and a hypothesis


class Encoder(LocalModel):
    def __init__(self, device: str = "cpu") -> None:
        super().__init__(MODEL, device)

    def read(self, pairs: Sequence[Texts]) -> dict[Texts, NDArray[np.float32]]:
        """Each pair's first state and mean state, then its centred logits of entailment,
        neutrality and contradiction."""
        distinct = list(dict.fromkeys(pairs))
        states = self.in_batches(self._read, distinct, lambda pair: len(pair[0]) + len(pair[1]))
        return dict(zip(distinct, states, strict=True))

    def load(self) -> Any:
        tokenizer = AutoTokenizer.from_pretrained(MODEL, revision=REVISION)
        # In half precision, a verdict would depend on what else is in the batch.
        model = AutoModelForSequenceClassification.from_pretrained(
            MODEL, revision=REVISION, dtype=torch.float32, use_safetensors=True
        )
        model.to(self.device).eval().requires_grad_(False)
        positions = model.deberta.encoder.get_rel_embedding()
        for layer in model.deberta.encoder.layer:
            attention = layer.attention.self
            attention.query_proj = _Remembering(attention.query_proj, positions)
            attention.key_proj = _Remembering(attention.key_proj, positions)
        prepack(model)
        return tokenizer, model

    @torch.inference_mode()
    def _read(self, loaded: Any, pairs: Sequence[Texts]) -> Any:
        tokenizer, model = loaded
        sides = [[_CONTROL.sub(r"(\1)", pair[side]) for pair in pairs] for side in (0, 1)]
        tokens = tokenizer(
            *sides, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
        ).to(self.device)
        for layer in model.deberta.encoder.layer:
            _narrow(layer.attention.self, tokens.input_ids.shape[1])
        states = model.deberta(**tokens).last_hidden_state
        real = tokens.attention_mask[..., None]
        logits = model.classifier(model.pooler(states))
        parts = states[:, 0], (states * real).sum(1) / real.sum(1), logits - logits.mean(1, True)
        return torch.cat(parts, 1).cpu().numpy()


def _narrow(attention: Any, length: int) -> None:
    """DeBERTa scores each token against 512 relative positions, of which a short text has few."""
    reach = min(length, len(attention.key_proj.projected) // 2)
    attention.pos_ebd_size = attention.query_proj.reach = attention.key_proj.reach = reach


class _Remembering(nn.Module):
    """DeBERTa projects its position vectors anew in every pass, which costs more than a few short
    pairs do. They outnumber the text's tokens, so the length tells them apart."""

    reach: int  # the positions to give on each side of the middle

    def __init__(self, projection: nn.Module, positions: Tensor) -> None:
        super().__init__()
        assert len(positions) > MAX_TOKENS
        self.projection, self.projected = projection, projection(positions)

    def forward(self, x: Tensor) -> Any:
        if x.shape[1] != 2 * self.reach:
            return self.projection(x)
        return self.projected.narrow(0, len(self.projected) // 2 - self.reach, 2 * self.reach)[None]
