"""Simple requests whose answers a program can check. They are model-written."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from editors.conversation import Conversation, Message, asking

REQUESTS = Path(__file__).with_name("requests.jsonl")
KINDS = {"instruction": "instructions", "json": "JSON", "tool": "tool calls", "yes": "says yes"}
# In the prompt, so that it works whatever the server's chat template and tool parser.
TOOL_PROMPT = (
    "Answer each request with a call to one of these functions, in JSON.\n"
    "flip_coins(count): Flip some coins.\n{name}({parameters}): {description}"
)
# Shown a schema and no example, a small model only copies the schema.
EXAMPLE_CALL = (
    Message("user", "Flip three coins."),
    Message("assistant", '{"name": "flip_coins", "arguments": {"count": 3}}'),
)

Request = Mapping[str, Any]


def read() -> list[Request]:
    return [json.loads(line) for line in REQUESTS.read_text(encoding="utf-8").splitlines()]


def conversation(request: Request) -> Conversation:
    if "tool" not in request:
        return asking(request["question"])
    tool = request["tool"]
    offer = TOOL_PROMPT.format_map(tool | {"parameters": ", ".join(tool["parameters"]["required"])})
    return (Message("system", offer), *EXAMPLE_CALL, *asking(request["question"]))


def is_followed(request: Request, answer: str) -> bool:
    if "pattern" in request:
        return bool(re.search(request["pattern"], answer))
    try:
        found, _ = json.JSONDecoder().raw_decode(answer, answer.index("{"))
    except ValueError:
        return False
    if "keys" in request:
        return set(request["keys"]) <= set(found)
    tool, arguments = request["tool"], found.get("arguments")
    return (
        found.get("name") == tool["name"]
        and isinstance(arguments, dict)
        and set(tool["parameters"]["required"]) <= set(arguments)
    )
