"""Two probes that tell tokens which need the edit from ordinary text.

The gate is soft, and always applies. The probe behind `auto` is stricter, and reaches exactly zero.
"""

from collections.abc import Sequence

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from editors.frozen import FrozenModel
from editors.packing import Exchange, packs
from editors.tuned.editor import Tuned
from editors.tuned.lessons import Lesson

REGULARISATION = 0.3
# The state before an answer's first token is one among many, but decides the most.
FIRST_TOKEN_WEIGHT = 8.0
GATE_SLOPE, GATE_MIDDLE = 2.0, 0.5  # on the log-odds
# The log-odds at which the strength of `auto` leaves 0, and at which it reaches 1.
AUTO_RAMP = (1.0, 2.0)
MAX_ANSWERS = 4000

Answers = Sequence[Tensor]  # the states [tokens, d] that predict each one's tokens


def fit(
    model: FrozenModel, editor: Tuned, lessons: Sequence[Lesson], ordinary: Sequence[Exchange]
) -> None:
    """The gate learns from every question, the probe from those that the stock model gets wrong."""
    assert editor.reads
    plain: list[Tensor] = []
    for pack in packs([exchange] for exchange in ordinary):
        [states] = model.states(pack, [editor.reads]).cpu()
        plain += (states[rows[:-1]] for rows in pack.answer_rows)
    asked: list[Tensor] = []
    misled: list[Tensor] = []
    for lesson in lessons:
        rows, _, answers = lesson.scored
        for true, false in lesson.rankings:
            found = [lesson.suspended.states[rows[answers == i]] for i in (true[0], *false[:2])]
            asked += found
            misled += found if lesson.stock[true[0]] <= lesson.stock[list(false)].max() else []
    low, high = AUTO_RAMP
    for layer, needy, slope, zero in (
        (editor.gate, asked, GATE_SLOPE, GATE_MIDDLE),
        (editor.probe, misled or asked, 1 / (high - low), low),
    ):
        weight, bias = _log_odds(editor, needy[:MAX_ANSWERS], plain)
        layer.weight.copy_(slope * weight)
        layer.bias.copy_(slope * (bias - zero))


def _log_odds(editor: Tuned, needy: Answers, plain: Answers) -> tuple[Tensor, Tensor]:
    """Each class counts for half."""
    answers = [*needy, *plain]
    labels = [i < len(needy) for i, states in enumerate(answers) for _ in range(len(states))]
    weights = [1.0 if i else FIRST_TOKEN_WEIGHT for states in answers for i in range(len(states))]
    fitted = LogisticRegression(alpha=1 / REGULARISATION, class_weight="balanced", max_iter=500)
    fitted.fit(editor.features(torch.cat(answers).float()).numpy(), labels, weights)
    return torch.tensor(fitted.coef_), torch.tensor(fitted.intercept_)
