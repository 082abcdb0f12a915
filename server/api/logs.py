"""Keeps what clients send out of the log, where no deletion would reach it."""

import logging
import re
import traceback
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send

HIDDEN = "..."

_in_request: ContextVar[bool] = ContextVar("in_request", default=False)


class MarkingMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Never reset: uvicorn logs an exception after the app has returned, in the same task.
        _in_request.set(scope["type"] != "lifespan")
        await self.app(scope, receive, send)


def hide_queries(record: logging.LogRecord) -> bool:
    """A filter for uvicorn's access log."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            re.sub(r"(\?|/sources/).*", rf"\1{HIDDEN}", one) if isinstance(one, str) else one
            for one in record.args
        )
    return True


def hide_request_text() -> None:
    """Warnings and exceptions often quote the input that caused them."""
    make = logging.getLogRecordFactory()

    def make_hidden(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        if _in_request.get() and (record.levelno >= logging.WARNING or record.exc_info):
            _hide(record)
        return record

    logging.setLogRecordFactory(make_hidden)


def _hide(record: logging.LogRecord) -> None:
    if not isinstance(record.msg, str):
        record.msg = _hidden(record.msg)
    if isinstance(record.args, Mapping):
        record.args = {key: _hidden(value) for key, value in record.args.items()}
    elif record.args:
        record.args = tuple(map(_hidden, record.args))
    if record.exc_info and (error := record.exc_info[1]):
        record.exc_info, record.exc_text = None, _frames(error, set())


def _hidden(value: object) -> object:
    if isinstance(value, BaseException):
        return type(value).__name__
    return value if isinstance(value, int | float) else HIDDEN


def _frames(error: BaseException, seen: set[int]) -> str:
    """A traceback with each exception's type, and none of their messages."""
    seen.add(id(error))
    grouped = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    earlier = (error.__cause__ or error.__context__, *grouped)
    parts = [_frames(one, seen) for one in earlier if one and id(one) not in seen]
    frames = "".join(traceback.format_tb(error.__traceback__))
    return "\n".join([*parts, f"Traceback (most recent call last):\n{frames}{_hidden(error)}"])
