"""Finds the artifacts that belong to a model."""

from collections.abc import Mapping
from pathlib import Path

from editors.artifact import MANIFEST, Artifact
from editors.checkpoint import Checkpoint

SHIPPED = Path(__file__).parent / "shipped"


def model_folder(root: Path, checkpoint: Checkpoint) -> Path:
    """Where artifacts for this model go under `root`, one folder per method."""
    return root / f"{checkpoint.short_name}{_suffix(checkpoint)}"


def discover(checkpoint: Checkpoint, trained: Path) -> dict[str, Artifact]:
    """Artifacts made for exactly these weights, by name. The user's replace shipped ones."""
    if checkpoint.fingerprint is None:
        return {}
    found = {}
    for root in (SHIPPED, trained):
        manifests = root.glob(f"*{_suffix(checkpoint)}/[!.]*/{MANIFEST}")
        for path in sorted(manifests, key=lambda path: path.stat().st_mtime):
            artifact = Artifact.open(path.parent)
            if artifact.manifest.model.fingerprint == checkpoint.fingerprint:
                found[path.parent.name] = artifact
    return found


def open_named(name: str, folder: Path) -> Artifact:
    """`folder` is an artifact, or the `--out` folder that training wrote it into."""
    inside = [path.parent for path in folder.glob(f"[!.]*/{MANIFEST}")]
    if (folder / MANIFEST).exists() or not inside:
        return Artifact.open(folder)
    return Artifact.open(inside[0] if len(inside) == 1 else folder / name)


def best(artifacts: Mapping[str, Artifact]) -> str | None:
    """The name of the one that gained most on its validation questions."""
    gains = {name: one.manifest.validation.get("mc2_gain", 0.0) for name, one in artifacts.items()}
    return max(gains, key=gains.__getitem__, default=None)


def _suffix(checkpoint: Checkpoint) -> str:
    return f"-{checkpoint.fingerprint:.12}"
