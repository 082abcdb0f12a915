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
        def encode(model: Any, batch: Sequence[str]) -> Any:
            return model.encode(list(batch), normalize_embeddings=True, show_progress_bar=False)

        return np.array(self.in_batches(encode, texts, len), dtype=np.float32)

    def load(self) -> Any:
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(self.name, device=self.device)
