"""Finds the user's latest words in each route's own dialect, so that they can be rewritten."""

import re
from collections.abc import Iterator
from typing import Any

from server.api.errors import Refusal
from server.api.verdicts import Json
from server.grounding import MAX_PROMPTS, Prompt

_ROUTE = re.compile(
    r"/invocations|(/v1/(chat/completions|completions|responses|messages)|/cohere/v2/chat)"
    r"(/batch|/render|/count_tokens)?"
)
# In a plain prompt, a last paragraph shorter than this is only a cue, such as "Answer:".
SHORTEST_PARAGRAPH = 20


def takes_prompts(path: str) -> bool:
    return bool(_ROUTE.fullmatch(path))


def generates(path: str) -> bool:
    return not path.endswith(("/render", "/count_tokens"))


def prompts(path: str, body: Json) -> list[Prompt | None]:
    """One for each prompt of the request: None where the user says nothing. What is malformed is
    left for vLLM to refuse."""
    found = _prompts(path, body)
    if len(found) > MAX_PROMPTS:
        raise Refusal(
            f"Beliefs can ground {MAX_PROMPTS} prompts in one request. Split it.",
            code="too_many_items",
            status=413,
        )
    return found


def _prompts(path: str, body: Json) -> list[Prompt | None]:
    if path.startswith("/v1/responses"):
        given = body.get("input")
        return [Prompt(body, "input") if isinstance(given, str) else _in_chat(given)]
    if path.startswith("/v1/completions") or (path == "/invocations" and "messages" not in body):
        return list(_in_plain_text(body))
    given = body.get("messages")
    chats = given if path.endswith("/batch") and isinstance(given, list) else [given]
    return [_in_chat(chat) for chat in chats]


def _in_chat(messages: Any) -> Prompt | None:
    said: list[str] = []
    latest, before = None, 0
    for message in messages if isinstance(messages, list) else ():
        if isinstance(message, dict) and message.get("role") in ("user", "assistant"):
            texts = list(_texts(message))
            if texts and message["role"] == "user":
                latest, before = texts, len(said)
            said += ["\n".join(holder[key] for holder, key in texts)] if texts else []
    if latest is None:
        return None
    return Prompt(*latest[-1], earlier=tuple(said[:before]))


def _texts(message: Json) -> Iterator[tuple[Any, str | int]]:
    content = message.get("content")
    if isinstance(content, str):
        yield message, "content"
    for at, part in enumerate(content if isinstance(content, list) else ()):
        if isinstance(part, str):
            yield content, at
        elif isinstance(part, dict) and isinstance(part.get("text"), str):
            yield part, "text"


def _in_plain_text(body: Json) -> Iterator[Prompt]:
    given = body.get("prompt")
    places: list[tuple[Any, str | int]] = [(body, "prompt")]
    if isinstance(given, list):
        places = [(given, at) for at in range(len(given))]
    if body.get("prompt_embeds") or not all(
        isinstance(one, str) for one in (given if isinstance(given, list) else [given])
    ):
        raise Refusal("Beliefs need a prompt of text, not tokens or embeddings.", "prompt")
    if body.get("echo"):
        raise Refusal("echo would return the beliefs as part of the prompt. Turn it off.", "echo")
    for holder, key in places:
        gap = holder[key].rstrip()[:-SHORTEST_PARAGRAPH].rfind("\n\n")
        yield Prompt(holder, key, gap + 2 if gap >= 0 else 0)
