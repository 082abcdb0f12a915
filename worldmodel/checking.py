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
    results = [Checked(claim=claim, verdict="unknown", beliefs=[]) for claim in claims]
    # Nearest first, so that a claim that one belief settles is not judged against the rest.
    for rank in range(max(map(len, near), default=0)):
        turn = [
            (result, beliefs[rank])
            for result, beliefs in zip(results, near, strict=True)
            if result.verdict == "unknown" and rank < len(beliefs)
        ]
        stances = judge.stances([q for one, belief in turn for q in _questions(one.claim, belief)])
        if strictly:
            stances = {q: "neither" if said == "supports" else said for q, said in stances.items()}
        for result, belief in turn:
            if side := _side(result.claim, belief, stances):
                if DISBELIEVED < belief.confidence < BELIEVED:
                    result.beliefs.append(belief)
                else:
                    result.verdict, result.beliefs = side, [belief]
    return results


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
