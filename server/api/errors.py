from collections.abc import Mapping

from starlette.responses import JSONResponse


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
