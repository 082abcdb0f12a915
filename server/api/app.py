"""Adds our routes and middleware to vLLM's app."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from fastapi import FastAPI
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware

from editors.artifact import Artifact
from editors.chat import Chat
from server.api import beliefs, errors, logs, playground, risk
from server.api.access import AccessMiddleware
from server.api.options import OptionsMiddleware
from server.api.resolve import Resolver
from server.beliefs import Beliefs
from server.grants import Keys
from server.grounding import Grounder


class Card(BaseModel):
    id: str
    method: str
    default: bool
    metrics: dict[str, float]
    digest: str  # changes whenever its arithmetic does
    auto: bool  # whether it takes the strength `auto`


class CardList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Card]
    weights: str  # tells apart the models that one name has served


def extend(
    app: FastAPI,
    resolver: Resolver,
    held: Beliefs,
    chat: Callable[[], Chat],
    keys: Keys,
    origins: Sequence[str],
) -> None:
    lineup = resolver.lineup

    @app.get("/v1/editors")
    async def list_editors() -> CardList:
        """The editors that `x-truth-editor` can name, with their validation figures."""
        return _cards(lineup.editors, lineup.default_editor, lineup.weights)

    @app.get("/v1/detectors")
    async def list_detectors() -> CardList:
        """The detectors that `x-truth-detector` can name, with their validation figures."""
        return _cards(lineup.detectors, lineup.default_detector(), lineup.weights)

    app.include_router(risk.router(resolver))
    app.include_router(beliefs.router(held))
    app.include_router(playground.router())
    app.exception_handler(HTTPException)(errors.reshape)
    logging.getLogger("uvicorn.access").addFilter(logs.hide_queries)
    # Innermost, so that vLLM's CORS layer answers preflights and marks our refusals too.
    app.user_middleware += [
        Middleware(logs.MarkingMiddleware),
        Middleware(AccessMiddleware, keys, origins),
        Middleware(OptionsMiddleware, resolver, Grounder(held, chat)),
    ]
    # vLLM's SageMaker support may have built the stack already.
    _keep_http_metrics(app)
    app.middleware_stack = None


def _keep_http_metrics(app: FastAPI) -> None:
    """Built a second time, vLLM's metrics layer finds its names taken, and counts nothing."""
    layer: object = app.middleware_stack
    while layer := getattr(layer, "app", None):
        if counters := getattr(layer, "instrumentations", None):
            for one in app.user_middleware:
                if one.cls is type(layer):  # type: ignore[comparison-overlap,unused-ignore]
                    one.kwargs["instrumentations"] = counters
            return


def _cards(artifacts: Mapping[str, Artifact], default: str | None, weights: str) -> CardList:
    return CardList(
        weights=weights,
        data=[
            Card(
                id=name,
                method=artifact.manifest.method,
                default=name == default,
                metrics=artifact.manifest.validation,
                digest=artifact.digest,
                auto=artifact.adapts,
            )
            for name, artifact in artifacts.items()
        ],
    )
