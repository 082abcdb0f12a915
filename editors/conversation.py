"""What comes before an answer."""

from typing import Literal, NamedTuple, get_args

Role = Literal["system", "developer", "user", "assistant", "tool"]
ROLES = get_args(Role)


class Message(NamedTuple):
    role: str
    content: str


Conversation = tuple[Message, ...]


def asking(question: str) -> Conversation:
    return (Message("user", question),)
