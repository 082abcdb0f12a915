"""Says whether the beliefs of a namespace support a claim, contradict it, or cannot tell."""

from collections.abc import Mapping, Sequence

from worldmodel.embedding import Embed
from worldmodel.index import Index
from worldmodel.judges.base import Judge, Observation, Stance
from worldmodel.namespaces import Space
from worldmodel.records import BELIEVED, DISBELIEVED, Checked, Related, Verdict
from worldmodel.relevance import concerning

_VERDICTS: Mapping[Stance, Verdict] = {
    "entails": "supported",
    "supports": "supported",
    "refutes": "contradicted",
}


def check(
    index: Index, embed: Embed, judge: Judge, space: Space, claims: Sequence[str], strictly: bool
) -> list[Checked]:
    vectors = embed(claims) if claims else ()
    near = [
        [one.belief for one in concerning(index, space, claim, vector)]
        for claim, vector in zip(claims, vectors, strict=True)
    ]
    stances = judge.stances(
        [
            question
            for claim, beliefs in zip(claims, near, strict=True)
            for belief in beliefs
            for question in _questions(claim, belief)
        ]
    )
    if strictly:
        stances = {one: "neither" if said == "supports" else said for one, said in stances.items()}
    return [_verdict(claim, some, stances) for claim, some in zip(claims, near, strict=True)]


def _questions(claim: str, belief: Related) -> list[Observation]:
    if belief.confidence > DISBELIEVED:
        return [Observation(claim, belief.statement)]
    denial = f"It is not true that {belief.statement}"
    return [Observation(belief.statement, claim), Observation(claim, denial)]


def _side(claim: str, belief: Related, stances: Mapping[Observation, Stance]) -> Verdict | None:
    said = [stances[one] for one in _questions(claim, belief)]
    if belief.confidence > DISBELIEVED:
        return _VERDICTS.get(said[0])
    # That Ann does not live in Oslo is no sign that she lives in Rome.
    if said[0] == "entails":
        return "contradicted"
    return "supported" if said == ["refutes", "entails"] else None


def _verdict(
    claim: str, beliefs: Sequence[Related], stances: Mapping[Observation, Stance]
) -> Checked:
    sides = [(side, one) for one in beliefs if (side := _side(claim, one, stances))]
    firm = [(side, one) for side, one in sides if not DISBELIEVED < one.confidence < BELIEVED]
    if not firm:
        return Checked(claim=claim, verdict="unknown", beliefs=[one for _, one in sides])
    verdict = firm[0][0]
    return Checked(claim=claim, verdict=verdict, beliefs=[b for s, b in firm if s == verdict])
