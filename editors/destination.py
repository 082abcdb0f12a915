"""Where a result goes: checked before the slow work that makes it, and written whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from editors.errors import InputError

SCRATCH_PREFIX = ".writing-"


@contextmanager
def writable(folder: Path, destination: Path) -> Iterator[None]:
    """Makes `folder` and tries it. A failure, here or in the body, names `destination`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {destination}: {error.strerror}. Choose another --out."
        ) from error


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """A path for a file or a flat folder. If the body ends well, it becomes `destination`."""
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=SCRATCH_PREFIX) as scratch:
        path = Path(scratch, destination.name)
        yield path
        # Otherwise a power cut could keep the new name, and lose what it holds.
        for written in (*path.glob("*"), path):
            _flush(written)
        path.replace(destination)
    _flush(destination.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
