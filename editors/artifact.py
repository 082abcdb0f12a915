"""The stored form of an editor or a detector: safetensors weights and a JSON manifest."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import safetensors.torch
import torch
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from editors.base import Editor, Fit
from editors.checkpoint import Checkpoint
from editors.destination import staged, writable
from editors.detector import Detector
from editors.errors import InputError
from editors.methods import METHODS, Role
from editors.sites import SITE_PATTERN, block, layer_of

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"


class ModelRecord(BaseModel):
    name: str
    revision: str | None
    fingerprint: str
    hidden_size: int
    layers: int


class DataRecord(BaseModel):
    files: dict[str, str]  # name -> SHA-256
    triples: int = 0
    labelled_answers: int = 0
    unlabelled_answers: int = 0
    training_questions: int
    validation_questions: int


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    method: str
    roles: list[Role] = Field(default=["editor"], min_length=1)
    model: ModelRecord
    sites: list[Annotated[str, Field(pattern=SITE_PATTERN)]] = Field(min_length=1)
    data: DataRecord
    seed: int
    validation: dict[str, FiniteFloat]
    weights_sha256: str


@dataclass(frozen=True)
class Artifact:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Artifact":
        path = folder / MANIFEST
        try:
            fields = json.loads(path.read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{folder} has format version {fields['format_version']}, and this release "
                    f"reads up to {FORMAT_VERSION}. Upgrade truthserve."
                )
            manifest = Manifest.model_validate(fields)
        except OSError as error:
            raise InputError(
                f"Cannot read {path}: {error.strerror}. Name a folder that `truthserve train` made."
            ) from error
        except (ValidationError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged; restore it or train again. ({error})") from error
        if manifest.method not in METHODS:
            raise InputError(f"{folder} uses the method {manifest.method!r}. Upgrade truthserve.")
        return cls(folder, manifest)

    @classmethod
    def save(
        cls,
        folder: Path,
        method: str,
        roles: Sequence[Role],
        fit: Fit,
        checkpoint: Checkpoint,
        data: DataRecord,
        seed: int,
    ) -> "Artifact":
        """Write all or nothing. An artifact already there moves to `.replaced` beside it."""
        weights = safetensors.torch.save({k: v.contiguous() for k, v in fit.tensors.items()})
        manifest = Manifest(
            method=method,
            roles=roles,
            model=ModelRecord(
                name=checkpoint.short_name if checkpoint.is_local else checkpoint.name,
                revision=checkpoint.commit,
                fingerprint=checkpoint.fingerprint,
                hidden_size=checkpoint.config["hidden_size"],
                layers=checkpoint.config["num_hidden_layers"],
            ),
            sites=fit.sites,
            data=data,
            seed=seed,
            validation={name: round(value, 4) for name, value in fit.metrics.items()},
            weights_sha256=hashlib.sha256(weights).hexdigest(),
        )
        check_destination(folder)
        with staged(folder) as new:
            new.mkdir()
            (new / WEIGHTS).write_bytes(weights)
            (new / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n")
            if (folder / MANIFEST).exists():
                replaced = folder.parent / ".replaced"
                replaced.mkdir(exist_ok=True)
                folder.rename(replaced / f"{folder.name}-{uuid.uuid4().hex[:8]}")
        return cls(folder, manifest)

    @property
    def roles(self) -> Sequence[Role]:
        return self.manifest.roles

    @property
    def streams(self) -> bool:
        return "detector" in self.roles and METHODS[self.manifest.method].detector.streams

    @property
    def adapts(self) -> bool:
        return "editor" in self.roles and METHODS[self.manifest.method].editor.adapts

    @property
    def digest(self) -> str:
        """Changes whenever its arithmetic does."""
        edit = self.manifest.model_dump_json(include={"method", "sites", "weights_sha256"})
        return hashlib.sha256(edit.encode()).hexdigest()

    def load(self) -> Editor:
        return METHODS[self.manifest.method].editor(self.manifest.sites, self._tensors())

    def load_detector(self) -> Detector:
        return METHODS[self.manifest.method].detector(self.manifest.sites, self._tensors())

    def _tensors(self) -> dict[str, torch.Tensor]:
        path = self.folder / WEIGHTS
        try:
            weights = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Copy it again.") from error
        if hashlib.sha256(weights).hexdigest() != self.manifest.weights_sha256:
            raise InputError(f"{path} does not match its manifest. Copy it again, or train again.")
        return safetensors.torch.load(weights)

    def check_fits(self, checkpoint: Checkpoint) -> None:
        """Refuse here what would otherwise crash a worker."""
        checkpoint.check_editable()
        trained_for = self.manifest.model
        width, layers = checkpoint.config["hidden_size"], checkpoint.config["num_hidden_layers"]
        if (width, layers) != (trained_for.hidden_size, trained_for.layers):
            raise InputError(
                f"{self.folder} does not fit {checkpoint.name}: it was trained for "
                f"{trained_for.name}, with {trained_for.layers} layers of width "
                f"{trained_for.hidden_size}, and this model has {layers} of width {width}. "
                f"Run `truthserve train {checkpoint.name}`."
            )
        try:
            if beyond := [site for site in self.manifest.sites if layer_of(site) >= layers]:
                raise IndexError(f"the model has no {beyond[0]}")
            if "editor" in self.roles:
                _try_editor(self.load(), width)
            if "detector" in self.roles:
                _try_detector(self.load_detector(), width)
        except (RuntimeError, LookupError, ValueError) as error:
            raise InputError(
                f"The weights in {self.folder} do not fit its manifest; train again. ({error})"
            ) from error


def _try_editor(editor: Editor, width: int) -> None:
    if editor.reads and editor.reads != block(layer_of(editor.reads)):
        raise KeyError(f"{editor.reads} cannot be read")
    control = editor.control(torch.ones(1, width), torch.ones(1, 1))
    for index, site in enumerate(editor.sites):
        too_early = editor.reads and layer_of(site) <= layer_of(editor.reads)
        if site == block(layer_of(site)) or too_early:
            raise KeyError(f"{site} cannot be edited")
        editor(torch.ones(1, width), index, control)


def _try_detector(detector: Detector, width: int) -> None:
    for site in detector.reads:
        if site != block(layer_of(site)):
            raise KeyError(f"{site} cannot be read")
    detector.risk(detector.read(torch.ones(len(detector.reads), 1, width)), [[0]])
    if steering := detector.steering():
        _try_editor(steering, width)


def check_destination(folder: Path) -> None:
    """Raise unless an artifact can be saved to `folder` without harming other files."""
    with writable(folder.parent, folder):
        occupied = folder.exists() and not (folder / MANIFEST).exists() and any(folder.iterdir())
    if occupied:
        raise InputError(f"{folder} holds files that are not an artifact. Choose another --out.")
