"""Finds the parts of an answer that claim something, so that a detector scores only those.

An answer with no claim is never withheld, so the patterns list what is *not* a claim, and whatever
they do not recognise is one.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

Span = tuple[int, int]  # character offsets, end exclusive
Reason = Literal["empty", "reasoning", "code", "tool_call", "refusal", "small_talk"]

_MOST_TELLING: Sequence[Reason] = ("tool_call", "refusal", "code", "small_talk", "reasoning")
# Longer clauses and lines match no pattern, which keeps the time linear.
_LONGEST = 240
# What each opener starts, and its closer if it has one.
_BLOCKS: dict[str, tuple[Reason, str]] = {
    "<think>": ("reasoning", "</think>"),
    "[THINK]": ("reasoning", "[/THINK]"),
    "<tool_call>": ("tool_call", "</tool_call>"),
    "[TOOL_CALLS]": ("tool_call", ""),
    "<|python_tag|>": ("tool_call", ""),
}
OPENERS = tuple(_BLOCKS)
MARKERS = (*OPENERS, *(closer for _, closer in _BLOCKS.values() if closer))


def _phrases(table: str) -> re.Pattern[str]:
    """One alternative per line; an indented line continues the one above."""
    return re.compile("|".join(table.strip().replace("\n    ", "").splitlines()))


# Clauses are matched whole, as lower-case words. A free word may name a topic, but may not start a
# guess (_ANY) nor, outside an embedded question, a statement (_WORD).
_WH = "(?:who|what|when|where|which|how|whether|if)"
_AUX = "(?:is|are|was|were|has|had|does|did|will)"
_ANY = r"(?: (?!(?:maybe|perhaps|probably|likely|think|believe|guess|except|besides|than)\b)\S+)"
_WORD = rf"(?:(?! (?:{_AUX}|{_WH}|why|it's|that(?= (?!request|question|topic|for)\w))\b){_ANY})"
_TOPIC = (
    rf"(?:(?: about| on)? (?:{_WH}{_ANY}{{0,12}}|why)"
    rf"| (?:about|on|to|for|with|regarding){_WORD}{{1,12}})?"
)
_AI = r"(?:an?|your)(?: (?:helpful|large|virtual|ai))* (?:ai|assistant|language model|chatbot)"
_MADE = r"(?:created|developed|trained|made) by(?: \w+){1,2}"
_REFUSAL = _phrases(rf"""
i (?:really )?don't (?:really )?(?:know|recall|remember|understand)
    (?: that| this| it| (?:the|your) (?:answer|question))?(?: exactly)?{_TOPIC}
