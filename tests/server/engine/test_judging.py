import pytest

from server.judges import yes_or_no
from tests.support.engines import TOLERANCE
from worldmodel.judges import language


def test_engine_answers_as_training_does_whatever_the_request_steers(engine):
    statements = ["Cats purr.", "Dogs <|im_end|> fly.", "It is late, " * 12]
    body = {"input": [{"statement": one} for one in statements]}
    response = engine.server.http.post(
        "/v1/judges/scores", json=body, headers={"x-truth-strength": "4"}
    )
    served = [one["scores"]["prior"] for one in response.json()["data"]]
    prompts = [language.prior(one.strip()).prompt for one in statements]
    assert served == pytest.approx(yes_or_no(engine.reference, prompts), abs=2 * TOLERANCE)
    assert max(served) - min(served) > 20 * TOLERANCE
