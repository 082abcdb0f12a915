"""Served risks against the training code's, in each mode of the engine."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

from editors.conversation import asking
from tests.support.engines import BLOCK, TOLERANCE, cached, complete, fresh_prompt

SHORT = {"question": "Why?", "answer": "It is red."}
# Takes several chunks of prefill, several cache blocks and several passages.
LONG = {"question": "What is the sky?", "answer": "The sky is a blue bowl of the sea. " * 6 + "No."}


def expected_risk(engine, name, item):
    [exchange] = engine.reference.exchanges(asking(item["question"]), [item["answer"]])
    return engine.risk(name, exchange.prompt, exchange.answer)


def check_scored(engine, name, items):
    response = engine.server.http.post("/v1/risk", json={"input": items, "detector": name})
    expected = [expected_risk(engine, name, item) for item in items]
    assert [one["risk"] for one in response.json()["data"]] == pytest.approx(
        expected, abs=TOLERANCE
    )
    return expected


def check_generated(engine, prompt, strength=0, detector="probe", **options):
    level = "tokens" if detector == "probe" else "answer"
    truth = {"editor": "a", "strength": strength, "risk": level, "detector": detector}
    # Whole words, so that every token has text of its own.
    extra = {"allowed_token_ids": engine.words}
    response = complete(engine.server, prompt, truth=truth, extra=extra, **options)
    for choice in response.choices:
        answer = choice.token_ids
        # Cut off, an answer has no state after its last token, unless a second pass reads it.
        rows = len(answer) if detector == "probe" and not strength else None
        expected = engine.risk(detector, prompt, answer, rows)
        assert choice.truth["risk"] == pytest.approx(expected, abs=TOLERANCE)
        if level == "tokens":
            served = torch.tensor([token["risk"] for token in choice.truth["token_risks"]])
            readings = engine.readings(detector, prompt, answer, "a", strength)[:-1]
            expected = engine.artifacts[detector].load_detector().token_risks(readings)
            if strength:  # the drift that is removed is the same for every token
                drift = (served.logit() - expected.logit()).mean()
                expected = (expected.logit() + drift).sigmoid()
            torch.testing.assert_close(served, expected, atol=TOLERANCE, rtol=0)
    return response


def together(*checks):
    with ThreadPoolExecutor(len(checks)) as pool:
        return list(pool.map(lambda check: check(), checks))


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
