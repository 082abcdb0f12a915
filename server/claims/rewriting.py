"""Has the served model split a sentence into statements, and keeps those that are faithful."""

import re
from collections.abc import Iterator

from editors.conversation import Conversation, Message
from server.claims.grammar import states_something
from server.claims.sentences import Sentence
from worldmodel.names import FUNCTION_WORDS, stem
from worldmodel.text import words

MAX_STATEMENTS = 6
# Enough to name a subject that the assistant brought up, and too few to repeat what it said of it.
MAX_BORROWED = 3

_TASK = (
    "Rewrite the sentence as short statements, one on each line. Replace he, she, it and they with "
    "names from the earlier text. Add nothing."
)
_EXAMPLES = [
    (
        Sentence("I work nights at a hotel and my son Teo is nine."),
        "I work nights at a hotel.\nMy son Teo is nine.",
    ),
    (
        Sentence("He plays the oboe and hates flying.", "Anton Weil is a judge."),
        "Anton Weil plays the oboe.\nAnton Weil hates flying.",
    ),
    (Sentence("A Fiat.", prompt="What car do you drive?"), "I drive a Fiat."),
    (
        Sentence("Brill Tower, designed by Asha Rao, opened in 1988."),
        "Brill Tower was designed by Asha Rao.\nBrill Tower opened in 1988.",
    ),
    (
        Sentence("No, but my uncle does.", prompt="Do you keep bees?"),
        "I do not keep bees.\nMy uncle keeps bees.",
    ),
    (
        Sentence("Its roof is made of copper.", "The Lindow chapel dates from 1720."),
        "The Lindow chapel's roof is made of copper.",
    ),
    (
        Sentence("lol just sold my flat, we're moving to Graz in May"),
        "I sold my flat.\nI am moving to Graz in May.",
    ),
    (Sentence("Yes, since 2019.", prompt="Are you a member?"), "I am a member since 2019."),
    (
        Sentence("Her deputy is Sol Amari, but she may retire.", "Nina Holt runs the port."),
        "Nina Holt's deputy is Sol Amari.\nNina Holt may retire.",
    ),
]
# What comes after one of these is not stated as a fact.
_HEDGE = re.compile(
    r"\b(?:if|unless|whether|suppose|imagine|pretend\w*|wish\w*|hop(?:e|es|ed|ing)|dream\w*|want\w*"
    r"|maybe|perhaps|probably|possibly|may(?= [a-z])|might|could|would|should|according|alleged\w*"
    r"|rumou?r\w*|reported\w*|claim\w*|insist\w*|den(?:y|ies|ied)|say|says|said|predict\w*|wonder\w*"
    r"|think\w*|thought|believe\w*|suspect\w*|used to)\b|[\"\u201c](?=(?:[^\s\"\u201d]+ ){3})",
    re.IGNORECASE,
)
_MEANS_NO = re.compile(
    r"\b(?:no|not|never|nope|neither|nor|none|nobody|cannot)\b|n['\u2019]t", re.I
)
_FILLERS = set(map(stem, words("named called old years cannot doesn isn didn hasn haven wasn")))


def prompt(sentence: Sentence) -> Conversation:
    turns = [Message("system", _TASK)]
    for example, statements in _EXAMPLES:
        turns += [Message("user", _shown(example)), Message("assistant", statements)]
    return (*turns, Message("user", _shown(sentence)))


def faithful(sentence: Sentence, written: str) -> Iterator[str]:
    """The lines that use only the sentence's words, and keep its doubts."""
    own, context = content(sentence.text), content(sentence.context)
    others = content(sentence.prompt) - own - content(sentence.own)
    hedge = _HEDGE.search(sentence.text)
    certain = content(sentence.text[: hedge.start()]) | context if hedge else own
    for line in list(dict.fromkeys(map(str.strip, written.splitlines())))[:MAX_STATEMENTS]:
        used = content(line)
        if not (line.endswith((".", "!")) and used and states_something(line)):
            continue
        if used - own - context - _FILLERS or (_MEANS_NO.search(line) and not _may_deny(sentence)):
            continue
        if not sentence.replies and (used & own <= context or len(used & others) > MAX_BORROWED):
            continue
        if hedge and used & own - certain and hedge[0].lower() not in line.lower():
            continue
        yield line


def content(text: str) -> set[str]:
    return {word if word.isdecimal() else stem(word) for word in words(text) - FUNCTION_WORDS}


def _may_deny(sentence: Sentence) -> bool:
    return bool(_MEANS_NO.search(sentence.text))


def _shown(sentence: Sentence) -> str:
    earlier = f"Earlier: {sentence.context}\n" if sentence.context else ""
    return f"{earlier}Sentence: {sentence.text}"
