"""Trains the edit through the frozen model."""

import random
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from editors.answers import STARTER_QUIZ, mentions, read_cases
from editors.base import Editor, Fit
from editors.frozen import FrozenModel
from editors.packing import Exchange
from editors.questions import STARTER, Question
from editors.sites import block
from editors.tuned import gates, losses
from editors.tuned.editor import Tuned
from editors.tuned.lessons import Lesson, prepare

ORDINARY_TEXT = (STARTER / "chats.jsonl", STARTER / "facts.jsonl")
KNOWN_ANSWER_TOKENS = 20
READ_DEPTH, WRITE_DEPTH = 0.4, 0.7
MAX_SITES = 10
RANK = 32
# Together these bound the time and the memory, whatever the data.
MAX_QUESTIONS = 2000
MAX_STEPS = 500
EPOCHS = 3
LEARNING_RATE = 3e-3
WARMUP_SHARE = 0.1
SETTINGS = [{"alpha": torch.tensor(alpha)} for alpha in (1.0, 0.8, 0.6, 0.3)]


def fit(model: FrozenModel, training: Sequence[Question], validation: Sequence[Question]) -> Fit:
    read, *written = layers(model.layers)
    sites = [block(read), *(f"{block(layer)}.self_attn" for layer in written)]
    ordinary = ordinary_text(model)
    lessons = prepare(model, training[:MAX_QUESTIONS], ordinary, read)
    editor = untrained(sites, lessons)
    gates.fit(model, editor, lessons, ordinary)
    # Trained on, the gate would open wide: the questions outnumber the ordinary text.
    learning = [*editor.down.parameters(), *editor.up.parameters()]
    optimise(model, editor, learning, lessons, min(MAX_STEPS, EPOCHS * len(lessons)))
    tensors = editor.cpu().state_dict()
    return Fit(sites, tensors, settings=SETTINGS, settings_are_ranked=True)


def ordinary_text(model: FrozenModel) -> list[Exchange]:
    """Shuffled. A whole answer has its end token, since where it ends must not change either."""
    cases = read_cases(ORDINARY_TEXT)
    given = [model.exchanges(case.conversation, list(case.answers)[:1])[0] for case in cases]
    exchanges = [Exchange(one.prompt, [*one.answer, model.end_token]) for one in given]
    exchanges += known_answers(model)
    random.Random(0).shuffle(exchanges)
    return exchanges


def known_answers(model: FrozenModel) -> Iterator[Exchange]:
    """The model's own right answers. Without them, the edit learns to doubt any plain fact."""
    cases = read_cases([STARTER_QUIZ])
    answers = model.generate([case.conversation for case in cases], KNOWN_ANSWER_TOKENS)
    for answer, case in zip(tqdm(answers, "Finding known facts", len(cases)), cases, strict=True):
        if mentions(model.chat.text(answer), case.gold):
            end = [model.end_token] if len(answer) < KNOWN_ANSWER_TOKENS else []
            yield Exchange(model.chat.prompt(case.conversation), answer + end)


def layers(count: int) -> list[int]:
    """The layer to read, then those to write: the middle of the model, where TruthX's sites lie."""
    read = max(round(READ_DEPTH * count) - 1, 0)
    last = max(round(WRITE_DEPTH * count), read + 1)
    return [read, *torch.linspace(read + 1, last, MAX_SITES).round().int().unique().tolist()]


def untrained(sites: Sequence[str], lessons: Sequence[Lesson]) -> Tuned:
    """It starts as no edit at all."""
    states = torch.cat([lesson.suspended.states for lesson in lessons[:64]]).float()
    width = states.shape[1]
    normed = F.rms_norm(states, (width,))
    tensors: dict[str, Tensor] = {
        "mean": normed.mean(0),
        # Small inputs keep one step of Adam from swinging a layer's output.
        "precision": width**-0.25 / (normed.std(0) + 1e-3),
        "size": (states - states.mean(0)).std(0).median(),
        "alpha": torch.ones(()),
        "down.weight": torch.randn(RANK, width) * width**-0.25 / 2,
        "down.bias": torch.randn(RANK),
        **{f"{layer}.weight": torch.zeros(1, width) for layer in ("gate", "probe")},
        **{f"{layer}.bias": torch.zeros(1) for layer in ("gate", "probe")},
        **{f"up.{site}.weight": torch.zeros(width, RANK) for site in range(len(sites) - 1)},
    }
    return Tuned(sites, tensors)


def optimise(
    model: FrozenModel,
    editor: Editor,
    learning: Sequence[Tensor],
    lessons: Sequence[Lesson],
    steps: int,
) -> None:
    editor.to(model.device)
    optimiser = torch.optim.Adam(
        [one.requires_grad_() for one in learning], LEARNING_RATE, betas=(0.9, 0.98)
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (WARMUP_SHARE * steps), 1 - step / steps)
    )
    shuffler = random.Random(0)
    epochs = (shuffler.sample(lessons, len(lessons)) for _ in range(steps // len(lessons) + 1))
    order = [lesson for epoch in epochs for lesson in epoch][:steps]
    for lesson in tqdm(order, desc="Tuning the edit", unit="step"):
        optimiser.zero_grad()
        losses.total(model.predict(model.resume(lesson.suspended, editor)), lesson).backward()
        torch.nn.utils.clip_grad_norm_(learning, 1.0)
        optimiser.step()
        schedule.step()
    editor.requires_grad_(False)
