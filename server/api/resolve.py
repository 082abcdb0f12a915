"""Works out a request's options: the body wins, then headers, a model alias, and the default."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from reprlib import repr as brief
from typing import Any, cast, get_args
from urllib.parse import unquote

from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import Headers

from editors.strength import AUTO, parse
from server.api.errors import Refusal
from server.lineup import Lineup
from server.options import EXTRA_ARGS_KEY, Options, RiskLevel
from server.settings import Settings
from worldmodel.inputs import NamespaceName

HEADER_PREFIX = "x-truth-"
HEADERS = {
    HEADER_PREFIX + key.replace("_", "-"): key
    for key in ("strength", "editor", "risk", "detector", "max_risk", "beliefs")
}
BODY_KEYS = (*HEADERS.values(), "from_token", "answer_only")
RETRY_STEP = 0.5
_NAMESPACE: TypeAdapter[str] = TypeAdapter(NamespaceName)

Given = tuple[str, Any]  # the name that the client used, and its value


@dataclass(frozen=True)
class Resolver:
    settings: Settings
    lineup: Lineup
    aliases: Collection[str]

    def resolve(self, path: str, headers: Headers, body: Mapping[str, Any]) -> Options | None:
        """None when no option is in force."""
        extra_args = body.get("vllm_xargs")
        if isinstance(extra_args, dict) and EXTRA_ARGS_KEY in extra_args:
            raise Refusal(
                f"vllm_xargs.{EXTRA_ARGS_KEY} is reserved. Use x-truth-strength.", "vllm_xargs"
            )
        given = _from_headers(headers) | _from_body(body.get("truth"))
        model = body.get("model")
        if "editor" in given or (isinstance(model, str) and model in self.aliases):
            given.setdefault("strength", (given.get("editor", ("model",))[0], 1.0))
        if not given and not self.settings.default_strength:
            return None
        given.setdefault("strength", ("strength", self.settings.default_strength))
        strength = self._strength(*given["strength"])
        editor = self._editor(*given["editor"]) if "editor" in given else self.lineup.default_editor
        if strength and editor is None:
            raise Refusal(self.lineup.advice["editor"], given["strength"][0], code="no_editor")
        if strength == AUTO and editor and not self.lineup.editors[editor].adapts:
            raise Refusal(
                f"The editor {editor} cannot set its own strength. Use a number, or an editor of "
                "the method tuned.",
                given["strength"][0],
            )
        if strength and body.get("use_beam_search"):
            raise Refusal(
                "Beam search cannot be steered. Turn it off, or set the strength to 0.",
                "use_beam_search",
            )
        from_token = _from_token(path, *given["from_token"]) if "from_token" in given else None
        answer_only = "answer_only" in given and _answer_only(*given["answer_only"], from_token)
        for key in ("max_risk", "detector"):
            if key in given:
                given.setdefault("risk", (given[key][0], "answer"))
        beliefs = _namespace(*given["beliefs"], from_token) if "beliefs" in given else None
        options = Options(strength, editor, from_token, answer_only, beliefs=beliefs)
        if "risk" not in given:
            return options
        risk = _risk(*given["risk"], body, from_token)
        name, wanted = given.get("detector", (given["risk"][0], None))
        return replace(
            options,
            risk=risk,
            detector=self.detector(name, wanted, risk == "tokens"),
            max_risk=_max_risk(*given["max_risk"]) if "max_risk" in given else None,
            retry_strength=self._more_than(strength) if editor else 0.0,
            offers_tools=_offers_tools(body),
        )

    def detector(self, name: str, value: Any, by_token: bool = False) -> str:
        """The one that the field `name` asks for, or the default for None."""
        detectors = self.lineup.detectors
        if not detectors:
            raise Refusal(self.lineup.advice["detector"], name, code="no_detector")
        if value is None:
            value = self.lineup.default_detector(by_token) or self.lineup.default_detector()
        if not isinstance(value, str) or value not in detectors:
            raise Refusal(
                f"There is no detector {brief(value)}. Use one of: {', '.join(detectors)}.",
                name,
                code="unknown_detector",
            )
        if by_token and not detectors[value].streams:
            raise Refusal(
                f"The detector {value} scores only whole answers. Ask for the risk 'answer', or "
                "use a detector of the method probe.",
                name,
            )
        return value

    def _strength(self, name: str, value: Any) -> float:
        with suppress(TypeError, ValueError, OverflowError):
            if self.settings.allows(strength := parse(value)):
                return strength
        raise Refusal(
            f"{name} asks for strength {brief(value)}. Use a number from "
            f"{self.settings.min_strength:g} to {self.settings.max_strength:g}"
            f"{', or auto' if self.settings.allows(AUTO) else ''}.",
            name,
        )

    def _more_than(self, strength: float) -> float:
        """The strength of a retry, or 0 if the operator allows none that is higher."""
        current = 0.0 if strength == AUTO else strength
        wanted = max(1.0, current + RETRY_STEP, self.settings.min_strength)
        allowed = min(wanted, self.settings.max_strength)
        return allowed if allowed > max(current, 0) else 0.0

    def _editor(self, name: str, value: Any) -> str:
        if not self.lineup.editors:
            raise Refusal(self.lineup.advice["editor"], name, code="no_editor")
        if not isinstance(value, str) or value not in self.lineup.editors:
            raise Refusal(
                f"There is no editor {brief(value)}. Use one of: {', '.join(self.lineup.editors)}.",
                name,
                code="unknown_editor",
            )
        return value


def _from_headers(headers: Headers) -> dict[str, Given]:
    given: dict[str, Given] = {}
    for name, value in headers.items():
        if not name.replace("_", "-").startswith(HEADER_PREFIX):
            continue
        if name not in HEADERS:
            raise Refusal(f"Unknown header {name}. Use one of: {', '.join(HEADERS)}.", name)
        if given.setdefault(HEADERS[name], (name, value)) != (name, value):
            raise Refusal(f"{name} is sent twice with different values. Send it once.", name)
    return given


def _from_body(truth: Any) -> dict[str, Given]:
    if truth is None:
        return {}
    if not isinstance(truth, dict):
        raise Refusal('truth must be an object, such as {"strength": 1}.', "truth")
    for key in truth:
        if key not in BODY_KEYS:
            raise Refusal(
                f"Unknown key {brief(key)} in truth. Use one of: {', '.join(BODY_KEYS)}.", "truth"
            )
    return {key: (f"truth.{key}", value) for key, value in truth.items() if value is not None}


def _risk(name: str, value: Any, body: Mapping[str, Any], from_token: int | None) -> RiskLevel:
    for key in ("use_beam_search", "background"):
        if body.get(key):
            raise Refusal(f"{name} does not work with {key}. Score the answer at /v1/risk.", key)
    if from_token is not None:
        raise Refusal(f"{name} does not work with from_token. Score the answer at /v1/risk.", name)
    if isinstance(value, str) and value.lower() in get_args(RiskLevel):
        return cast(RiskLevel, value.lower())
    raise Refusal(f"{name} is {brief(value)}. Use 'answer' or 'tokens'.", name)


def _max_risk(name: str, value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and 0 <= float(value) <= 1:
            return float(value)
    raise Refusal(f"{name} is {brief(value)}. Use a number from 0 to 1.", name)


def _namespace(name: str, value: Any, from_token: int | None) -> str:
    if from_token is not None:
        raise Refusal(f"{name} would move the tokens that from_token counts. Use one.", name)
    if name in HEADERS:
        # Starlette reads a header as Latin-1, and clients send UTF-8 or only percent escapes.
        value = unquote(value.encode("latin-1"))
    try:
        return _NAMESPACE.validate_python(value)
    except ValidationError:
        raise Refusal(f"{name} is {brief(value)}. Use the name of a namespace.", name) from None


def _offers_tools(body: Mapping[str, Any]) -> bool:
    """Whether an answer in JSON may be a tool call."""
    choice = body.get("tool_choice") or "auto"
    kind = choice.get("type") if isinstance(choice, dict) else choice
    answers_in_json = kind == "auto" and body.get("response_format")
    return bool(body.get("tools")) and kind not in ("none", "NONE") and not answers_in_json


def _answer_only(name: str, value: Any, from_token: int | None) -> bool:
    if not isinstance(value, bool) or (value and from_token is None):
        raise Refusal(f"{name} must be true or false, and needs truth.from_token.", name)
    return value


def _from_token(path: str, name: str, value: Any) -> int:
    if path != "/v1/completions":
        raise Refusal(f"{name} works only on /v1/completions.", name)
    if type(value) is not int or value < 0:
        raise Refusal(f"{name} is {brief(value)}. Use the index of a prompt token.", name)
    return value
