"""The editors that a server offers for its model."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from editors import catalog
from editors.artifact import Artifact
from editors.checkpoint import Checkpoint
from editors.errors import InputError
from server.settings import Settings


@dataclass(frozen=True)
class Lineup:
    editors: Mapping[str, Artifact]
    default: str | None
    # What to tell someone who asks for steering when there are no editors.
    advice: str

    @classmethod
    def find(cls, settings: Settings, checkpoint: Checkpoint, altered_by: str | None) -> "Lineup":
        """`altered_by` is a flag that makes the served weights differ from the checkpoint's."""
        editors = {} if altered_by else catalog.discover(checkpoint, settings.artifacts)
        editors |= _named(settings.editor)
        for artifact in editors.values():
            artifact.check_fits(checkpoint)
        advice = "" if editors else _advice(settings, checkpoint, altered_by)
        if settings.default_strength and not editors:
            raise InputError(f"--default-strength needs an editor. {advice}")
        return cls(editors, catalog.best(editors), advice)


def _named(flags: list[str]) -> dict[str, Artifact]:
    named = {}
    for flag in flags:
        match = re.fullmatch(r"([A-Za-z0-9][\w.-]*)=(.+)", flag, re.ASCII)
        if not match:
            raise InputError(
                f"--editor {flag}: write NAME=DIR, with a name of letters, digits, '.', '_' or '-'."
            )
        name, folder = match.groups()
        if name in named:
            raise InputError(f"--editor names {name!r} twice. Give each editor its own name.")
        named[name] = catalog.open_named(name, Path(folder).expanduser().resolve())
    return named


def _advice(settings: Settings, checkpoint: Checkpoint, altered_by: str | None) -> str:
    command = ["truthserve", "train", checkpoint.name]
    if checkpoint.revision:
        command += ["--revision", checkpoint.revision]
    if altered_by:
        return (
            f"With {altered_by}, no editor is picked automatically. Run "
            f"`{shlex.join(command)} --out DIR`, and restart the server with --editor NAME=DIR."
        )
    try:
        checkpoint.check_trainable()
    except InputError as error:
        return f"There is no editor. {error}"
    if "home" in settings.model_fields_set:
        command += ["--home", str(settings.home)]
    return (
        f"No editor has been trained for {checkpoint.name}. "
        f"Run `{shlex.join(command)}`, and restart the server."
    )
