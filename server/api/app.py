"""Adds our routes and middleware to vLLM's app."""

from collections.abc import Sequence
from typing import Literal

from fastapi import FastAPI
from pydantic import BaseModel
from starlette.middleware import Middleware

from server.api.access import AccessMiddleware
from server.api.options import OptionsMiddleware
from server.api.resolve import Resolver


class EditorCard(BaseModel):
    id: str
    method: str
    default: bool
    metrics: dict[str, float]


class EditorList(BaseModel):
    object: Literal["list"] = "list"
    data: list[EditorCard]


def extend(app: FastAPI, resolver: Resolver, keys: Sequence[str], origins: Sequence[str]) -> None:
    lineup = resolver.lineup

    @app.get("/v1/editors")
    async def list_editors() -> EditorList:
        """The editors that `x-truth-editor` can name, with their validation figures."""
        return EditorList(
            data=[
                EditorCard(
                    id=name,
                    method=artifact.manifest.method,
                    default=name == lineup.default,
                    metrics=artifact.manifest.validation,
                )
                for name, artifact in lineup.editors.items()
            ]
        )

    # Innermost, so that vLLM's CORS layer answers preflights and marks our refusals too.
    app.user_middleware += [
        Middleware(AccessMiddleware, keys, origins),
        Middleware(OptionsMiddleware, resolver),
    ]
    # vLLM's SageMaker support may have built the stack already.
    app.middleware_stack = None
