import math
import random

import pytest
from pydantic import ValidationError

from tests.support.beliefs import AGAINST, FOR
from worldmodel import bayes
from worldmodel.errors import Conflict, Invalid


def odds(belief):
    return belief.confidence / (1 - belief.confidence)


def test_bayes_theorem(world):
    evidence = {"text": "a sign", "likelihood_if_true": 0.98, "likelihood_if_false": 0.17}
    belief = world.believe("It rains", prior=0.07, evidence=[evidence])
    assert (belief.prior, round(belief.confidence, 4)) == (0.07, 0.3026)
    assert not any(docket.statements or docket.observations for docket in world.judge.dockets)


@pytest.mark.parametrize(("trust", "ratio"), [(1, 9), (0.5, 0.7 / 0.3), (0, 1)])
def test_trust_mixes_in_what_the_source_would_say_anyway(world, trust, ratio):
    belief = world.believe("It rains", evidence=[{"text": "wet", "trust": trust, **FOR}])
    assert odds(belief) == pytest.approx(ratio)


def test_independent_sources_multiply_and_one_source_saturates(world):
    def after(statement, sources):
        pieces = [{"text": f"sign {i}", "source": one, **FOR} for i, one in enumerate(sources)]
        return odds(world.believe(statement, evidence=pieces))

    assert after("one", "abc") == pytest.approx(9**3)
    assert after("two", [None] * 3) == pytest.approx(9**3)
    assert after("three", "aaa") == pytest.approx(9**1.75)
    assert after("four", "a" * 80) == pytest.approx(9**2)


def test_same_words_with_a_fresh_date_each_time_do_not_pile_up(world):
    pieces = [{"text": "wet", "observed_at": f"2020-01-{day:02}", **FOR} for day in range(1, 20)]
    assert 9 < odds(world.believe("It rains", evidence=pieces)) < 81


def test_same_evidence_with_other_numbers_is_refused(world):
    belief = world.believe("It rains", evidence=[{"text": "Wet streets.", **FOR}])
    assert world.add_evidence(belief.id, "wet  streets", **FOR) == belief
    with pytest.raises(Conflict, match="Retract it first"):
        world.add_evidence(belief.id, "Wet streets.", **AGAINST)


def test_one_new_report_outweighs_many_old_ones(world):
    old = [{"text": f"payslip {n}", "observed_at": f"{2000 + n}-01-01", **FOR} for n in range(20)]
    new = {"text": "left", "observed_at": "2024-01-01", **AGAINST}
    assert world.believe("works at Acme", evidence=[new, *old]).confidence < 0.25
    earlier = new | {"observed_at": "1999-01-01"}
    assert world.believe("employed by Acme", evidence=[*old, earlier]).confidence > 0.999


def test_a_faint_or_untrusted_new_report_does_not_overturn_old_ones(world):
    old = [{"text": f"payslip {n}", "observed_at": "2020-01-01", **FOR} for n in range(3)]
    rumour = {"text": "left", "observed_at": "2024-01-01", "trust": 0.1, **AGAINST}
    assert world.believe("works at Acme", evidence=[*old, rumour]).confidence > 0.98


def test_latest_word_of_a_source_wins_after_many_reversals(world):
    belief = world.believe("The door is open")
    for day in range(1, 25):
        side = FOR if day % 2 else AGAINST
        fields = {"source": "sensor", "observed_at": f"2024-01-{day:02}", **side}
        confidence = world.add_evidence(belief.id, f"reading {day}", **fields).confidence
        assert confidence > 0.7 if day % 2 else confidence < 0.3


def test_undated_evidence_ties_within_a_sitting_and_outweighs_the_past(world):
    pair = [{"text": "yes", **FOR}, {"text": "no", **AGAINST}]
    assert world.believe("one", evidence=pair).confidence == pytest.approx(0.5)
    pair[0]["observed_at"] = "2020-01-01"
    assert world.believe("two", evidence=pair).confidence < 0.25


def test_extreme_numbers_stay_finite(world):
    root = world.believe("root", prior=5e-324)
    sure = {"likelihood_if_true": 1 - 1e-16, "likelihood_if_false": 5e-324}
    pieces = [{"text": str(n), "trust": n / 4, **sure} for n in range(5)]
    for prior in (5e-324, 1 - 1e-16):
        one = world.believe(f"at {prior}", prior=prior, evidence=pieces, assumptions=[root.id])
        assert 0 <= one.confidence <= 1
        assert "NaN" not in world.proof(one.id).model_dump_json()


def test_evidence_past_the_limit_is_refused(world):
    belief = world.believe("busy", evidence=[{"text": str(n), **FOR} for n in range(1000)])
    with pytest.raises(Invalid, match="at most 1000"):
        world.add_evidence(belief.id, "one more", **FOR)


@pytest.mark.parametrize(
    "fields",
    [
        {"prior": 0},
        {"prior": 1},
        {"prior": math.nan},
        {"namespace": "a/b"},
        {"user_id": "ann"},
        {"metadata": {"a": math.inf}},
        {"metadata": {"a": "\ud83d"}},
        {"evidence": [{"text": " "}]},
        {"evidence": [{"text": "x", "observed_at": "45413"}]},
        {"evidence": [{"text": "x", "likelihood_if_true": 0.5}]},
        {"evidence": [{"text": "x", "observed_at": "0001-01-01T00:00:00+05:00"}]},
    ],
)
def test_bad_fields_are_refused(world, fields):
    with pytest.raises(ValidationError):
        world.believe("It rains", **fields)


@pytest.mark.parametrize("seed", range(20))
def test_formulas_match_their_definitions(seed):
    dice = random.Random(seed)
    start, chance = dice.uniform(0.01, 0.99), dice.random()
    if_true, if_false, ours, theirs = (dice.uniform(-4, 4) for _ in range(4))
    mixture = chance * bayes.moved(start, if_true) + (1 - chance) * bayes.moved(start, if_false)
    assert bayes.moved(start, bayes.marginal(start, chance, if_true, if_false)) == pytest.approx(
        mixture
    )
    a, b = bayes.sigmoid(ours), bayes.sigmoid(theirs)
    assert bayes.sigmoid(bayes.excluded(ours, theirs)) == pytest.approx(a * (1 - b) / (1 - a * b))
    assert 0 < bayes.faded(ours, theirs) / ours < 1
    shifts = [dice.uniform(-3, 3) for _ in range(8)]
    assert sum(bayes.discounted(shifts)) == pytest.approx(sum(bayes.discounted(sorted(shifts))))
