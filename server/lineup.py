"""The editors and detectors that a server offers for its model."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from editors import catalog
from editors.artifact import Artifact
from editors.checkpoint import Checkpoint
from editors.errors import InputError
from editors.methods import Role
from editors.strength import AUTO
from server.settings import Settings


@dataclass(frozen=True)
class Lineup:
    editors: Mapping[str, Artifact]
    detectors: Mapping[str, Artifact]
    # What to tell someone who asks for one when there is none.
    advice: Mapping[Role, str]
    weights: str

    @classmethod
    def find(cls, settings: Settings, checkpoint: Checkpoint, altered_by: str | None) -> "Lineup":
        """`altered_by` is a flag that makes the served weights differ from the checkpoint's."""
        found = {} if altered_by else catalog.discover(checkpoint, settings.artifacts)
        offered: dict[Role, dict[str, Artifact]] = {}
        advice: dict[Role, str] = {}
        flags: dict[Role, list[str]] = {"editor": settings.editor, "detector": settings.detector}
        for role in flags:
            offered[role] = {name: one for name, one in found.items() if role in one.roles}
            offered[role] |= _named(role, flags[role])
            for artifact in offered[role].values():
                artifact.check_fits(checkpoint)
            advice[role] = _advice(role, settings, checkpoint, altered_by)
        if settings.default_strength and not offered["editor"]:
            raise InputError(f"--default-strength needs an editor. {advice['editor']}")
        default = catalog.best(offered["editor"], "editor")
        if settings.default_strength == AUTO and default and not offered["editor"][default].adapts:
            raise InputError(
                f"The default editor, {default}, cannot set its own strength. Give "
                "--default-strength a number, or run `truthserve train --method tuned`."
            )
        weights = f"{checkpoint.fingerprint or ''} {altered_by or ''}".strip()
        return cls(offered["editor"], offered["detector"], advice, weights)

    @property
    def default_editor(self) -> str | None:
        return catalog.best(self.editors, "editor")

    def default_detector(self, by_token: bool = False) -> str | None:
        able = {name: one for name, one in self.detectors.items() if one.streams or not by_token}
        return catalog.best(able, "detector")


def _named(role: Role, flags: list[str]) -> dict[str, Artifact]:
    named = {}
    for flag in flags:
        match = re.fullmatch(r"([A-Za-z0-9][\w.-]*)=(.+)", flag, re.ASCII)
        if not match:
            raise InputError(
                f"--{role} {flag}: write NAME=DIR, with a name of letters, digits, '.', '_' or '-'."
            )
        name, folder = match.groups()
        if name in named:
            raise InputError(f"--{role} names {name!r} twice. Give each {role} its own name.")
        artifact = named[name] = catalog.open_named(name, Path(folder).expanduser().resolve(), role)
        if role not in artifact.roles:
            raise InputError(
                f"--{role} {flag}: that holds no {role}. Use --{artifact.roles[0]} for it."
            )
    return named


def _advice(role: Role, settings: Settings, checkpoint: Checkpoint, altered_by: str | None) -> str:
    command = ["truthserve", "train", checkpoint.name]
    if checkpoint.revision:
        command += ["--revision", checkpoint.revision]
    if altered_by:
        return (
            f"With {altered_by}, no {role} is picked automatically. Run "
            f"`{shlex.join(command)} --out DIR`, and restart the server with --{role} NAME=DIR."
        )
    try:
        checkpoint.check_trainable()
    except InputError as error:
        return f"There is no {role}. {error}"
    if "home" in settings.model_fields_set:
        command += ["--home", str(settings.home)]
    return (
        f"No {role} has been trained for {checkpoint.name}. "
        f"Run `{shlex.join(command)}`, and restart the server."
    )
