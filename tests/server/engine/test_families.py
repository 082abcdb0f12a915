"""Every model family, and quantised weights, on vLLM's engine, against the training code."""

import random

import pytest
import torch

from editors.strength import AUTO, spell
from server.engine.steering import DETECTOR_PREFIX, Reading, Steering
from server.settings import Settings
from tests.support import offline
from tests.support.engines import (
    CRAMPED,
    NO_COMPILER,
    NO_WORKER_PROCESS,
    ROOMY,
    TOLERANCE,
    V2_RUNNER,
    Engine,
)
from tests.support.quantised import quantise
from tests.support.tiny import FAMILIES, VOCABULARY, make_lineup, make_model

# One batch. The longer prompts take several chunks, and outrun any sliding window.
EDITS = [("a", 0, 70), ("a", 2, 9), ("b", -3, 50), ("tuned", 1.5, 3), ("tuned", AUTO, 33)]
EDITS += [("tsv", 2, 5)]
# Well above the noise of rounded activations.
STRONG_EDITS = [("a", 4, 9), ("b", -12, 50), ("tuned", 4, 3), ("tsv", 4, 5)]
FLAGS = [*CRAMPED, *ROOMY, "--enforce-eager", "--language-model-only"]
# Not every CPU has kernels for these. FP8 rounds activations too, and so gets more room.
GPU_SCHEMES = {"w4a16": 0.05, "gptq": 0.05, "awq": 0.05, "fp8": 0.25, "fp8-on-loading": 0.25}


def request(editor, strength, length):
    orders = [Reading(DETECTOR_PREFIX + "probe", length - 1, "ticket")]
    prompt = random.Random(length).choices(range(100, VOCABULARY), k=length)
    return prompt, orders + [Steering(editor, strength, length - 1)] * bool(strength)


def prepare(folder, case):
    """A reference, and the settings and flags that serve its model."""
    served = checkpoint = make_model(folder / "model", case if case in FAMILIES else "llama")
    flags = FLAGS
    if case not in FAMILIES:
        scheme, _, on_loading = case.partition("-")
        served, flags = quantise(checkpoint, folder / "copy", scheme), [*FLAGS, "--dtype", "half"]
        if on_loading:
            served, flags = checkpoint, [*flags, "--quantization", scheme]
    artifacts = make_lineup(folder, checkpoint)
    named = {
        role: [f"{name}={one.folder}" for name, one in artifacts.items() if role in one.roles]
        for role in ("editor", "detector")
    }
    settings = Settings(model=served.name, home=folder, **named)
    return Engine(None, None, checkpoint, artifacts), settings, flags


def generate(folder, names, env):
    """Gives a function from a name to its reference and its (editor, strength, prompt, served)."""
    edits = {name: EDITS if name in FAMILIES else STRONG_EDITS for name in names}
    requests = {name: [request(*edit) for edit in edits[name]] for name in names}
    cases = {name: prepare(folder / name, name) for name in names}
    jobs = [(*cases[name][1:], requests[name]) for name in names]
    results = dict(zip(names, offline.generate(jobs, folder, NO_WORKER_PROCESS | env), strict=True))

    def outcome(name):
        if isinstance(results[name], str):
            pytest.fail(results[name], pytrace=False)
        rows = zip(edits[name], requests[name], results[name], strict=True)
        return cases[name][0], [(*edit[:2], prompt, served) for edit, (prompt, _), served in rows]

    return outcome


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("families"), [*FAMILIES, "w8a8"], NO_COMPILER)


@pytest.fixture(scope="module")
def interpreted(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("quantised"), GPU_SCHEMES, V2_RUNNER)


@pytest.mark.parametrize("family", FAMILIES)
def test_edits_land_where_training_puts_them(generated, family):
    reference, batch = generated(family)
    for editor, strength, prompt, served in batch:
        reference.compare(prompt, served["tokens"], served["logprobs"], editor, spell(strength))


@pytest.mark.parametrize("family", FAMILIES)
def test_detectors_read_what_they_read_in_training(generated, family):
    reference, batch = generated(family)
    for editor, strength, prompt, served in batch:
        expected = reference.readings("probe", prompt, served["tokens"], editor, strength)[:-1]
        torch.testing.assert_close(
            torch.from_numpy(served["readings"]), expected, atol=TOLERANCE, rtol=0
        )


def check_near_original(reference, batch, share):
    """Over a batch, rounding may move results by this share of what the edits do."""

    def outputs(prompt, answer, editor, strength):
        readings = reference.readings("probe", prompt, answer, editor, strength)[:-1]
        return reference.expected(prompt, answer, editor, spell(strength)), readings

    def distances(these, those):
        return torch.stack([torch.dist(*pair) for pair in zip(these, those, strict=True)])

    errors, effects = [], []
    for editor, strength, prompt, served in batch:
        found = torch.tensor(served["logprobs"]), torch.from_numpy(served["readings"])
        steered, stock = (outputs(prompt, served["tokens"], editor, s) for s in (strength, 0))
        assert (distances(found, steered) < distances(found, stock)).all()
        errors.append(distances(found, steered))
        effects.append(distances(stock, steered))
    assert (sum(errors) / sum(effects)).max() < share


def test_int8_copy_is_steered_and_read_as_its_original(generated):
    check_near_original(*generated("w8a8"), 0.25)  # activations are rounded too


@pytest.mark.extended
@pytest.mark.parametrize("scheme", GPU_SCHEMES)
def test_copy_for_a_gpu_is_steered_and_read_as_its_original(interpreted, scheme):
    check_near_original(*interpreted(scheme), GPU_SCHEMES[scheme])
