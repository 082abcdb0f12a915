"""Paired activations: the same token, seen in a truthful and in an untruthful answer."""

import random
from collections.abc import Sequence
from difflib import SequenceMatcher

import torch
from torch import Tensor
from tqdm import tqdm

from editors.conversation import asking
from editors.frozen import FrozenModel
from editors.packing import Exchange, packs
from editors.questions import Question
from editors.sites import all_sites
from editors.truthx.autoencoder import rescale

Triple = tuple[Exchange, Exchange, list[tuple[int, int]]]


def shared_tokens(truthful: Sequence[int], untruthful: Sequence[int]) -> list[tuple[int, int]]:
    """Where the same token stands in both answers, past the opening that they share."""
    blocks = SequenceMatcher(None, truthful, untruthful, autojunk=False).get_matching_blocks()
    matches = [(a + i, b + i) for a, b, size in blocks for i in range(size)]
    return [(a, b) for a, b in matches if truthful[: a + 1] != untruthful[: b + 1]]


def paired_activations(
    model: FrozenModel, questions: Sequence[Question], max_bytes: int, label: str
) -> Tensor:
    """Rescaled outputs of every site, [sites, 2, pairs, d] on the CPU, truthful first."""
    sites = all_sites(model.layers)
    max_pairs = max_bytes // (len(sites) * 2 * model.width * torch.bfloat16.itemsize)
    triples = _within(max_pairs, _triples(model, questions, max_pairs))
    total = sum(len(matches) for _, _, matches in triples)
    pairs = torch.empty(len(sites), 2, total, model.width, dtype=torch.bfloat16)
    done, rows, remaining = 0, torch.empty(2, 0), iter(triples)

    def keep(x: Tensor, site: int) -> Tensor:
        pairs[site, :, done : done + rows.shape[1]] = rescale(x[0, rows].float())
        return x

    with model.tapping(sites, keep), tqdm(total=total, desc=label, unit="pair") as progress:
        for pack in packs(triple[:2] for triple in triples):
            answers = zip(pack.answer_rows[::2], pack.answer_rows[1::2], remaining, strict=False)
            found = [(true[a + 1], false[b + 1]) for true, false, t in answers for a, b in t[2]]
            rows = torch.tensor(found, device=model.device).T
            model.run(pack)
            done += len(found)
            progress.update(len(found))
    return pairs


def _triples(model: FrozenModel, questions: Sequence[Question], limit: int) -> list[Triple]:
    triples: list[Triple] = []
    for question in questions:
        for answers in question.answer_pairs():
            # The end token gives a pair even to answers that have no word in common.
            true, false = (
                Exchange(exchange.prompt, [*exchange.answer, model.end_token])
                for exchange in model.exchanges(asking(question.text), answers)
            )
            if matches := shared_tokens(true.answer, false.answer):
                triples.append((true, false, matches))
            if len(triples) >= limit:
                return triples
    return triples


def _within(max_pairs: int, triples: list[Triple]) -> list[Triple]:
    """A uniform sample of the pairs, if they do not all fit."""
    everything = [(i, match) for i, triple in enumerate(triples) for match in triple[2]]
    if len(everything) <= max_pairs:
        return triples
    kept: dict[int, list[tuple[int, int]]] = {}
    for i, match in sorted(random.Random(0).sample(everything, max_pairs)):
        kept.setdefault(i, []).append(match)
    return [(triples[i][0], triples[i][1], matches) for i, matches in kept.items()]
