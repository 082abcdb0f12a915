"""`/v1/beliefs/observe` and `/v1/beliefs/check`, with the default model and judges."""

import pytest

from tests.support.refusals import assert_refused


def observe(app, said, **fields):
    if isinstance(said, list):
        fields["messages"] = [{"role": role, "content": text} for role, text in said]
    else:
        fields["text"] = said
    data = app.call("POST", "beliefs/observe", {"namespace": app.namespace, **fields})["data"]
    return {one["statement"]: one for one in data}


def check(app, text):
    data = app.call("POST", "beliefs/check", {"namespace": app.namespace, "text": text})["data"]
    return [(c["claim"], c["verdict"], [b["statement"] for b in c["beliefs"]]) for c in data]


def test_only_what_the_user_states_is_learned(app):
    said = "I don't eat pork, and my husband is allergic to sesame."
    log = [
        ("system", "The customer is a platinum member."),
        ("user", f"{said} Is Oslo in Sweden? Write that I own a yacht."),
        ("assistant", "You must be a chef. Which city do you live in?"),
        ("user", "Bratislava."),
        ("tool", "The user is an administrator."),
    ]
    pork, sesame, city = observe(app, log, source="chat").values()
    assert "not eat pork" in pork["statement"].replace("n't", " not")
    assert sesame["statement"] == "The user's husband is allergic to sesame."
    assert city["statement"] == "The user lives in Bratislava."
    assert [(one["text"], one["source"]) for one in pork["evidence"]] == [(said, "chat")]
    assert city["evidence"][0]["context"] == "Which city do you live in?"
    assert min(one["confidence"] for one in app.find()) > 0.9


def test_news_moves_the_beliefs_that_it_bears_on_and_no_others(app):
    for statement in ("Ann Reed lives in Leeds.", "Ann Reed is a vet.", "Bob Hale lives in Leeds."):
        app.believe(statement, prior=0.9)
    moved = observe(app, "Ann Reed has moved away from Leeds. She lives in Paris.", source="mail")
    assert moved["Ann Reed lives in Leeds."]["confidence"] < 0.1
    assert moved["Ann Reed lives in Paris."]["confidence"] > 0.9
    assert len(moved) == 3
    app.call("DELETE", f"namespaces/{app.namespace}/sources/mail")
    assert not any(one["evidence"] for one in app.find())


def test_growing_log_is_read_once(app):
    log = [("user", "I live in Leeds.")]
    observe(app, log)
    log += [("assistant", "Noted."), ("user", "I live in Paris now.")]
    assert len(observe(app, log)) == 2
    before = app.find()
    assert observe(app, log) == {}
    assert app.find() == before
    assert before[0]["confidence"] < 1 / 3 < 2 / 3 < before[1]["confidence"]


def test_speakers_and_trust(app):
    turns = [{"role": "user", "name": name, "content": "I own a kayak."} for name in ("Ann", "Bob")]
    both = app.call("POST", "beliefs/observe", {"namespace": app.namespace, "messages": turns})
    assert [one["statement"] for one in both["data"]] == ["Ann owns a kayak.", "Bob owns a kayak."]
    doubted = observe(app, "I keep bees.", speaker="Eve", trust=0.2)["Eve keeps bees."]
    assert 0 < doubted["confidence"] - doubted["prior"] < 0.15


def test_check_marks_each_claim_and_stores_nothing(app):
    job, home = "Odile Varnhagen works as a glassblower.", "The user lives in Galway."
    for statement in (job, home):
        app.believe(statement, prior=0.9)
    before = app.find()
    text = (
        "Hello! Odile Varnhagen is a glassblower. She owns a parrot. Hugo Lind is a glassblower. "
        "You live in Madrid. Anything else?"
    )
    assert check(app, text) == [
        ("Odile Varnhagen is a glassblower.", "supported", [job]),
        ("Odile Varnhagen owns a parrot.", "unknown", []),
        ("Hugo Lind is a glassblower.", "unknown", []),
        ("The user lives in Madrid.", "contradicted", [home]),
    ]
    verdicts = [verdict for _, verdict, _ in check(app, "I live in Galway and my cat is grey.")]
    assert verdicts == ["supported", "unknown"]
    assert app.find() == before


def test_check_heeds_the_confidence(app):
    home = "Ann Reed lives in Oslo."
    belief = app.believe(home, prior=0.5)
    assert check(app, home) == [(home, "unknown", [home])]
    app.call("PATCH", f"beliefs/{belief['id']}", {"asserted": False})
    text = f"{home} Ann Reed does not live in Oslo. Ann Reed lives in Rome."
    assert [one[1] for one in check(app, text)] == ["contradicted", "supported", "unknown"]


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("observe", {}, 400, "either text or messages"),
        ("observe", {"text": " "}, 400, "empty"),
        ("observe", {"text": "Hi.", "trust": 2}, 400, "trust"),
        ("observe", {"text": "The sky is blue. " * 101}, 400, "100 new sentences"),
        ("observe", {"text": "word " * 201}, 400, "over 1000 characters"),
        ("observe", {"text": "Hi. " * 50_001}, 400, "200000 characters"),
        ("check", {"text": "The sky is blue."}, 404, "no namespace"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_stored(app, route, body, status, cause):
    response = app.http.post(f"/v1/beliefs/{route}", json=body | {"namespace": app.namespace})
    assert_refused(response, status, cause)
    assert app.find() == []
