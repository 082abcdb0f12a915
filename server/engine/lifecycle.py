"""How the server reports its health, and how it stops."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI
from vllm.engine.protocol import EngineClient
from vllm.logger import init_logger
from vllm.v1.engine.exceptions import EngineDeadError

# For an idle engine to free its devices before it is killed.
ENGINE_EXIT_SECONDS = 10

logger = init_logger("vllm.truthserve")


class Pulse:
    """Takes the place of the engine's `check_health`, which passes an engine that hangs."""

    def __init__(self, engine: EngineClient, patience: float) -> None:
        self.engine, self.patience = engine, patience
        self.stock_check, engine.check_health = engine.check_health, self.check
        self.asking: asyncio.Task[None] | None = None
        self.asked_at = 0.0

    async def check(self) -> None:
        """Never waits for the engine, since one step of a healthy one can take many seconds."""
        await self.stock_check()
        if self.asking is None or self.asking.done():
            self.asking, self.asked_at = asyncio.create_task(self._ask()), time.monotonic()
        elif time.monotonic() - self.asked_at > self.patience:
            raise EngineDeadError

    async def _ask(self) -> None:
        # Any call that the engine answers between steps will do. Its death is reported elsewhere.
        await asyncio.gather(self.engine.is_sleeping(), return_exceptions=True)


class Lifecycle:
    """On a signal vLLM stops the engine first, which fails any request that needs it again: a
    retry, a second pass for risk, a judge's question. Here the HTTP server drains first."""

    def __init__(self, serve_http: Callable[..., Awaitable[Any]], drain_seconds: int) -> None:
        self.serve_http, self.drain_seconds = serve_http, drain_seconds
        self.told_to_stop = self.engine_died = False

    async def serve(self, app: FastAPI, **options: Any) -> Any:
        engine, loop = app.state.engine_client, asyncio.get_running_loop()
        # Runs after vLLM has set its own handlers, which it does before it first waits.
        loop.call_soon(self._take_signals, app)
        rest = await self.serve_http(app, timeout_graceful_shutdown=self.drain_seconds, **options)
        self.engine_died = engine.errored and not self.told_to_stop
        # Blocks the loop, or vLLM's reader of outputs could wake and log this as a crash.
        engine.shutdown(timeout=ENGINE_EXIT_SECONDS)
        return rest

    def _take_signals(self, app: FastAPI) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop, app.state.server)

    def _stop(self, server: Any) -> None:
        if self.told_to_stop:
            server.force_exit = True
        else:
            logger.info("Finishing open requests, for at most %d s.", self.drain_seconds)
        self.told_to_stop = server.should_exit = True
