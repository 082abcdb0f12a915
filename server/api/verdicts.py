"""Says in each route's own dialect that an answer was withheld, and what all attempts cost."""

from collections.abc import Sequence
from typing import Any

from server.report import ChoiceReport

Json = dict[str, Any]

PROMPT_KEYS = ("prompt_tokens", "input_tokens")
COMPLETION_KEYS = ("completion_tokens", "output_tokens")


def withhold(part: Json, refusal: str) -> None:
    """`part` is a choice, or the response or last event of a route that has none."""
    for key in ("logprobs", "token_ids"):
        if part.get(key):
            part[key] = None if key == "logprobs" else []
    if "index" in part:
        for key in ("message", "delta"):
            if key in part:
                part[key] |= {"content": None, "refusal": refusal}
    elif part.get("object") == "response":
        message = {"id": f"msg_{part['id']}", "type": "message", "role": "assistant"}
        content = [{"type": "refusal", "refusal": refusal}]
        part["output"] = [message | {"status": "incomplete", "content": content}]
        part |= {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}
    elif part.get("type") == "message":
        part |= {"content": [], "stop_reason": "refusal"}
    elif part.get("type") == "message_delta":
        part["delta"]["stop_reason"] = "refusal"


def charge(usage: Any, reports: Sequence[ChoiceReport]) -> None:
    """Adds the tokens that were computed and not sent."""
    if not (reports and isinstance(usage, dict)):
        return
    prompt, completion = map(sum, zip(*(report.unsent for report in reports), strict=True))
    extra = dict.fromkeys(PROMPT_KEYS, prompt) | dict.fromkeys(COMPLETION_KEYS, completion)
    extra["total_tokens"] = prompt + completion
    # Cohere's counts lie one level down.
    for counts in (usage, usage.get("billed_units") or {}, usage.get("tokens") or {}):
        for key in extra.keys() & counts.keys():
            counts[key] = (counts[key] or 0) + extra[key]
