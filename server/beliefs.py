"""The server's world model. All its work happens on threads, off the event loop."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from threading import Lock

from editors.errors import InputError
from server import metrics
from server.claims.extraction import Write
from server.settings import Settings
from worldmodel import BeliefError, World
from worldmodel.embedding import DEFAULT_EMBEDDER, SentenceEmbedder
from worldmodel.judges.calibration import Calibration
from worldmodel.judges.entailment import Entailment
from worldmodel.judges.panel import Panel


def open_world(settings: Settings, panel: Panel | None = None) -> World:
    embedder = SentenceEmbedder(settings.embedder or DEFAULT_EMBEDDER, settings.belief_device)
    panel = panel or Panel(entailment=Entailment(settings.belief_device))
    return World(settings.database, panel, embedder)


@contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except BeliefError as error:
        raise InputError(str(error)) from error


class Beliefs:
    write: Write  # the served model, once the engine has started

    def __init__(self, settings: Settings, calibration: Calibration) -> None:
        """A server that is never asked about beliefs makes no file, and loads no model for them."""
        self.settings = settings
        self.panel = Panel(calibration=calibration, entailment=Entailment(settings.belief_device))
        self._world: World | None = None
        self._opening = Lock()
        # Apart, so that calls that wait for a model or for another write cannot hold up reads.
        self._waiting = ThreadPoolExecutor(64, "beliefs-waiting")
        self._quick = ThreadPoolExecutor(8, "beliefs")
        if settings.db or settings.database.exists():
            self._open()

    async def read[T](self, work: Callable[[World], T]) -> T:
        return await self._on(self._quick, work)

    async def call[T](self, work: Callable[[World], T]) -> T:
        return await self._on(self._waiting, work)

    async def change[T](self, work: Callable[[World], T]) -> T:
        result = await self.call(work)
        metrics.BELIEF_WRITES.inc()
        return result

    async def _on[T](self, threads: ThreadPoolExecutor, work: Callable[[World], T]) -> T:
        # The caller's grant goes along, for the route's checks and the judges' cache salt.
        working = threads.submit(copy_context().run, lambda: work(self._open()))
        return await asyncio.wrap_future(working)

    def close(self) -> None:
        for threads in (self._waiting, self._quick):
            threads.shutdown(wait=False, cancel_futures=True)
        if self._world:
            self._world.close()

    def _open(self) -> World:
        with self._opening:
            self._world = self._world or open_world(self.settings, self.panel)
            return self._world
