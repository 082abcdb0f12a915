"""A chat message, as our own routes take it."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from editors.conversation import Role

# A constraint makes pydantic refuse half of an emoji, which no tokenizer can take.
Text = Annotated[str, Field(min_length=0)]


def _joined(content: Any) -> Any:
    if not isinstance(content, list):
        return "" if content is None else content
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise ValueError("only parts of text can be read")
    return "\n".join(part["text"] for part in content)


class Turn(BaseModel):
    role: Role
    content: Annotated[Text, BeforeValidator(_joined)] = ""
