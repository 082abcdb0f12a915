"""Checks where a result will go, before the slow work that makes it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from editors.errors import InputError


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
