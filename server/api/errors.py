import json
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from worldmodel import errors
from worldmodel.errors import BeliefError

_BELIEF_ERRORS: dict[type[BeliefError], tuple[int, str]] = {
    errors.Invalid: (400, "invalid_input"),
    errors.NotFound: (404, "not_found"),
    errors.Conflict: (409, "conflict"),
    errors.ModelFailure: (503, "judge_unavailable"),
    errors.StoreFailure: (503, "store_unavailable"),
    errors.DiskFull: (507, "disk_full"),
}
_FRAMEWORK_ERRORS = {
    400: ("invalid_input", "Send JSON in UTF-8."),
    404: ("not_found", "See /docs for the routes."),
    405: ("method_not_allowed", "See /docs for this route's methods."),
}


class Problem(BaseModel):
    message: str
    type: str
    param: str | None
    code: str


class ErrorBody(BaseModel):
    error: Problem


class Refusal(Exception):
    """A request that cannot be honoured. The message names the cause and the cure."""

    def __init__(
        self,
        message: str,
        param: str | None = None,
        *,
        code: str = "invalid_option",
        status: int = 400,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        kind = "invalid_request_error" if status < 500 else "server_error"
        kind = "rate_limit_error" if status == 429 else kind
        error = {"message": message, "type": kind, "param": param, "code": code}
        # In ASCII, since a message can quote half of a character, which UTF-8 cannot hold.
        self.response = Response(json.dumps({"error": error}), status, headers, "application/json")


def refusal_of(error: BeliefError, param: str | None = None) -> Refusal:
    status, code = _BELIEF_ERRORS[type(error)]
    return Refusal(str(error), error.field or param, code=code, status=status)


async def reshape(_: Request, error: HTTPException) -> Response:
    """FastAPI's own errors, which vLLM leaves as `{"detail"}`."""
    status = error.status_code
    code, cure = _FRAMEWORK_ERRORS.get(status, (str(status), ""))
    message = f"{error.detail}. {cure}".strip()
    return Refusal(message, code=code, status=status, headers=error.headers).response


class RefusingRoute(APIRoute):
    """Answers a `Refusal` or an invalid body in OpenAI's shape, naming the field at fault."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_refuse(request: Request) -> Response:
            try:
                return await handle(request)
            except Refusal as refusal:
                return refusal.response
            except BeliefError as error:
                return refusal_of(error).response
            except RequestValidationError as error:
                return _invalid(error.errors()[0]).response

        return handle_or_refuse


def _invalid(problem: Mapping[str, Any]) -> Refusal:
    path = () if problem["type"] == "json_invalid" else problem["loc"][1:]
    field = "".join(f"[{key}]" if isinstance(key, int) else f".{key!s:.40}" for key in path)[1:]
    message = problem["msg"].removeprefix("Value error, ")
    status, code = 400, "invalid_input"
    if problem["type"] == "too_long":
        status, code = 413, "too_many_items"
    elif problem["type"] == "string_too_long" or (
        problem["type"] == "less_than_equal" and field in ("depth", "limit")
    ):
        status = 422
    return Refusal(f"{field or 'The body'}: {message}.", field or None, code=code, status=status)
