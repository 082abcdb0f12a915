import pytest

from tests.support.beliefs import AGAINST, CONTRADICTS, FOR, SUPPORTS, everything, numbers
from worldmodel.errors import Conflict, NotFound


def test_named_assumption_carries_a_fall_down_a_chain_with_no_model_call(world):
    chain = [world.believe("sunny", prior=0.9)]
    for statement in ("picnic", "sandwiches"):
        chain.append(world.believe(statement, prior=0.8, assumptions=[chain[-1].id]))
    world.change(chain[0].id, asserted=True)
    assert world.get(chain[1].id).prior == 0.8
    high, world.judge, world.embedder = numbers(world), None, None
    world.change(chain[0].id, asserted=False)
    assert all(now[1] < high[statement][1] - 0.1 for statement, now in numbers(world).items())
    last = world.history(chain[2].id).data[-1]
    assert (last.cause, last.subject) == ("belief_changed", chain[1].id)
    assert world.proof(chain[2].id).steps[1].proof.steps[1].proof.statement == "sunny"
    assert world.proof(chain[2].id, depth=1).steps[1].proof.steps[1].proof is None


def test_dependents_are_those_that_it_moves_directly_a_page_at_a_time(world):
    sunny = world.believe("sunny", prior=0.9)
    picnic, hike = (world.believe(one, assumptions=[sunny.id]) for one in ("picnic", "hike"))
    world.believe("sandwiches", assumptions=[picnic.id])
    first = world.dependents(sunny.id, limit=1)
    assert ([one.id for one in first.data], first.has_more) == ([picnic.id], True)
    rest = world.dependents(sunny.id, after=picnic.id)
    assert ([one.id for one in rest.data], rest.has_more) == ([hike.id], False)
    assert world.dependents(hike.id).data == []
    with pytest.raises(NotFound):
        world.dependents(sunny.id, after="gone")


def test_uncertain_assumption_is_marginalised(world):
    world.judge.relation = SUPPORTS
    world.believe("the lawn is wet", prior=0.7)
    assert world.believe("the path is wet").prior == pytest.approx(
        0.7 * 0.8808 + 0.3 * 0.1192, 1e-4
    )


def test_old_belief_hears_of_a_newer_one(world):
    world.judge.relation = SUPPORTS
    old = world.believe("the lawn is wet")
    new = world.believe("the path is wet", evidence=[{"text": "puddles", **FOR}])
    old = world.get(old.id)
    assert old.confidence > 0.75
    assert [one.id for one in old.revised_by] == [new.id]
    assert world.history(old.id).data[-1].cause == "belief_added"


def test_two_beliefs_do_not_inflate_each_other(world):
    world.judge.relation = SUPPORTS
    both = [world.believe("the lawn is wet"), world.believe("the path is wet")]
    for one in both:
        added = world.add_evidence(one.id, "puddles", **FOR)
        assert added.confidence == pytest.approx(0.9)
        world.retract(one.id, added.evidence[0].id)


def test_evidence_is_kept_out_of_its_own_prior(world):
    world.judge.relation = SUPPORTS
    evidence = [{"text": "there are puddles", **FOR}]
    world.believe("there are puddles", prior=0.99)
    for statement in ("there are wet lawns", "there are wet paths"):
        world.believe(statement, evidence=evidence)
    assert [one.confidence for one in everything(world)[1:]] == pytest.approx([0.9, 0.9])


def test_a_callers_prior_follows_no_belief_that_it_did_not_name(world):
    world.judge.relation = SUPPORTS
    for statement in ("the lawn is wet", "the path is wet", "the road is wet"):
        world.believe(statement, prior=0.9)
    assert set(numbers(world).values()) == {(0.9, 0.9)}


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_rivals_the_newer_evidence_wins_in_either_order(world, order):
    world.judge.relation = CONTRADICTS
    old = [{"text": f"payslip {n}", "observed_at": "2020-01-01", **FOR} for n in range(9)]
    new = [{"text": "first day", "observed_at": "2024-01-01", **FOR}]
    for employer, evidence in [("Acme", old), ("Globex", new)][::order]:
        world.believe(f"Ann now works at {employer}", evidence=evidence)
    found = numbers(world)
    assert found["Ann now works at Acme"][1] < 0.2 < 0.7 < found["Ann now works at Globex"][1]


def test_derived_beliefs_do_not_outlive_a_deleted_source(world):
    source = {"source": "https://example.com/a", **FOR}
    root = world.believe("root", evidence=[{"text": "x", **source}, {"text": "y", **AGAINST}])
    derived = world.believe("derived", assumptions=[root.id])
    elsewhere = world.believe("root", namespace="other", evidence=[{"text": "x", **source}])
    assert world.retract_source("default", source["source"]).evidence == 1
    assert world.get(root.id).confidence == pytest.approx(0.1)
    assert world.get(derived.id).confidence < derived.confidence - 0.1
    assert world.get(elsewhere.id) == elsewhere


def test_posting_again_returns_the_belief_and_loses_nothing(world):
    first = world.believe("It rains.", prior=0.3, metadata={"a": 1})
    again = world.believe("it  rains", prior=0.3, metadata={"b": 2}, evidence=["wet"])
    assert (again.id, again.metadata, len(again.evidence)) == (first.id, {"a": 1, "b": 2}, 1)
    with pytest.raises(Conflict, match=r"prior 0\.3"):
        world.believe("It rains.", prior=0.4)
    with pytest.raises(Conflict, match="other assumptions"):
        world.believe("It rains.", assumptions=[world.believe("clouds").id])


def test_batch_is_one_ruling_and_equals_single_writes(diced):
    statements = [f"the red door is n{n}" for n in [*range(12), 3]]
    bodies = [{"statement": one, "evidence": [f"sign {i % 3}"]} for i, one in enumerate(statements)]
    created = diced.believe_all(bodies)
    assert len(diced.judge.dockets) == 1
    assert created[3] == created[-1]
    for body in bodies:
        diced.believe(**body, namespace="singly")
    assert numbers(diced) == numbers(diced, "singly")


def test_batch_is_all_or_none_and_names_the_item(world):
    bodies = [
        {"statement": "fine"},
        {"statement": "b", "prior": 0.2},
        {"statement": "b", "prior": 0.3},
    ]
    with pytest.raises(Conflict, match=r"beliefs\[2\]"):
        world.believe_all(bodies)
    assert world.namespaces() == []


def test_assumption_from_another_namespace_is_refused(world):
    secret = world.believe("secret", namespace="ann")
    with pytest.raises(NotFound):
        world.believe("guess", namespace="bob", assumptions=[secret.id])


def test_neighbour_deleted_while_the_judge_thinks_is_left_out(world):
    world.judge.relation = SUPPORTS
    doomed = [world.believe("the lawn is wet")]

    def prior(statement):
        while doomed:
            world.delete(doomed.pop().id)
        return 0.5

    world.judge.prior = prior
    assert world.believe("the path is wet").assumptions == []


def test_history_pages(world):
    belief = world.believe("It rains", evidence=["a", "b"])
    world.retract(belief.id, belief.evidence[0].id)
    first = world.history(belief.id, limit=3)
    rest = world.history(belief.id, after=first.data[-1].id)
    assert (first.has_more, rest.has_more) == (True, False)
    assert [(one.cause, one.subject) for one in rest.data] == [
        ("evidence_retracted", belief.evidence[0].id)
    ]
