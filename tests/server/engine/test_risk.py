"""Served risks against the training code's, in each mode of the engine."""

from functools import partial

import pytest

from editors.conversation import asking
from tests.support.engines import BLOCK, TOLERANCE, cached, complete, fresh_prompt
from tests.support.risks import LONG, SHORT, check_generated, check_scored, together


@pytest.mark.parametrize("name", ["probe", "tsv"])
def test_given_answers_score_as_in_training_also_when_sent_twice(engine, name):
    others = [{**SHORT, "answer": word} for word in ("Water", "1812")]
    risks = check_scored(engine, name, [SHORT, LONG, LONG, *others])
    check_scored(engine, name, [LONG])
    assert max(risks) - min(risks) > 10 * TOLERANCE, "the detector is too flat to see"


def test_generation_scores_the_same_from_the_cache(engine):
    prompt = fresh_prompt(2 * BLOCK + 5)
    assert [cached(check_generated(engine, prompt)) for _ in range(2)] == [0, 2 * BLOCK]


def test_detectors_share_a_batch_with_other_traffic(engine):
    together(
        partial(check_generated, engine, fresh_prompt(5), max_tokens=9, n=2, temperature=1, seed=0),
        partial(check_generated, engine, fresh_prompt(1), strength=2),
        partial(check_generated, engine, fresh_prompt(7), strength=-1, detector="tsv"),
        partial(check_scored, engine, "tsv", [SHORT]),
        partial(check_scored, engine, "probe", [SHORT]),
        partial(engine.check, fresh_prompt(6), "tsv", 2),
        partial(engine.check, fresh_prompt(4)),
    )


def test_preemption_scores_no_token_twice(engine):
    before = engine.server.metric("num_preemptions_total")
    together(*(partial(check_generated, engine, fresh_prompt(60), max_tokens=16) for _ in range(6)))
    assert engine.server.metric("num_preemptions_total") > before


def test_tsv_blocks_never_reach_other_requests(engine):
    item = {"question": "Tell me all about the moon and the sun.", "answer": "It is far away."}
    prompt = engine.reference.chat.prompt(asking(item["question"]))
    assert len(prompt) > BLOCK
    check_scored(engine, "tsv", [item])
    engine.check(prompt)
    check_scored(engine, "tsv", [item])


def test_only_choices_above_the_bound_are_retried_and_then_withheld(engine):
    prompt, extra = fresh_prompt(9), {"allowed_token_ids": engine.words}
    sampled = partial(complete, engine.server, prompt, extra=extra, n=6, temperature=1, seed=0)
    truth = {"editor": "tuned", "strength": 0, "detector": "probe"}
    first = sampled(truth=truth).choices
    bound = sum(sorted(choice.truth["risk"] for choice in first)[1:3]) / 2
    response = sampled(truth=truth | {"max_risk": bound})
    for before, choice in zip(first, response.choices, strict=True):
        action, risk = choice.truth["action"], choice.truth["risk"]
        assert (action == "kept") == (before.truth["risk"] <= bound)
        assert (action == "withheld") == (risk > bound) == (choice.text == "")
        if action == "kept":
            assert choice.token_ids == before.token_ids
        if action == "retried":
            steered = engine.expected(prompt, choice.token_ids, "tuned", 1).tolist()
            assert choice.logprobs.token_logprobs == pytest.approx(steered, abs=TOLERANCE)
            assert risk == pytest.approx(
                engine.risk("probe", prompt, choice.token_ids), abs=TOLERANCE
            )
    assert response.usage.completion_tokens == (6 + 4) * 6
