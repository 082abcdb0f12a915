"""A model's files, and the fingerprint that ties an artifact to its weights."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError
from safetensors import SafetensorError, safe_open

from editors.errors import InputError
from editors.sites import ARCHITECTURES


@dataclass(frozen=True)
class Checkpoint:
    """A model on the Hugging Face hub or in a local folder."""

    name: str
    revision: str | None = None
    cache_dir: str | None = None
    token: str | bool | None = None

    @property
    def is_local(self) -> bool:
        return Path(self.name).exists()

    @property
    def short_name(self) -> str:
        name = Path(self.name).resolve().name if self.is_local else self.name.rpartition("/")[2]
        return re.sub(r"[^\w.-]", "_", name).lstrip(".")

    @cached_property
    def config(self) -> dict[str, Any]:
        """With the text decoder's settings at the top, if the model has other parts too."""
        config = _read_json(self._config_file) if self._config_file else {}
        return {**(config.get("text_config") or {}), **config}

    @cached_property
    def quantisation(self) -> dict[str, Any]:
        """Its settings, from any of the places where vLLM looks. Empty for plain weights."""
        found = self.config.get("quantization_config") or self.config.get("compression_config")
        if not found and self._file("hf_quant_config.json"):
            return {"quant_method": "modelopt"}
        return found or {}

    @property
    def commit(self) -> str | None:
        """The hub's cache keeps each file in a folder named for its commit."""
        return None if self.is_local or not self._config_file else self._config_file.parent.name

    @cached_property
    def fingerprint(self) -> str | None:
        """A hash of three rows of every tensor, or None without safetensors weights.

        It is quick on any size of model, the same for a copy under another name or split into
        other shards, and different for a fine-tune or a quantised copy.
        """
        samples: dict[str, str] = {}
        for shard in self._shards():
            with _reading(shard), safe_open(shard, framework="pt") as tensors:
                samples |= {name: _sample(tensors, name) for name in tensors.keys()}  # noqa: SIM118
        listing = "".join(samples[name] for name in sorted(samples))
        return hashlib.sha256(listing.encode()).hexdigest() if samples else None

    def why_not_editable(self) -> str | None:
        if not self.config:
            return f"{self.name} has no config.json. Name the model's own folder."
        architecture = (self.config.get("architectures") or ["an unknown architecture"])[0]
        if architecture in ARCHITECTURES:
            return None
        return (
            f"{self.name} is {architecture}, which editors do not support: training and vLLM "
            f"are known to find the same sites only in {', '.join(ARCHITECTURES)}."
        )

    def check_editable(self) -> None:
        if obstacle := self.why_not_editable():
            raise InputError(obstacle)

    def check_trainable(self) -> None:
        self.check_editable()
        if self.quantisation:
            raise InputError(
                f"{self.name} is quantised. Train on the model it was made from, then serve "
                "this one with --editor NAME=DIR."
            )
        if self.fingerprint is None:
            raise InputError(f"{self.name} has no safetensors weights. Convert it first.")

    @cached_property
    def _config_file(self) -> Path | None:
        return self._file("config.json")

    def _shards(self) -> list[Path]:
        if whole := self._file("model.safetensors"):
            return [whole]
        index = self._file("model.safetensors.index.json")
        names = set(_read_json(index)["weight_map"].values()) if index else ()
        return [shard for name in names if (shard := self._file(name))]

    def _file(self, filename: str) -> Path | None:
        if self.is_local:
            path = Path(self.name, filename)
            return path if path.is_file() else None
        try:
            return Path(
                hf_hub_download(
                    self.name,
                    filename,
                    revision=self.revision,
                    cache_dir=self.cache_dir,
                    token=self.token,
                )
            )
        except RemoteEntryNotFoundError:
            return None
        except (OSError, HFValidationError) as error:
            # Offline, the hub cannot tell a file that the model lacks from one not yet fetched.
            if isinstance(error, FileNotFoundError) and filename != "config.json":
                return None
            raise InputError(
                f"{self.name} is neither a folder nor a model that the Hugging Face hub will "
                f"give out. Check the name, the network and HF_TOKEN. ({error})"
            ) from error


def _sample(tensors: Any, name: str) -> str:
    view = tensors.get_slice(name)
    shape = view.get_shape()
    if len(shape) < 2:
        rows = [tensors.get_tensor(name)]
    else:
        rows = [view[i : i + 1] for i in (0, shape[0] // 2, shape[0] - 1)]
    data = b"".join(row.float().numpy().tobytes() for row in rows)
    return f"{name}{shape}{hashlib.sha256(data).hexdigest()}"


def _read_json(path: Path) -> dict[str, Any]:
    with _reading(path):
        return dict(json.loads(path.read_bytes()))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"Cannot read {path}. Download or copy it again. ({error})") from error
