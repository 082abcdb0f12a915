"""Turns statements into vectors."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from worldmodel.models import LocalModel

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"

Vectors = NDArray[np.float32]
Embed = Callable[[Sequence[str]], Vectors]


class Embedder(Protocol):
    name: str

    def embed(self, texts: Sequence[str]) -> Vectors:
        """[texts, dimension], each of length 1."""


class SentenceEmbedder(LocalModel):
    def __init__(self, name: str = DEFAULT_EMBEDDER, device: str = "cpu") -> None:
        super().__init__(name, device)

    def embed(self, texts: Sequence[str]) -> Vectors:
        return np.array(self.in_batches(_encode, texts, len), dtype=np.float32)

    def load(self) -> Any:
        from sentence_transformers import SentenceTransformer

        from worldmodel.prepacked import prepack

        model = SentenceTransformer(self.name, device=self.device).eval().requires_grad_(False)
        prepack(model)
        return model


def _encode(model: Any, batch: Sequence[str]) -> Any:
    """As `model.encode` does, which first walks through all the modules several times."""
    import torch
    from sentence_transformers.util import batch_to_device

    with torch.inference_mode():
        features = model.preprocess(
            list(batch), prompt=model.prompts.get(model.default_prompt_name)
        )
        vectors = model(batch_to_device(features, model.device))["sentence_embedding"]
        return torch.nn.functional.normalize(vectors[:, : model.truncate_dim].float()).cpu().numpy()
