"""Weighs the entailment judge and a language model into priors, likelihoods and relations."""

import math
from collections.abc import Iterator, Mapping, Sequence

from worldmodel.bayes import sigmoid
from worldmodel.judges import language
from worldmodel.judges.base import Docket, Effect, Observation, Pair, Relation, Rulings, Stance
from worldmodel.judges.calibration import Calibration, Weight
from worldmodel.judges.entailment import PASSAGE_CHARACTERS, Bearing, Entailment
from worldmodel.judges.language import Ask, Question

# No judged piece of evidence multiplies the odds by more than 50.
SHIFT_CAP = 3.9
# A link that moves an even bet by less than about five points is not worth keeping.
LEAST_EFFECT = 0.2
# A wrong merge loses a statement, and a missed one only links the two, so both are strict.
SURE, PROOF_SHIFT = 0.9, 3.4
# A text settles a statement if it takes an even bet to three to one.
SETTLING_SHIFT = 1.1
DIGITS = 3  # fewer than a batch's rounding can change


class Panel:
    def __init__(
        self,
        ask: Ask | None = None,
        calibration: Calibration | None = None,
        entailment: Entailment | None = None,
    ) -> None:
        """Without a language model to `ask`, every prior starts from one half."""
        self.ask = ask
        self.calibration = calibration or Calibration()
        self.entailment = entailment or Entailment()

    def equivalent(self, pairs: Sequence[Pair]) -> list[bool]:
        # Only what is read whole can be known to say the same.
        whole = [pair for pair in pairs if len("".join(pair).encode()) <= PASSAGE_CHARACTERS]
        bearings = self.entailment.weigh([one for pair in whole for one in _both_ways(pair)])
        return [
            all(one in bearings and _proves(bearings[one]) for one in _both_ways(pair))
            for pair in pairs
        ]

    def rule(self, docket: Docket) -> Rulings:
        similar = [one for pair in docket.pairs for one in _both_ways(pair)]
        bearings = self.entailment.weigh([*docket.observations, *similar])
        questions = [language.prior(statement) for statement in docket.statements]
        for one in docket.observations:
            questions += _on_evidence(one) if bearings[one].shift else ()
        for one in similar:
            questions += _on_belief(one) if bearings[one].shift else ()
        said = self._ask(questions)
        priors = {
            statement: _capped(said.get(language.prior(statement), 0), self.calibration.prior_cap)
            for statement in docket.statements
        }
        shifts = {
            one: self._combined(bearings[one], bearings[one].shift, _on_evidence(one), said)
            for one in docket.observations
        }
        return Rulings(
            {statement: sigmoid(log_odds) for statement, log_odds in priors.items()},
            {one: (sigmoid(shift), sigmoid(-shift)) for one, shift in shifts.items()},
            {pair: self._relation(pair, bearings, said) for pair in docket.pairs},
        )

    def stances(self, observations: Sequence[Observation]) -> dict[Observation, Stance]:
        return {one: _stance(found) for one, found in self.entailment.weigh(observations).items()}

    def scores(self, observations: Sequence[Observation]) -> list[dict[str, float]]:
        """What each judge says by itself, whatever its weight. With no text, only of the prior."""
        bearings = self.entailment.weigh([one for one in observations if one.text])
        asked = [
            list(_on_evidence(one)) if one.text else [language.prior(one.statement)]
            for one in observations
        ]
        said = language.scores(self.ask, (q for some in asked for q in some)) if self.ask else {}
        results = []
        for one, questions in zip(observations, asked, strict=True):
            found = {q.reading: said[q] for q in questions if math.isfinite(said.get(q, math.nan))}
            results.append({str(name): score for name, score in found.items()})
            if bearing := bearings.get(one):
                results[-1] |= {
                    "entailment": bearing.shift,
                    "plain_entailment": bearing.plain_shift,
                }
        return results

    def _ask(self, questions: Sequence[Question]) -> dict[Question, float]:
        if self.ask is None:
            return {}
        said = language.scores(self.ask, (one for one in questions if self._weight(one).weight))
        return {one: self._weight(one)(score) for one, score in said.items()}

    def _weight(self, question: Question) -> Weight:
        weight: Weight = getattr(self.calibration, question.reading)
        return weight

    def _combined(
        self,
        bearing: Bearing,
        entailment: float,
        questions: Sequence[Question],
        said: Mapping[Question, float],
    ) -> float:
        """Whether something bears on a belief at all is the entailment judge's to say."""
        if not bearing.shift:
            return 0.0
        views = sum(said.get(one, 0.0) for one in questions)
        return _capped(self.calibration.entailment(entailment) + bearing.related * views, SHIFT_CAP)

    def _relation(
        self, pair: Pair, bearings: Mapping[Observation, Bearing], said: Mapping[Question, float]
    ) -> Relation:
        def effect(one: Observation, converse: Observation) -> Effect:
            bearing, (holds, fails) = bearings[one], _on_belief(one)
            if_true = self._combined(bearing, bearing.shift, [holds], said)
            # If this belief implies the other, the other's fall counts against it just as much.
            # But the absence of an obstacle is no support.
            implied = max(bearings[converse].shift, 0)
            by = bearings[converse] if implied else bearing
            if_false = self._combined(by, -implied, [fails], said)
            matters = abs(if_true - if_false) >= LEAST_EFFECT
            return Effect(if_true, if_false) if matters else Effect()

        on_newer, on_older = _both_ways(pair)
        refuted = [bearings[one].refutes for one in (on_newer, on_older)]
        return Relation(effect(on_newer, on_older), effect(on_older, on_newer), sum(refuted) > 1)


def _both_ways(pair: Pair) -> Iterator[Observation]:
    yield Observation(pair.newer, pair.older)
    yield Observation(pair.older, pair.newer)


def _on_evidence(one: Observation) -> tuple[Question, Question]:
    return language.shift(one), language.likelihood(one)


def _on_belief(one: Observation) -> tuple[Question, Question]:
    holds, fails = (language.supposing(one.statement, one.text, side) for side in (True, False))
    return holds, fails


def _stance(bearing: Bearing) -> Stance:
    if abs(bearing.shift) < SETTLING_SHIFT:
        return "neither"
    if bearing.shift < 0:
        return "refutes"
    return "entails" if bearing.entails >= 0.5 else "supports"


def _proves(bearing: Bearing) -> bool:
    return bearing.entails >= SURE and bearing.shift >= PROOF_SHIFT


def _capped(log_odds: float, cap: float) -> float:
    return round(max(-cap, min(cap, log_odds)), DIGITS)
