"""What makes two texts the same, and which words they share."""

import hashlib
import re
import unicodedata

_WORD = re.compile(r"\w+")
# Numbers keep their sign and punctuation: -1.5 is not 15.
_NAME = re.compile(r"\S*\d\S*|\b[^\W\d_a-z]\w*")
_PRESENT = {"am", "are", "be", "has", "have", "is"}
_PAST = set(
    _WORD.findall(
        "was were had did could ate bought came drank drove felt gave held kept knew made paid ran "
        "sang sold spoke taught thought took went wore wrote"
    )
)


def wording(text: str) -> bytes:
    """Equal for texts that differ only in case, spacing or a final full stop."""
    return digest(" ".join(_folded(text).split()).rstrip(". "))


def digest(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()


def words(text: str) -> set[str]:
    """Without case or accents."""
    if text.isascii():
        return set(_WORD.findall(text.lower()))
    bare = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return set(_WORD.findall("".join(bare).casefold()))


def may_be_same(one: str, other: str) -> bool:
    """Whether they share every name and number, and a tense. Entailment models blur those."""
    return _names_within(one, other) and _names_within(other, one) and tense(one) == tense(other)


def tense(text: str) -> str:
    found = words(text)
    if "will" in found:
        return "future"
    regular = any(word.endswith("ed") for word in found) and found.isdisjoint(_PRESENT)
    return "past" if regular or not found.isdisjoint(_PAST) else "present"


def _names_within(text: str, other: str) -> bool:
    known = words(other) | {"the", "a", "an", "it", "there"}
    known |= {name.rstrip(".,;:!?") for name in _NAME.findall(other.casefold())}
    return all(name.rstrip(".,;:!?").casefold() in known for name in _NAME.findall(text))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
