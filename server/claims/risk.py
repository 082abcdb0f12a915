"""What beliefs say about the risk of a grounded answer.

A detector reads what the model knows by itself, and so doubts a fact that it was only just given.
"""

from collections.abc import Sequence
from contextlib import suppress

from server.claims.grammar import plain
from server.claims.person import SECOND_PERSON, THE_USER, naming
from server.claims.pronouns import resolved
from worldmodel import BeliefError, World
from worldmodel.inputs import MAX_STATEMENT

MAX_SENTENCES = 16
# About how often a verdict is right.
RELIABILITY = 0.95


def settled_risks(world: World, namespace: str, sentences: Sequence[str]) -> dict[str, float]:
    """For each sentence that a belief entails or refutes. The rest are left to the detector."""
    claims, previous = {}, ""
    for said in [one for one in sentences if len(one) <= MAX_STATEMENT][:MAX_SENTENCES]:
        previous = resolved(plain(said), previous)
        claims[said] = naming(THE_USER, previous, SECOND_PERSON)
    risks = {}
    # The answer may be streaming already, so it is too late to refuse.
    with suppress(BeliefError):
        verdicts = world.check(list(claims.values()), namespace, strictly=True)
        for said, checked in zip(claims, verdicts, strict=True):
            if checked.verdict != "unknown":
                confidence = checked.beliefs[0].confidence
                sure = RELIABILITY * max(confidence, 1 - confidence)
                risks[said] = sure if checked.verdict == "contradicted" else 1 - sure
    return risks
