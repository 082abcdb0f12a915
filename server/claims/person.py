"""Names the speaker in a statement, so that it means the same to whoever reads it later."""

import re

from server.claims.grammar import IRREGULAR_PAST
from worldmodel.text import words

THE_USER = "the user"

_ADVERBS = (
    r"(?:(?:also|always|still|just|never|now|often|only|already|sometimes|no longer|\w+ly) )*"
)
_IRREGULAR = {"am": "is", "are": "is", "were": "was", "have": "has", "do": "does", "go": "goes"}
_IRREGULAR |= {"aren't": "isn't", "weren't": "wasn't", "haven't": "hasn't", "don't": "doesn't"}
_INFLECTED = re.compile(r"(?:[^e]ed|[aeiouy]\w*ing|'t|[^su]s)$")
_CLITICS = {"'m": " is", "'re": " is", "'ve": " has", "'ll": " will", "'d": " would"}
_UNCHANGED = IRREGULAR_PAST | words(
    "and or can cannot could may might must shall should will would"
)


def _pronouns(subjects: str, objects: str, possessives: str) -> re.Pattern[str]:
    return re.compile(
        rf"\b(?:(?P<subject>{subjects})(?:(?P<clitic>{'|'.join(_CLITICS)})"
        rf"| (?P<adverbs>{_ADVERBS})(?P<verb>[a-z]+(?:'t)?))"
        rf"|(?P<possessive>{possessives})|{objects})\b(?!-)"
    )


# The I of "Henry I" and of "type I" is a numeral, and "US" is a country.
_I = r"(?<!War )(?<![Tt]ype )(?<![Pp]hase )[Ii]"
FIRST_PERSON = _pronouns(f"{_I}|[Ww]e", "me|us|myself|ourselves", "[Mm]y|[Oo]ur")
SECOND_PERSON = _pronouns("[Yy]ou", "you|yourself", "[Yy]our")
_JOINED = re.compile(r"(?:(?:[Mm]y|[Oo]ur) )?\w+ and ")
_NAME_BEFORE = re.compile(r"\b(?!(?:If|When|Then|Now|And|But|So|Today|Yesterday) )[A-Z][a-z]+ $")


def naming(speaker: str, statement: str, pronouns: re.Pattern[str] = FIRST_PERSON) -> str:
    """With "Ann", "I love my cat" becomes "Ann loves Ann's cat"."""

    def named(match: re.Match[str]) -> str:
        before = statement[max(match.start() - 30, 0) : match.start()]
        is_title = match[0][0].isupper() and match["subject"] != "I" and before.strip()
        is_numeral = match["subject"] == "I" and not match["clitic"] and _is_numeral(before, match)
        if is_title or is_numeral:
            return match[0]
        if match["possessive"]:
            return f"{speaker}'s"
        if match["verb"] and _JOINED.fullmatch(before):
            return speaker + match[0][len(match["subject"]) :]
        if match["verb"]:
            return f"{speaker} {match['adverbs']}{_agreeing(match['verb'])}"
        return speaker + _CLITICS.get(match["clitic"], "")

    changed = pronouns.sub(named, statement)
    return changed[0].upper() + changed[1:] if pronouns.match(statement) else changed


def _is_numeral(before: str, match: re.Match[str]) -> bool:
    verb = match["verb"]
    could_be_third = verb in ("is", "has", "of") or _agreeing(verb) == verb
    return could_be_third and bool(_NAME_BEFORE.search(before))


def _agreeing(verb: str) -> str:
    if verb in _IRREGULAR:
        return _IRREGULAR[verb]
    if verb in _UNCHANGED or _INFLECTED.search(verb):
        return verb
    if re.search(r"[^aeiou]y$", verb):
        return f"{verb[:-1]}ies"
    return verb + ("es" if verb.endswith(("s", "sh", "ch", "x", "z")) else "s")
