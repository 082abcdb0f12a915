import pytest

from tests.support.beliefs import CONTRADICTS, everything
from worldmodel.errors import ModelFailure
from worldmodel.inputs import NewEvidence
from worldmodel.observing import Claim

HOME = "Ann Reed lives in Leeds."


def claims(words, *statements):
    return [Claim(one, NewEvidence(text=words)) for one in statements]


def test_claims_of_one_sentence_are_no_rivals_and_count_once(world):
    world.judge.relation = CONTRADICTS
    made = world.observe(claims("Both.", "Ann Reed speaks Dutch.", "Ann Reed speaks French."))
    assert [(len(one.evidence), one.contradicts) for one in made] == [(1, []), (1, [])]
    assert world.has_heard(NewEvidence(text="both"))
    assert not world.has_heard(NewEvidence(text="Both."), "other")


def test_judges_read_the_claim_and_the_store_keeps_the_words(world):
    old = world.believe(HOME, prior=0.9)
    world.judge.likelihoods = lambda one: (0.9, 0.1) if one.text == one.statement else (0.1, 0.9)
    new, moved = world.observe(claims("Paris.", "Ann Reed lives in Paris."))
    assert (moved.id, moved.confidence) == (old.id, pytest.approx(0.5))
    assert [(one.evidence[0].text, one.evidence[0].judged) for one in (new, moved)] == [
        ("Paris.", True)
    ] * 2


def test_belief_deleted_during_the_judging_stays_deleted(world):
    doomed, rule = [world.believe(HOME, prior=0.9).id], world.judge.rule

    def deleting(docket):
        while doomed:
            world.delete(doomed.pop())
        return rule(docket)

    world.judge.rule = deleting
    world.observe(claims("Paris.", "Ann Reed lives in Paris."))
    assert [one.statement for one in everything(world)] == ["Ann Reed lives in Paris."]


def test_failure_stores_nothing(world):
    def failing(docket):
        raise ModelFailure("down")

    world.judge.rule = failing
    with pytest.raises(ModelFailure):
        world.observe(claims("Leeds.", HOME))
    assert world.namespaces() == []
