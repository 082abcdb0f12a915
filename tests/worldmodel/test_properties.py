"""Over random graphs, made by every kind of change."""

import random
import re
from graphlib import TopologicalSorter

import pytest

from tests.support.beliefs import (
    churn,
    everything,
    numbers,
    random_evidence,
    recompute_from_scratch,
)
from worldmodel.bayes import sigmoid

pytestmark = pytest.mark.parametrize("seed", range(6))


@pytest.fixture
def dice(seed):
    return random.Random(seed)


@pytest.fixture
def busy(diced, dice):
    list(churn(diced, dice, 50))
    return diced


def unused_evidence(dice, count):
    pieces = (random_evidence(dice) for _ in range(count))
    return [one | {"context": "unused"} for one in pieces]


def test_incremental_recomputation_equals_recomputation_from_scratch(diced, dice):
    for _ in churn(diced, dice, 70):
        incremental = numbers(diced)
        recompute_from_scratch(diced)
        assert numbers(diced) == incremental
    beliefs = everything(diced)
    assert all(any(getattr(one, k) for one in beliefs) for k in ("assumptions", "revised_by"))


def test_order_of_dated_evidence_does_not_matter(busy, dice):
    targets = dice.sample(everything(busy), 3)
    pieces = [(dice.choice(targets).id, one) for one in unused_evidence(dice, 10)]
    results = []
    for _ in range(3):
        dice.shuffle(pieces)
        for id_, one in pieces:
            busy.add_evidence(id_, **one)
        results.append(numbers(busy))
        for target in targets:
            for one in busy.get(target.id).evidence:
                if one.context:
                    busy.retract(target.id, one.id)
    assert results[0] == results[1] == results[2] != numbers(busy)


def test_evidence_counts_once_and_leaves_no_residue(busy, dice):
    for one in unused_evidence(dice, 8):
        target, before = dice.choice(everything(busy)), numbers(busy)
        added = busy.add_evidence(target.id, **one)
        once = numbers(busy)
        assert busy.add_evidence(target.id, **one) == added
        assert busy.believe(target.statement, evidence=[one, one]) == added
        assert numbers(busy) == once
        busy.retract(target.id, added.evidence[-1].id)
        assert numbers(busy) == before


def test_a_deleted_belief_and_a_lifted_assertion_leave_no_residue(busy, dice):
    before = numbers(busy)
    busy.delete(busy.believe("the red door is new", evidence=[random_evidence(dice)]).id)
    target = dice.choice(everything(busy))
    busy.change(target.id, asserted=not target.asserted)
    busy.change(target.id, asserted=target.asserted)
    assert numbers(busy) == before


def test_graph_has_no_cycle(busy):
    graph = {one.id: [other.id for other in one.assumptions] for one in everything(busy)}
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_contradictory_beliefs_are_never_both_likely(diced, dice):
    pairs = 0
    for _ in churn(diced, dice, 60):
        beliefs = {one.id: one for one in everything(diced)}
        for one in beliefs.values():
            for other in (beliefs[rival.id] for rival in one.contradicts):
                pairs += 1
                assert one.confidence + other.confidence < 1.0011 or (
                    one.asserted and other.asserted
                )
    assert pairs


def test_proofs_add_up_and_history_ends_at_the_present(busy):
    for belief in everything(busy):
        proof = busy.proof(belief.id)
        assert proof.steps[-1].confidence == pytest.approx(belief.confidence)
        if belief.asserted is None:
            total = sum(step.log_odds for step in proof.steps)
            assert sigmoid(total) == pytest.approx(belief.confidence)
        for paragraph in proof.prose.split("\n\n"):
            stated, start = map(float, re.findall(r"([\d.]+)%", paragraph)[:2])
            points = map(float, re.findall(r"^([+-][\d.]+) points", paragraph, re.M))
            assert start + sum(points) == pytest.approx(stated)
        last = busy.history(belief.id, limit=1000).data[-1]
        assert (last.prior, last.confidence) == (belief.prior, belief.confidence)
