"""Keeps each finished piece of a long evaluation, so that a second run goes on from there."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any


class Journal:
    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, Lock()
        self.done: dict[str, Any] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError, TypeError):  # a line that a kill cut short
                key, value = json.loads(line)
                self.done[key] = value

    def get(self, work: object) -> Any:
        """`work` is everything that the result depends on, as JSON. None if it is not done."""
        return self.done.get(_key(work))

    def put(self, work: object, result: object) -> None:
        key = _key(work)
        with self.lock, self.path.open("a") as file:
            self.done[key] = result
            file.write("\n" + json.dumps([key, result]))

    def once(self, work: object, do: Callable[[], object]) -> Any:
        if self.get(work) is None:
            self.put(work, do())
        return self.get(work)


def _key(work: object) -> str:
    return hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:32]
