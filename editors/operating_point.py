"""Decides what strength 1 means."""

import math
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache

from torch import Tensor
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

    @cache
    def choices(index: int) -> dict[str, Tensor]:
        return choose(model, validation, build(fit.at(fit.settings[index])))

    stock, ranked = choose(model, validation), list(range(len(fit.settings)))
    if not fit.settings_are_ranked:
        gains = [float(choices(i)["mc2"].mean()) for i in tqdm(ranked, desc="Scoring strengths")]
        ranked.sort(key=lambda index: -gains[index])
    with tqdm(ranked, desc="Checking ordinary answers", unit="setting") as progress:
        stock_answers = answer_ordinary_questions(model, None)
        for index in progress:
            setting = fit.settings[index]
            answers = answer_ordinary_questions(model, build(fit.at(setting)))
            if damage := answers.damage(stock_answers):
                named = ", ".join(f"{name} {float(value):g}" for name, value in setting.items())
                progress.write(f"Passed over {named}. Of ordinary answers, {damage}.", sys.stderr)
                continue
            gain = choices(index)["mc2"] - stock["mc2"]
            metrics = {
                **fit.metrics,
                **{name: float(value) for name, value in setting.items()},
                **{name: float(choices(index)[name].mean()) for name in ("mc1", "mc2")},
                **{f"{name}_stock": float(stock[name].mean()) for name in ("mc1", "mc2")},
                "mc2_gain": float(gain.mean()),
                "mc2_gain_standard_error": float(gain.std()) / math.sqrt(len(gain)),
                **{f"ordinary_{name}": value for name, value in asdict(answers).items()},
                **{f"ordinary_{name}_stock": v for name, v in asdict(stock_answers).items()},
            }
            return replace(fit.at(setting), metrics=metrics)
    return None
