import random

import pytest

from tests.support.beliefs import churn, everything, numbers, open_world
from worldmodel import transfer
from worldmodel.errors import Invalid


@pytest.fixture
def lines(diced, monkeypatch):
    monkeypatch.setattr(transfer, "CHUNK", 4)
    list(churn(diced, random.Random(1), 70))
    odd = {"big": 2**70, "float": 0.1, "nested": [{"a": None}], "text": "\u2028\x00é"}
    diced.believe(
        "line\u2028break \x00 é", metadata=odd, evidence=[{"text": "a\nb", "context": "c"}]
    )
    return list(transfer.export(diced.store))


@pytest.fixture
def empty(tmp_path):
    with open_world(tmp_path / "empty.db") as world:
        world.judge = None
        yield world


def test_round_trip_is_lossless_and_calls_no_judge(diced, lines, empty):
    assert transfer.check(lines) == transfer.restore(empty, lines).added == len(lines) - 1
    assert list(transfer.export(empty.store)) == lines
    assert everything(empty) == everything(diced)


def test_second_run_finishes_an_interrupted_import(lines, empty):
    def interrupt(count):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        transfer.restore(empty, lines, progress=interrupt)
    assert transfer.restore(empty, lines).present == 4
    assert list(transfer.export(empty.store)) == lines


def test_copy_into_another_namespace_is_independent(diced, lines):
    before = everything(diced)
    assert transfer.restore(diced, lines, "copy").added == len(before)
    assert transfer.restore(diced, lines, "copy").added == 0
    assert numbers(diced, "copy") == numbers(diced)
    diced.delete_namespace("copy")
    assert everything(diced) == before


def test_belief_that_is_there_already_gains_the_evidence_it_lacks(world, tmp_path):
    world.believe("It rains", evidence=["wet", "grey"])
    with open_world(tmp_path / "other.db") as other:
        own = other.believe("it rains.", evidence=["wet", "cold"])
        assert transfer.restore(other, transfer.export(world.store)).present == 1
        assert [one.text for one in other.get(own.id).evidence] == ["wet", "cold", "grey"]
        assert other.get(own.id).confidence > own.confidence


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: [*lines[:3], lines[3][:-9], *lines[4:]], "line 4"),
        (lambda lines: [lines[0], *lines[:0:-1]], "must come first"),
        (lambda lines: [*lines[:-1], lines[1]], "comes twice"),
        (lambda lines: [lines[0].replace('"version": 1', '"version": 9'), *lines[1:]], "Upgrade"),
    ],
)
def test_damaged_export_is_refused_with_the_cause(lines, damage, cause):
    with pytest.raises(Invalid, match=cause):
        transfer.check(damage(lines))


def test_several_namespaces_are_not_poured_into_one(world):
    for name in ("ann", "bob"):
        world.believe("tea", namespace=name)
    with pytest.raises(Invalid, match="several namespaces"):
        transfer.check(transfer.export(world.store), "both")
    assert transfer.check(transfer.export(world.store, "ann"), "both") == 1
