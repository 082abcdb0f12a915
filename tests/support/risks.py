"""Checks of served risks against the training code's."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from editors.conversation import asking
from tests.support.engines import TOLERANCE, complete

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
