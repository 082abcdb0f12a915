"""Keeps a limited key to its namespaces, its stored responses, and routes that show no other's."""

import re
import secrets

from server.api.errors import Refusal
from server.api.prompts import takes_prompts
from server.api.verdicts import Json
from server.grants import Grant, current_grant

# What is not named is closed, so that a route that vLLM adds opens nothing.
_ROUTES = re.compile(
    r"/v1/(models|editors|detectors|risk|(beliefs|namespaces|judges)(/.*)?)"
    r"|/(tokenize|detokenize|version|ping|docs|openapi\.json)",
    re.DOTALL,
)
_STORED_RESPONSE = re.compile(r"/v1/responses/([^/]+)(/cancel)?")


def is_limited() -> bool:
    return current_grant.get() is not None


def reaches(namespace: str) -> bool:
    grant = current_grant.get()
    return grant is None or grant.covers(namespace)


def require(namespace: str, param: str = "namespace") -> None:
    """The same whether or not the namespace exists."""
    if not reaches(namespace):
        raise Refusal(
            f"This key may not use the namespace {namespace!r:.220}. Name one of its own.",
            param,
            code="namespace_forbidden",
            status=403,
        )


def check_route(grant: Grant, method: str, path: str) -> None:
    if _ROUTES.fullmatch(path) or (method == "POST" and takes_prompts(path)):
        return
    stored = _STORED_RESPONSE.fullmatch(path)
    if stored is None:
        raise Refusal(
            "A key that is limited to namespaces may not use this route. Use an --api-key.",
            code="route_forbidden",
            status=403,
        )
    _check_own(grant, stored[1], "response_id")


def confine(path: str, body: Json) -> bool:
    """Returns whether it changed the body."""
    grant = current_grant.get()
    if grant is None or not (body and takes_prompts(path)):
        return False
    if (previous := body.get("previous_response_id")) is not None:
        _check_own(grant, previous, "previous_response_id")
    # The first names cache blocks outright, and the second would replace another's response.
    is_stored = path == "/v1/responses"
    for name in ("kv_transfer_params", *(["request_id"] if is_stored else [])):
        if body.get(name) is not None:
            raise Refusal(
                f"A key that is limited to namespaces may not set {name}. Leave it out.",
                name,
                code="field_forbidden",
                status=403,
            )
    if is_stored:
        body["request_id"] = _id_prefix(grant) + secrets.token_hex(8)
    return is_stored


def _id_prefix(grant: Grant) -> str:
    return f"resp_{grant.tag}"


def _check_own(grant: Grant, response_id: object, param: str) -> None:
    if not (isinstance(response_id, str) and response_id.startswith(_id_prefix(grant))):
        raise Refusal(
            "This key has stored no response with that id. Check the id.",
            param,
            code="not_found",
            status=404,
        )
