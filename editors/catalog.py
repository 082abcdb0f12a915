"""Finds the artifacts that belong to a model."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from editors.artifact import MANIFEST, Artifact
from editors.checkpoint import Checkpoint
from editors.methods import Role

SHIPPED = Path(__file__).parent / "shipped"


def model_folder(root: Path, checkpoint: Checkpoint) -> Path:
    """Where artifacts for this model go under `root`, one folder per method."""
    return root / f"{checkpoint.short_name}{_suffix(checkpoint)}"


def discover(checkpoint: Checkpoint, trained: Path) -> dict[str, Artifact]:
    """Artifacts made for exactly these weights, by name. The user's replace shipped ones."""
    found = {}
    for path in files(checkpoint, trained, f"[!.]*/{MANIFEST}"):
        artifact = Artifact.open(path.parent)
        if artifact.manifest.model.fingerprint == checkpoint.fingerprint:
            found[path.parent.name] = artifact
    return found


def files(checkpoint: Checkpoint, trained: Path, pattern: str) -> Iterator[Path]:
    """What matches in this model's folders: the shipped first, and the user's newest last."""
    for root in (SHIPPED, trained) if checkpoint.fingerprint else ():
        paths = root.glob(f"*{_suffix(checkpoint)}/{pattern}")
        yield from sorted(paths, key=lambda path: path.stat().st_mtime)


def open_named(name: str, folder: Path, role: Role) -> Artifact:
    """`folder` is an artifact, or the `--out` folder that training wrote it into."""
    inside = {path.parent.name: path.parent for path in folder.glob(f"[!.]*/{MANIFEST}")}
    if (folder / MANIFEST).exists() or not inside:
        return Artifact.open(folder)
    if name in inside:
        return Artifact.open(inside[name])
    artifacts = {key: Artifact.open(path) for key, path in inside.items()}
    fitting = {key: one for key, one in artifacts.items() if role in one.roles}
    return artifacts[best(fitting, role) or min(artifacts)]


def best(artifacts: Mapping[str, Artifact], role: Role) -> str | None:
    """The name of the one that did best on its validation questions."""
    figure = "mc2_gain" if role == "editor" else "auroc"
    scores = {name: one.manifest.validation.get(figure, 0.0) for name, one in artifacts.items()}
    return max(scores, key=scores.__getitem__, default=None)


def _suffix(checkpoint: Checkpoint) -> str:
    return f"-{checkpoint.fingerprint:.12}"
