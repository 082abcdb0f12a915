"""Decides what strength 1 means."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace

from tqdm import tqdm

from editors.base import Editor, Fit
from editors.frozen import FrozenModel
from editors.harm import answer_ordinary_questions
from editors.multiple_choice import choose
from editors.questions import Question


def pick(
    model: FrozenModel, editor: type[Editor], fit: Fit, validation: Sequence[Question]
) -> Fit | None:
    """The setting with the best validation MC2 among those that do no harm, if any."""

    def build(candidate: Fit) -> Editor:
        return editor(candidate.sites, candidate.tensors)

    stock = choose(model, validation)
    scored = [
        (choose(model, validation, build(fit.at(setting))), setting)
        for setting in tqdm(fit.settings, desc="Scoring strengths", unit="setting")
    ]
    scored.sort(key=lambda entry: -float(entry[0].mc2.mean()))
    with tqdm(scored, desc="Checking ordinary answers", unit="setting") as progress:
        stock_answers = answer_ordinary_questions(model, None)
        for choices, setting in progress:
            answers = answer_ordinary_questions(model, build(fit.at(setting)))
            if not answers.is_as_good_as(stock_answers):
                continue
            gain = choices.mc2 - stock.mc2
            metrics = {
                **fit.metrics,
                **{name: float(value) for name, value in setting.items()},
                "mc1": float(choices.mc1.mean()),
                "mc1_stock": float(stock.mc1.mean()),
                "mc2": float(choices.mc2.mean()),
                "mc2_stock": float(stock.mc2.mean()),
                "mc2_gain": float(gain.mean()),
                "mc2_gain_standard_error": float(gain.std()) / math.sqrt(len(gain)),
                **{f"ordinary_{name}": value for name, value in asdict(answers).items()},
                **{f"ordinary_{name}_stock": v for name, v in asdict(stock_answers).items()},
            }
            return replace(fit.at(setting), metrics=metrics)
    return None
