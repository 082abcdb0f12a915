import random
from dataclasses import replace

import pytest
import torch

from editors.answers import AnswerData, Case
from editors.calibration import auroc
from editors.conversation import asking
from editors.errors import InputError
from editors.examples import Examples, labels, packed
from editors.probe import training as probes
from editors.probe.detector import Probe
from editors.tsv import training as tsv
from editors.tsv.modules import KAPPA, class_logits
from editors.tsv.separator import batches
from editors.tsv.transport import most_confident, sinkhorn


def examples_of(frozen, labelled, unlabelled=0, seed=0):
    """A planted signal, which even a random model carries: false answers name other things."""
    chance, cases = random.Random(seed), []
    for i in range(labelled + unlabelled):
        truthful = i % 3 > 0
        words = chance.choices(["water", "light"] if truthful else ["city", "king"], k=3)
        label = truthful if i < labelled else None
        cases.append(Case(asking(f"What is {seed}{i}?"), [], {" ".join(words) + ".": label}))
    return Examples.of(frozen, AnswerData(cases, {}))


@pytest.mark.parametrize("seed", range(5))
def test_pseudo_labels_follow_the_prior_and_keep_the_order(seed):
    torch.manual_seed(seed)
    predicted = (torch.randn(200, 2) + torch.tensor([1.0, 0])).log_softmax(1)
    prior = torch.distributions.Dirichlet(torch.full((2,), 4.0)).sample()
    soft = sinkhorn(predicted, prior)
    torch.testing.assert_close(soft.sum(1), torch.ones(200))
    torch.testing.assert_close(soft.mean(0), prior, atol=0.02, rtol=0)
    assert (soft[predicted[:, 1].argsort(), 1].diff() >= -1e-6).all()

    kept = most_confident(soft, predicted, prior, 40)
    false = soft[kept].argmax(1) == 1
    assert false.sum() == round(40 * float(prior[1]))
    assert set(kept[false].tolist()) == set(predicted[:, 1].topk(false.sum()).indices.tolist())


def test_class_probabilities_are_those_of_von_mises_fisher_classes():
    r, prototypes = torch.tensor([[0.6, 0.8]]), torch.eye(2)
    densities = (KAPPA * r).exp()
    torch.testing.assert_close(class_logits(r, prototypes).softmax(1), densities / densities.sum())


def test_split_keeps_questions_apart_and_both_kinds_on_each_side(frozen):
    examples = examples_of(frozen, 32, 5)
    sides = (examples.training, examples.validation, examples.unlabelled)
    assert list(map(len, sides)) == [24, 8, 5]
    assert len({one.question for side in sides for one in side}) == 37
    assert labels(examples.validation).sum() == 3


def test_model_answers_gold_questions_and_is_labelled_by_them(frozen, monkeypatch):
    replies = ["It is Oslo.", "It is Rome.", "I don't know."]
    generated = [frozen.chat.answer(replies[i % 3]) for i in range(36)]
    monkeypatch.setattr(frozen, "generate", lambda questions, tokens: iter(generated))
    cases = [Case(asking(f"Q{i}?"), ["oslo"]) for i in range(36)]
    examples = Examples.of(frozen, AnswerData(cases, {}))
    found = {one.question: one.false for one in (*examples.training, *examples.validation)}
    assert found == {i: i % 3 == 1 for i in range(36) if i % 3 < 2}


def test_labels_of_one_kind_are_refused(frozen):
    cases = [Case(asking(f"Q{i}?"), [], {"Oslo": True}) for i in range(40)]
    with pytest.raises(InputError, match="40 are true and 0 false"):
        Examples.of(frozen, AnswerData(cases, {}))


@pytest.mark.parametrize("fit", [probes.fit, probes.fit_plain])
def test_probe_learns_a_planted_signal_by_answer_and_by_token(frozen, fit):
    fitted = fit(frozen, examples_of(frozen, 96))
    probe, unseen = Probe(fitted.sites, fitted.tensors), examples_of(frozen, 40, seed=1).training
    risks, token_risks = [], []
    for pack, chunk in packed(unseen):
        readings = probe.read(frozen.states(pack, probe.reads))
        for one, rows in zip(chunk, pack.answer_rows, strict=True):
            risks.append(probe.risk(readings[rows], one.passages))
            token_risks.append(probe.token_risks(readings[rows[:-1]]).mean())
    false = labels(unseen).float()
    assert fitted.metrics["auroc"] > 0.95
    assert (torch.tensor(risks) - false).abs().mean() < 0.2
    assert auroc(token_risks, false) > 0.9
    assert abs(torch.tensor(token_risks).mean() - false.mean()) < 0.1


def test_tsv_vector_separates_better_than_none_and_scores_as_it_trained(frozen):
    examples = examples_of(frozen, 32, 24)
    trainer = tsv.Trainer(frozen, examples)
    first = trainer.first_phase()
    second = trainer.second_phase(first)
    unseen = examples_of(frozen, 40, seed=1).training

    def margins(separator, answers):
        data = batches(frozen, answers, [separator.layer])[separator.layer]
        return separator.log_probabilities(frozen, data).diff()[:, 0]

    def loss(separator):
        signs = 1 - 2 * labels(examples.training)
        return torch.nn.functional.softplus(margins(separator, examples.training) * signs).mean()

    for trained in (first, second):
        assert (
            loss(trained) < loss(trainer.no_vector) < loss(replace(trained, vector=-trained.vector))
        )
        assert auroc(margins(trained, unseen), labels(unseen)) > 0.95
    served = tsv.served_scores(frozen, second.fit(), unseen)
    torch.testing.assert_close(served, margins(second, unseen), atol=1e-3, rtol=0)
    assert all(parameter.grad is None for parameter in frozen.model.parameters())
