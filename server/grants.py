"""What each API key may reach."""

import secrets
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from urllib.parse import unquote

from editors.errors import InputError

# Also catches KEY=NAMESPACE, which would make a guessable name the key.
SHORTEST_KEY = 16


@dataclass
class Grant:
    """The namespaces of a limited key."""

    names: set[str] = field(default_factory=set)
    prefixes: tuple[str, ...] = ()
    # Marks the key's own blocks in the prefix cache, and its stored responses.
    tag: str = field(default_factory=lambda: secrets.token_hex(8))

    def covers(self, namespace: str) -> bool:
        return namespace in self.names or namespace.startswith(self.prefixes)


# None is a caller with no limits.
current_grant: ContextVar[Grant | None] = ContextVar("current_grant", default=None)
Keys = dict[str, Grant | None]


def read_keys(unlimited: Sequence[str], limited: Sequence[str]) -> Keys:
    """Each of `limited` is NAMESPACE=KEY. No message may quote one."""
    grants: dict[str, Grant] = {}
    for number, entry in enumerate(limited, 1):
        pattern, _, key = (part.strip() for part in entry.partition("="))
        where = f"--limited-key or TRUTHSERVE_LIMITED_KEY, entry {number}"
        if not pattern or "/" in unquote(pattern) or len(key) < SHORTEST_KEY:
            raise InputError(
                f"{where}: write NAMESPACE=KEY, with no slash in the namespace and at least "
                f"{SHORTEST_KEY} characters in the key."
            )
        if key in unlimited:
            raise InputError(f"{where}: it is also an --api-key, which has no limits. Use another.")
        grant = grants.setdefault(key, Grant())
        if pattern.endswith("*"):
            grant.prefixes += (unquote(pattern[:-1]),)
        else:
            grant.names.add(unquote(pattern))
    return {**dict.fromkeys(unlimited), **grants}
