from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.responses import JSONResponse, Response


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
        error = {"message": message, "type": "invalid_request_error", "param": param, "code": code}
        self.response = JSONResponse({"error": error}, status, headers)


class RefusingRoute(APIRoute):
    """Answers a `Refusal` or an invalid body in OpenAI's shape, naming the field at fault."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_refuse(request: Request) -> Response:
            try:
                return await handle(request)
            except Refusal as refusal:
                return refusal.response
            except RequestValidationError as error:
                return _invalid(error.errors()[0]).response

        return handle_or_refuse


def _invalid(problem: Mapping[str, Any]) -> Refusal:
    path = () if problem["type"] == "json_invalid" else problem["loc"][1:]
    field = "".join(f"[{key}]" if isinstance(key, int) else f".{key!s:.40}" for key in path)[1:]
    message = problem["msg"].removeprefix("Value error, ")
    return Refusal(f"{field or 'The body'}: {message}.", field or None, code="invalid_input")
