"""A small model that loads on first use, and that threads take turns with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any

from worldmodel.errors import ModelFailure

# Small enough that a short request does not wait long behind a large one.
BATCH_CHARACTERS = 3000
# transformers changes global state while it loads a model.
_LOADING = Lock()


class LocalModel(ABC):
    def __init__(self, name: str, device: str) -> None:
        self.name, self.device = name, device
        self._model: Any = None
        # One thread for all calls: each thread that runs torch would keep a pool of its own.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="worldmodel")

    @abstractmethod
    def load(self) -> Any: ...

    def in_batches[T](
        self, run: Callable[[Any, Sequence[T]], Any], items: Sequence[T], size: Callable[[T], int]
    ) -> list[Any]:
        """One result for each item. Items of a similar size go together, to save padding."""
        results: dict[int, Any] = {}
        for rows in _batches([size(item) for item in items]):
            batch = self._thread.submit(self._run, run, [items[row] for row in rows])
            results.update(zip(rows, batch.result(), strict=True))
        return [results[row] for row in range(len(items))]

    def _run[T](self, run: Callable[[Any, Sequence[T]], Any], batch: Sequence[T]) -> Any:
        if self._model is None:
            try:
                with _LOADING:
                    self._model = self.load()
            except (OSError, ValueError) as error:
                raise ModelFailure(
                    f"Cannot load the model {self.name}. Check the name, the network and the "
                    f"free space. ({error})"
                ) from error
        try:
            return run(self._model, batch)
        except RuntimeError as error:
            raise ModelFailure(f"The model {self.name} failed. Try again. ({error})") from error


def _batches(sizes: Sequence[int]) -> Iterator[list[int]]:
    rows: list[int] = []
    for row in sorted(range(len(sizes)), key=sizes.__getitem__):
        if rows and (len(rows) + 1) * max(sizes[row], 10) > BATCH_CHARACTERS:
            yield rows
            rows = []
        rows.append(row)
    if rows:
        yield rows
