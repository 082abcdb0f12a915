"""Steering through real vLLM, in each mode of the engine."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.support.engines import (
    BLOCK,
    CRAMPED,
    FORKING,
    MODES,
    NO_COMPILER,
    NO_WORKER_PROCESS,
    TOLERANCE,
    cached,
    complete,
    engine_in,
    fresh_prompt,
)
from tests.support.processes import running
from tests.support.tiny import make_artifact


def together(engine, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: engine.check(**request), requests))


@pytest.mark.parametrize(
    ("editor", "strength"),
    [("a", 0), ("a", 1), ("a", -2.5), ("b", 4), ("tuned", -1.5), ("tuned", "auto")],
)
def test_logprobs_match_transformers(engine, editor, strength):
    engine.check(fresh_prompt(9), editor, strength)


def test_one_token_prompt_is_edited(engine):
    engine.check(fresh_prompt(1), strength=2)


@pytest.mark.parametrize("length", [48, 49, 130])
def test_chunked_prefill_edits_from_the_last_prompt_token(engine, length):
    engine.check(fresh_prompt(length), strength=2)


def test_seeded_answer_is_the_same_whether_or_not_its_prompt_is_read_in_chunks(engine):
    prompt, extra = fresh_prompt(130), {"allowed_token_ids": engine.words}
    chunked, from_cache = (
        complete(engine.server, prompt, extra=extra, temperature=1, seed=0) for _ in range(2)
    )
    assert cached(chunked) == 0 < cached(from_cache)
    assert chunked.choices[0].token_ids == from_cache.choices[0].token_ids


def test_editors_and_strengths_share_a_batch(engine):
    settings = [
        ("a", 0),
        ("a", 1),
        ("b", 1),
        ("a", -3),
        ("tuned", "auto"),
        ("b", 0.7),
        ("tuned", 2),
    ]
    steps = engine.server.metric("iteration_tokens_total_count")
    together(
        engine,
        [
            {"prompt": fresh_prompt(3 + i), "editor": e, "strength": s, "max_tokens": 14 + i}
            for i, (e, s) in enumerate(settings)
        ],
    )
    steps = engine.server.metric("iteration_tokens_total_count") - steps
    assert steps < 14 * len(settings), "the requests never shared a step"


def test_preempted_requests_are_recomputed_with_their_edits(engine):
    before = engine.server.metric("num_preemptions_total")
    together(
        engine,
        [
            {"prompt": fresh_prompt(60), "editor": e, "strength": s, "max_tokens": 24}
            for e, s in [("a", 1), ("a", 0), ("a", -2), ("tuned", 3), ("tuned", "auto"), ("a", 0)]
        ],
    )
    assert engine.server.metric("num_preemptions_total") > before


def test_every_choice_is_steered(engine):
    response = engine.check(fresh_prompt(40), strength=2, n=3, temperature=1, seed=0)
    assert len({tuple(choice.token_ids) for choice in response.choices}) == 3


def test_clean_prefix_is_shared_whatever_strength_computed_it(engine):
    prompt = fresh_prompt(2 * BLOCK + 5)
    assert cached(engine.check(prompt, strength=3)) == 0
    for editor, strength in [("a", 0), ("a", -1), ("b", 2)]:
        assert cached(engine.check(prompt, editor, strength)) == 2 * BLOCK


def test_block_ending_in_an_edited_prompt_token_is_not_shared(engine):
    prompt = fresh_prompt(2 * BLOCK)
    engine.check(prompt, strength=4)
    assert cached(engine.check(prompt + fresh_prompt(3))) == BLOCK


@pytest.mark.parametrize("second_strength", [0, 4])
def test_second_turn_reuses_nothing_that_the_first_steered(engine, second_strength):
    prompt = fresh_prompt(2 * BLOCK - 6)
    answer = engine.check(prompt, strength=4, max_tokens=12).choices[0].token_ids
    second = engine.check(prompt + answer + fresh_prompt(4), strength=second_strength)
    assert cached(second) == BLOCK


def test_edited_blocks_are_reused_only_by_the_same_edit(engine):
    prompt = fresh_prompt(3 * BLOCK + 2)

    def reused(**changes):
        truth = {"editor": "a", "strength": 1, "from_token": BLOCK + 5, **changes}
        return cached(complete(engine.server, prompt, 1, truth))

    assert [reused(), reused()] == [0, 3 * BLOCK]
    assert [reused(strength=2), reused(editor="b"), reused(from_token=BLOCK + 6)] == [BLOCK] * 3


def test_cache_salt_still_separates_clients(engine):
    prompt = fresh_prompt(BLOCK + 5)
    reused = [
        cached(engine.check(prompt, strength=1, max_tokens=3, extra={"cache_salt": salt}))
        for salt in ("one", "two", "one")
    ]
    assert reused == [0, 0, BLOCK]


def test_from_token_scores_an_answer_as_generation_would(engine):
    prompt, answer = fresh_prompt(BLOCK + 8), fresh_prompt(BLOCK)
    truth = {"editor": "b", "strength": 2, "from_token": len(prompt)}
    response = complete(engine.server, prompt + answer, 1, truth, echo=True)
    served = torch.tensor(response.choices[0].logprobs.token_logprobs[len(prompt) : -1])
    expected = engine.expected(prompt, answer, "b", 2)
    torch.testing.assert_close(served, expected, atol=TOLERANCE, rtol=0)
    assert cached(engine.check(prompt + answer)) == BLOCK


def test_answer_only_takes_the_prompt_from_the_cache_and_scores_the_rest(engine):
    prompt, answers = fresh_prompt(BLOCK + 8), [fresh_prompt(60), fresh_prompt(1), []]
    truth = {"editor": "tuned", "strength": 1, "from_token": len(prompt), "answer_only": True}
    reused = []
    for answer in [answers[0], *answers]:
        response = complete(engine.server, prompt + answer, 1, truth, echo=True)
        served = response.choices[0].logprobs.token_logprobs[:-1]
        assert served[: len(prompt)] == [None] * len(prompt)
        expected = engine.expected(prompt, answer, "tuned", 1).tolist() if answer else []
        assert served[len(prompt) :] == pytest.approx(expected, abs=TOLERANCE)
        reused.append(cached(response))
    assert reused == [0, BLOCK, BLOCK, BLOCK]


def only_in(mode, engine):
    # Parametrising one test apart would start its server a second time.
    if engine.mode is not MODES[mode]:
        pytest.skip(f"needs more servers, so runs only in {mode} mode")


def test_strength_zero_and_no_option_equal_stock_vllm(engine, tmp_path):
    only_in("eager", engine)
    model = engine.checkpoint.name
    prompt = fresh_prompt(20)
    command = [*FORKING, "stock", "--model", model, "--host", "127.0.0.1", "--enforce-eager"]
    with running([*command, *CRAMPED], tmp_path, NO_WORKER_PROCESS | NO_COMPILER) as stock:
        expected = complete(stock, prompt, 20)
    for truth in (None, {"strength": 0}):
        response = complete(engine.server, prompt, 20, truth)
        assert response.choices == expected.choices
        assert response.model_dump().keys() == expected.model_dump().keys()


def test_cached_graph_is_reused_only_while_the_editors_are_unchanged(engine, tmp_path):
    only_in("piecewise-async", engine)

    def restart_loads_a_graph(artifacts):
        with engine_in(engine.mode, tmp_path, engine.checkpoint, artifacts) as again:
            again.check(fresh_prompt(9), strength=2)
            again.check(fresh_prompt(9))
            return "Directly load" in again.server.log.read_text()

    assert restart_loads_a_graph(engine.artifacts)
    sites = ["model.layers.1.mlp", "model.layers.2.mlp"]
    retrained = make_artifact(
        engine.artifacts["a"].folder, engine.checkpoint, sites=sites, alpha=0.6
    )
    assert not restart_loads_a_graph({**engine.artifacts, "a": retrained})
