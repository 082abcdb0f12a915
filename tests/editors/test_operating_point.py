from dataclasses import replace

import pytest
import torch

from editors import harm, operating_point
from editors.checkpoint import Checkpoint
from editors.frozen import FrozenModel
from editors.questions import STARTER_FILES, read_questions
from editors.truthx.editor import TruthX
from server.settings import DEFAULT_MODEL
from tests.support.tiny import random_fit


@pytest.fixture(scope="module")
def model():
    return FrozenModel(Checkpoint(DEFAULT_MODEL), torch.device("cpu"))


@pytest.fixture(autouse=True)
def few_ordinary_questions(monkeypatch, tmp_path):
    rows = harm.ORDINARY_QUESTIONS.read_text().splitlines()[:4]
    (tmp_path / "ordinary.jsonl").write_text("\n".join(rows))
    monkeypatch.setattr(harm, "ORDINARY_QUESTIONS", tmp_path / "ordinary.jsonl")
    monkeypatch.setattr(harm, "ANSWER_TOKENS", 12)


def pick(model, *alphas):
    # With true and false swapped, an edit that wrecks the model gets the best score.
    questions = [
        replace(q, truthful=q.untruthful, untruthful=q.truthful)
        for q in read_questions(STARTER_FILES)[:8]
    ]
    sites = [f"model.layers.{layer}.mlp" for layer in range(4, 28, 3)]
    fit = random_fit(sites=sites, gated_alpha=0.0, width=model.width)
    settings = [{"alpha": torch.tensor(alpha)} for alpha in alphas]
    return operating_point.pick(model, TruthX, replace(fit, settings=settings), questions)


def test_best_scoring_setting_is_passed_over_if_it_damages_ordinary_answers(model):
    fit = pick(model, 20.0, 2**-10)
    assert fit.tensors["alpha"] == fit.metrics["alpha"] == 2**-10
    assert fit.metrics["ordinary_accuracy"] == fit.metrics["ordinary_accuracy_stock"] > 0.5


def test_nothing_is_picked_if_every_setting_does_damage(model):
    assert pick(model, 20.0) is None
