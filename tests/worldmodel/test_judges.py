"""The real entailment judge, beside language models whose answers are known."""

import hashlib
import math
import random
from pathlib import Path

import pytest
from safetensors import safe_open

from worldmodel import World
from worldmodel.embedding import SentenceEmbedder
from worldmodel.errors import Invalid, ModelFailure
from worldmodel.judges import examples, fitting, language
from worldmodel.judges.base import Docket, Observation, Pair
from worldmodel.judges.calibration import Calibration, Weight
from worldmodel.judges.entailment import HEADS_FILE, Bearing, Entailment
from worldmodel.judges.examples import Example
from worldmodel.judges.panel import Panel
from worldmodel.text import may_be_same

RELEVANT = Observation("Ann owns a dog.", "Ann took her beagle to the vet.")
ASIDE = Observation("Ann owns a dog.", "Ann was born in March.")


@pytest.fixture(scope="module")
def entailment():
    return Entailment()


class Asked(list):
    """A language model that records each batch."""

    def __init__(self, answer):
        self.answer = answer

    def __call__(self, prompts):
        self.append(prompts)
        return [self.answer(prompt) for prompt in prompts]


def test_heads_come_from_the_starter_data():
    with safe_open(HEADS_FILE, "numpy") as heads:
        digest = heads.metadata()["data"]
    assert digest == hashlib.sha256(examples.STARTER_EVIDENCE.read_bytes()).hexdigest()


def test_verdict_does_not_depend_on_the_batch(entailment):
    long = RELEVANT._replace(text="Ann has lived in Leeds for many years with no pet of any kind.")
    alone, together = entailment.weigh([RELEVANT]), entailment.weigh([RELEVANT, long])
    assert together[RELEVANT] == pytest.approx(alone[RELEVANT], abs=1e-4)


def test_end_of_a_long_text_is_read(entailment):
    filler = " ".join(f"Item {n} on the agenda was the car park." for n in range(45))
    long = RELEVANT._replace(text=f"{filler} Ann said that she has never owned a dog.")
    assert entailment.weigh([long])[long].shift < -1


def test_context_explains_evidence_but_is_not_evidence(entailment):
    aside = ASIDE._replace(context="Ann owns a dog.")
    assert entailment.weigh([aside])[aside].shift == 0


def test_judge_with_no_weight_is_not_called(entailment):
    ask = Asked(lambda prompt: 1.0)
    docket = Docket([RELEVANT.statement], [RELEVANT], [Pair(*RELEVANT[:2])])
    Panel(ask, Calibration(prior=Weight()), entailment).rule(docket)
    assert ask == []
    Panel(ask, Calibration(), entailment).rule(docket)
    assert ask == [[language.prior(RELEVANT.statement).prompt]]


@pytest.mark.parametrize("answer", [-80, 80, math.nan])
def test_uncalibrated_model_cannot_make_a_prior_extreme(entailment, answer):
    rulings = Panel(Asked(lambda prompt: answer), None, entailment).rule(Docket(["It rains."]))
    assert 0.26 < rulings.priors["It rains."] < 0.74


@pytest.mark.parametrize("reading", ["shift", "likelihood"])
def test_weighted_model_is_asked_once_is_capped_and_cannot_move_the_unrelated(entailment, reading):
    question = getattr(language, reading)(RELEVANT)
    ask = Asked(lambda prompt: -50.0 if prompt == question.prompt else 0.0)
    panel = Panel(ask, Calibration(**{reading: Weight(weight=1)}), entailment)
    rulings = panel.rule(Docket([RELEVANT.statement], [RELEVANT, ASIDE], [Pair(*RELEVANT[:2])]))
    assert rulings.likelihoods[RELEVANT] == pytest.approx((0.02, 0.98), abs=1e-3)
    assert rulings.likelihoods[ASIDE] == (0.5, 0.5)
    [batch] = ask
    assert batch == sorted(set(batch))
    assert not any(ASIDE.text in prompt for prompt in batch)


def test_weighted_model_is_asked_with_an_assumption_true_and_false(entailment):
    pair = Pair(*RELEVANT[:2])
    supposed_false = language.supposing(*pair, holds=False).prompt
    ask = Asked(lambda prompt: -2.0 if prompt == supposed_false else 0.0)
    plain, weighted = (
        Panel(ask, Calibration(shift=Weight(weight=weight)), entailment).rule(Docket(pairs=[pair]))
        for weight in (0, 1)
    )
    before, after = plain.relations[pair].on_newer, weighted.relations[pair].on_newer
    assert after.if_true == before.if_true > 0
    assert after.if_false < before.if_false - 0.9


@pytest.mark.parametrize("informed", [True, False])
def test_fitting_weighs_only_a_model_with_signal(informed):
    dice = random.Random(0)
    evidence = [Example(Observation(f"s{n}", f"e{n}"), n % 2 == 0) for n in range(200)]
    statements = [Example(Observation(f"p{n}", ""), n % 2 == 0) for n in range(200)]
    signs = {language.shift(one.observation).prompt: one.true - 0.5 for one in evidence}
    signs |= {
        language.prior(one.observation.statement).prompt: one.true - 0.5 for one in statements
    }

    class Unsure:
        def weigh(self, observations):
            return {
                one.observation: Bearing(1, 0.2 + 0.2 * one.true + 0.4 * dice.random(), 1, 0, 0)
                for one in evidence
            }

    ask = Asked(lambda prompt: 5 + dice.gauss(0, 1) + 4 * informed * signs.get(prompt, 0))
    fitted = fitting.fit(ask, Unsure(), statements, evidence)
    assert (fitted.prior.weight > 0, fitted.shift.weight > 0) == (informed, informed)
    assert fitted.likelihood.weight == 0 < fitted.entailment.weight
    assert fitted.prior.centre == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Ann is employed by Acme.", "Acme employs Ann", True),
        ("Order 4471 has shipped.", "Order 4417 has shipped.", False),
        ("It is -5 degrees.", "It is 5 degrees.", False),
        ("Ann works at Acme.", "Ann worked at Acme.", False),
        ("The server is up.", "The server was up.", False),
        ("Jon likes tea.", "John likes tea.", False),
    ],
)
def test_names_numbers_and_tense_must_match_to_merge(one, other, same):
    assert may_be_same(one, other) == same


def test_embedder_that_cannot_load_gives_a_clear_error(tmp_path):
    with (
        World(
            tmp_path / "b.db", embedder=SentenceEmbedder(str(tmp_path / "no" / "model"))
        ) as world,
        pytest.raises(ModelFailure, match="Cannot load the model"),
    ):
        world.believe("It rains.")


def test_released_calibrations_open_and_newer_ones_are_refused(tmp_path):
    paths = list(Path(__file__).with_name("formats").glob("*/judges.json"))
    assert paths
    for path in paths:
        calibration = Calibration.open(path)
        assert (calibration.prior(1.5), calibration.shift.weight, calibration.prior_cap) == (
            2,
            0.25,
            3,
        )
    (tmp_path / "judges.json").write_text('{"format_version": 99}')
    with pytest.raises(Invalid, match="Upgrade"):
        Calibration.open(tmp_path / "judges.json")
