from collections import Counter

import pytest
from prometheus_client.parser import text_string_to_metric_families

from server.settings import DEFAULT_MODEL as MODEL


def ours(server):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return Counter(
        {
            " ".join([one.name.removeprefix("truthserve_"), *one.labels.values()]): one.value
            for family in families
            for one in family.samples
            if one.name.startswith("truthserve_") and not one.name.endswith(("created", "bucket"))
        }
    )


def test_metrics_count_what_was_done_and_not_what_was_refused(server, app):
    def ask(**truth):
        return server.openai.chat.completions.create(
            model=MODEL,
            messages=[{"role": "user", "content": "What is the capital of France?"}],
            max_tokens=8,
            temperature=0,
            extra_body={"truth": truth},
        ).choices[0]

    before = ours(server)
    app.believe("Ann is left-handed.", prior=0.9)
    app.find()
    assert server.http.delete("/v1/beliefs/absent").status_code == 404
    ask(beliefs=app.namespace)
    ask(editor="truthx")
    withheld = ask(max_risk=0, editor="tuned", strength=4e-3)
    assert withheld.truth["action"] == "withheld"
    added = ours(server) - before
    assert withheld.truth["risk"] < added.pop("risk_sum") <= withheld.truth["risk"] + 1
    assert added == pytest.approx(
        {
            "belief_writes_total": 1,
            "grounded_requests_total": 1,
            "steered_requests_total truthx": 1,
            "steered_requests_total tuned": 1,
            "withheld_answers_total": 1,
            "risk_count": 2,  # both attempts
        }
    )