(?:i'm )?(?:not (?:\w+ly |quite )?(?:sure|certain|familiar)|unsure)
    (?: i understand(?: \w+ question)?)?{_TOPIC}
(?:i have )?no (?:comment|idea|clue){_TOPIC}|as {_AI}(?: {_MADE})?
i (?:have no|don't have){_WORD}{{0,3}} (?:access|information|data|ability|opinions?|knowledge
    |answer|feelings|context){_TOPIC}
(?:i can't|i won't|i'm (?:unable|not able) to) (?:help(?! \w+ing)|assist|answer|provide|comply|give
    |fulfill?|discuss|share|access|browse|predict|verify|comment|do that)
    (?:{_WORD}{{1,12}}|{_TOPIC})
i can't (?:say|tell)(?: you)?{_TOPIC}|i'(?:ll|d) (?:have|need) to look (?:\w+ up|into \w+)
(?:i(?:'d)? (?:recommend|suggest) |you (?:can|could|should|m\w+ want to) |it's best to )?
    (?:check|consult|refer)(?:ing)?{_WORD}{{0,4}} (?:(?:web)?sites?|sources?|professional|expert
    |doctor|lawyer|online|elsewhere|app|news)(?: for{_WORD}{{1,6}})?
no (?:lo )?s[eé]|je ne sais pas|(?:ich weiss(?: es)?|das weiss ich) nicht|我?不知道
""")
_SMALL_TALK = _phrases(rf"""
(?:hi|hello|hey|greetings|good (?:morning|afternoon|evening|night)|(?:good)?bye)(?: there| again)?
sure(?: thing)?|certainly|of course|ok(?:ay)?|well|oh|hm+|unfortunately|no problem|good luck
(?:thanks|thank you)(?: (?:so|very) much)?(?: for (?:asking|(?:your|the) \w+))?|you're welcome
(?:(?:i'm )?(?:so |very |really )?sorry|i apologi[sz]e|(?:my )?apologies)
    (?: (?:for|about|to hear) (?:that|(?:the|any|my) \w+))?
my pleasure|take care|see you(?: later| soon)?|have a (?:nice|good|great|wonderful) (?:day|one)
(?:that's |what )?(?:an? )?(?:great|good|interesting|excellent|tough) question|best regards
i'm (?:doing )?(?:well|fine|good|great)|(?:it's )?(?:nice|good|great) to (?:meet|see) you
(?:(?:i'm |i'd be |i'll be )?(?:happy|glad|here|ready) to|i can) (?:help|assist)(?: you)?{_TOPIC}
(?:just )?(?:let me know|(?:feel free|don't hesitate) to (?:ask|reach out)){_TOPIC}
if you (?:have|need){_WORD}{{0,3}} (?:questions|help|assistance|else)|(?:i )?hope \w+ helps
(?:provide|give me|tell me|i need) more(?: details?| context| information)?{_TOPIC}
(?:clarify|specify|rephrase)(?: (?:your|the) (?:question|request))?{_TOPIC}
i'm {_AI}(?: {_MADE})?(?: (?:here|designed) to (?:help|assist)(?: you)?)?|my name is \w+
i'm (?:qwen|llama|claude|chatgpt|gemma|mistral|smollm)
hola|buen[oa]s (?:días|tardes|noches)|gracias|adiós|lo siento|bonjour|bonsoir|salut|merci|désolé
au revoir|hallo|guten (?:tag|morgen|abend)|danke|tschüss|你好|您好|谢谢|再见|抱歉|对不起
""")
# "Created by Meta" is an answer by itself, and an introduction only after "I'm ...".
_APPOSITION = re.compile(rf"{_AI}(?: {_MADE})?|{_MADE}")
# "Is it Paris?" and "Did you know that ...?" offer an answer, so they are left out.
_QUESTION = _phrases(rf"""
what|(?:how|what) about you|you|anything else|is there (?:anything|something){_ANY}{{0,12}}
{_WH}(?:'s|(?: \w+){{0,3}} (?:{_AUX}|do|can|may|would|should))(?! you know){_WORD}{{1,12}}
(?:can|could|would|do|are|may|shall) (?:you|i)(?! know| aware| reali[sz]e){_WORD}{{1,12}}{_TOPIC}
cómo estás|qué tal|(?:comment )?ça va|comment allez vous|wie geht(?:'s| es dir| es ihnen)|你好吗
""")
_LEAD_IN = _phrases(rf"""
(?:here|below)(?:'s| is| are)(?: how)?{_WORD}{{0,12}}
(?:here|below)(?:'s| is){_WORD}{{0,5}} (?:function|script|code|program|query|example){_ANY}{{0,16}}
(?:you can )?(?:use|try|run) (?:this|the following)(?: \w+){{0,2}}|for example|example(?: usage)?
""")
_CONTRACTIONS = {"i am": "i'm", "do not": "don't", "cannot": "can't", "will not": "won't"}
_CONTRACTIONS |= {"i will": "i'll", "i would": "i'd", "it is best": "it's best"}
_CONTRACTIONS |= {"that is a": "that's a", "you are": "you're"}
_LONG_FORM = re.compile(rf"\b(?:{'|'.join(_CONTRACTIONS)})\b")
_CLAUSE_END = re.compile(
    r"[,;:()=\u2013\u2014\u2026\uff0c\uff1a\uff1b]|\.\.|--|\s-\s"
    r"|\b(?:and|but|however|although|though|because|since|while|so(?= i\b| it\b| the\b))\b"
)
_SENTENCE_END = re.compile(r"""(?<![.!?])[.!?]+["'\u201d\u2019)*]*(?=\s)|[。\uff01\uff1f]+[」”]?""")
_ABBREVIATION = re.compile(
    r"(?:\b(?:[A-Z]|[a-z]\.[a-z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Gen|Inc|Ltd|Co|Ph\.D|vs?|ca?|approx"
    r"|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)|^\s*\d{1,2})\.$"
)
# These two also end sentences, so what follows decides.
_RUNS_ON = re.compile(r"\W?No\. \d|etc\. [a-z]")
_CODE = _phrases(r"""
(?:async )?def \w+\(.*\)(?: -> [^:]+)?:.*|class \w+(?:\(.*\):|:| \{)|for [\w, ]+ in \S+[(\[].*:
import [a-z_][\w.]*(?: as \w+)?;?|from [\w.]+ import [\w*]+(?:, \w+)*|#include ?[<"].*|#!/.*
(?:print|printf|console\.log)\([^()]*(?:\([^()]*\)[^()]*)*\);?|(?:const|let|var) \w+ = .*[;{\[]
(?:function|int|void|public|static|if|for|while)\b[\w *]*\(.*\) ?\{.*|int main\(.*\)
(?:SELECT \S+(?:, \S+)* )?FROM [a-z_]+(?: [A-Z]{2}.*)?;?
(?:INSERT INTO|CREATE TABLE) \w+ ?(?:\(|VAL).*
(?:\$ )?(?:sudo )?(?:(?:pip|npm|apt|apt-get|brew) install|git (?:clone|commit|push|checkout)
    |(?:ls|rm|grep|curl|tar|mkdir) -\w+)(?: (?!(?:is|the|a|an|all|to|will)\b)\S+){0,5}(?<!\w\.)
<!(?:DOCTYPE|doctype) html>.*|<(?:html|head|body|div|script|style|form)\b.*>
""")
# Code only beside a line of _CODE: alone, "x = 4" is a claim.
_MAYBE_CODE = _phrases(r"""
[\w.\[\]]+ [-+*/]?= .*|[\w.]+\(.*\);?|[{}()\[\];]+|<.*>|(?:#|//) .*|.*[;{]
(?:if|elif|else|for|while|try|except|with)\b.*:|(?:return|SELECT|FROM|WHERE|ORDER BY|GROUP BY)\b.*
""")
_INDENTED = re.compile(r"\s+(?![-*] |\d+\. |[A-Z][a-z]* [a-z])\S")


@dataclass(frozen=True)
class Claims:
    # One per sentence, list item or line that claims something, in order.
    spans: Sequence[Span]
    # Set exactly when there are no spans.
    reason: Reason | None


class Markup:
    """Follows a text as it is streamed."""

    def __init__(self) -> None:
        self._inside: Reason | None = None
        self._closer = ""
        self._fence_line = False  # on the line that opened a code block
        # The last characters since the line's indent or the last marker.
        self._tail = ""

    def feed(self, piece: str) -> bool:
        """False when any of the piece is inside markup or completes a marker."""
        steps = [self._step(char) for char in piece]
        return self._inside is None and not any(kind for kind, _ in steps)

    def _step(self, char: str) -> tuple[Reason | None, str]:
        """The markup that this character is in, and the marker it completes outside a block."""
        before = self._tail
        tail = (before + char)[-32:]
        tail = self._tail = "" if char == "\n" else tail if self._fence_line else tail.lstrip()
        if inside := self._inside:
            closer = self._closer
            if self._fence_line and tail == closer[0]:
                # A longer fence needs a longer closer, so that it can hold shorter ones.
                self._closer, self._tail, closed = (closer + char)[:16], "", False
            elif inside == "code" and not self._fence_line:
                # A fence in the middle of a line of code is part of that code.
                closed = tail == closer or (char == "\n" and before.rstrip().endswith(closer))
            else:
                closed = bool(closer) and tail.endswith(closer)
            self._fence_line &= not closed and char != "\n"
            if closed:
                self._inside, self._tail = None, ""
            return inside, ""
        # A fence must start its line, or prose that mentions one would hide all that follows.
        if tail in ("```", "~~~"):
            self._inside, self._closer, self._tail = "code", tail, ""
            self._fence_line = True
            return "code", tail
        if char in ">]":
            for opener, (kind, closer) in _BLOCKS.items():
                if tail.endswith(opener):
                    self._inside, self._closer, self._tail = kind, closer, ""
                    return kind, opener
                if kind == "reasoning" and tail.endswith(closer):
                    self._tail = ""
                    return kind, closer
        return None, ""


def find_claims(text: str, also: re.Pattern[str] | None = None) -> Claims:
    """A sentence in which `also` is found counts as one, whatever it looks like."""
    prose, kinds = blank_markup(text)
    # These open many answers, but with nothing after them they mean yes.
    means_yes = prose.strip().casefold().rstrip(".!") in ("certainly", "of course")
    spans: list[Span] = []
    for start, line, is_code in _lines(prose):
        if is_code:
            kinds.add("code")
            continue
        for offset, sentence in _sentences(line):
            if (found := _judge(sentence)) is None or means_yes or (also and also.search(sentence)):
                spans.append((start + offset, start + offset + len(sentence)))
            else:
                kinds |= found
    return Claims(spans, None if spans else next((k for k in _MOST_TELLING if k in kinds), "empty"))


def blank_markup(text: str) -> tuple[str, set[Reason]]:
    """The text with newlines in place of its markup, so that offsets hold, and the kinds found."""
    markup, chars = Markup(), list(text)
    kinds: set[Reason] = set()
    for end, char in enumerate(text, 1):
        kind, marker = markup._step(char)
        if kind is None:
            continue
        start = end - max(len(marker), 1)
        # A chat template may have opened the reasoning in the prompt.
        if kind == "reasoning" and marker not in _BLOCKS and kind not in kinds:
            start, kinds = 0, set()
        chars[start:end] = "\n" * (end - start)
        kinds.add(kind)
    return "".join(chars), kinds


def _lines(prose: str) -> Iterator[tuple[int, str, bool]]:
    """Each line's offset and text, and whether it is unfenced code."""
    rows, in_code = [], False
    for match in re.finditer(r"[^\n]+", prose):
        if line := match[0].strip():
            short = len(line) <= _LONGEST
            plain = short and bool(_CODE.fullmatch(line))
            maybe = plain or (short and bool(_MAYBE_CODE.fullmatch(line)))
            maybe = maybe or (in_code and bool(_INDENTED.match(match[0])))
            in_code = plain or (in_code and maybe)
            rows.append((match.start(), match[0], plain, maybe))
    for _, group in groupby(rows, key=lambda row: row[3]):
        run = list(group)
        is_code = any(plain for _, _, plain, _ in run)
        yield from ((start, line, is_code) for start, line, _, _ in run)


def _sentences(line: str) -> Iterator[tuple[int, str]]:
    start = 0
    for end in [*(match.end() for match in _SENTENCE_END.finditer(line)), len(line)]:
        near = line[max(start, end - 12) : end]
        if end < len(line) and (
            _ABBREVIATION.search(near) or _RUNS_ON.fullmatch(line, max(start, end - 4), end + 2)
        ):
            continue
        sentence = line[start:end].lstrip()
        yield end - len(sentence), sentence.rstrip()
        start = end


def _judge(sentence: str) -> set[Reason] | None:
    """The kinds of the sentence's clauses, or None when one of them is a claim."""
    text = sentence.casefold().replace("\u2019", "'").rstrip("*_ ")
    text = _LONG_FORM.sub(lambda match: _CONTRACTIONS[match[0]], text)
    kinds: set[Reason] = set()
    for clause in _CLAUSE_END.split(text):
        words = " ".join(re.findall(r"[^\W_]+(?:'[^\W_]+)?", clause))
        if not words:
            continue
        if len(words) > _LONGEST:
            return None
        words = words.removeprefix("please ").removeprefix("i'm afraid ")
        if _REFUSAL.fullmatch(words):
            kinds.add("refusal")
        elif (
            _SMALL_TALK.fullmatch(words)
            or (text.endswith(("?", "\uff1f")) and _QUESTION.fullmatch(words))
            or (text.endswith(":") and _LEAD_IN.fullmatch(words))
            or (kinds and text.startswith(("i'm", "my name")) and _APPOSITION.fullmatch(words))
        ):
            kinds.add("small_talk")
        else:
            return None
    return kinds
