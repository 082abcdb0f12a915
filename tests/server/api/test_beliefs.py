"""Through HTTP, with the default model, embedder and judges."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from editors.checkpoint import Checkpoint
from editors.rows import digests
from server.cli import main
from server.settings import DEFAULT_MODEL
from tests.support.app import App
from tests.support.beliefs import FOR
from tests.support.refusals import assert_refused
from worldmodel.judges import examples


def said(text, year):
    return [{"text": text, "observed_at": f"{year}-06-01"}]


def test_life_of_a_belief(app):
    belief = app.believe("The parcel is lost.", prior=0.07, metadata={"order": 7})
    path = f"beliefs/{belief['id']}"
    sign = {"text": "No scan for a week.", "likelihood_if_true": 0.98, "likelihood_if_false": 0.17}
    moved = app.call("POST", f"{path}/evidence", sign)
    assert round(moved["confidence"], 4) == 0.3026
    assert "+23.3 points, to 30.3%" in app.call("GET", f"{path}/proof")["prose"]
    assert app.call("PATCH", path, {"asserted": True})["confidence"] == 1
    assert app.call("PATCH", path, {"metadata": {"order": 8}})["asserted"] is True
    assert app.call("PATCH", path, {"asserted": None})["confidence"] == moved["confidence"]
    assert app.call("DELETE", f"{path}/evidence/{moved['evidence'][0]['id']}")["confidence"] == 0.07
    assert [event["cause"] for event in app.call("GET", f"{path}/history")["data"]] == [
        "created",
        "evidence_added",
        "asserted_true",
        "metadata_changed",
        "assertion_lifted",
        "evidence_retracted",
    ]
    assert app.call("DELETE", path)["deleted"] is True
    assert_refused(app.http.get(f"/v1/{path}"), 404, "no belief")


@pytest.mark.parametrize("subject", ["", "The user ", "Sam "])
@pytest.mark.parametrize("tongue_first", [True, False])
def test_spicy_food(app, server, subject, tongue_first):
    spicy, weak = f"{subject}happily eats very spicy food", f"{subject}has a weak tongue"
    alone = App(server).believe(spicy, evidence=[f"{subject}ordered the spicy tuna roll"])
    assert alone["confidence"] > alone["prior"] + 0.05
    made = {one: app.believe(one) for one in ([weak, spicy] if tongue_first else [spicy, weak])}
    lowered = app.again(made[spicy])["prior"]
    assert lowered < alone["prior"] - 0.03
    app.call("PATCH", f"beliefs/{made[weak]['id']}", {"asserted": False})
    assert app.again(made[spicy])["prior"] > lowered + 0.03


def test_negation_is_kept_and_a_paraphrase_is_merged(app):
    allowed = app.believe("Dogs are allowed in the office.", prior=0.9)
    assert app.believe("Dogs are permitted in the office.")["id"] == allowed["id"]
    banned = app.believe("Dogs are not allowed in the office.", prior=0.9)
    assert [one["id"] for one in banned["contradicts"]] == [allowed["id"]]
    assert banned["confidence"] + app.again(allowed)["confidence"] <= 1


def test_loves_then_hates_keeps_both_and_favours_the_later(app):
    app.believe("Ann loves jazz.", evidence=said("Ann said that she loves jazz.", 2020))
    app.believe("Ann hates jazz.", evidence=said("Ann said that she hates jazz.", 2024))
    loves, hates = app.find()
    assert loves["confidence"] < 0.3 < 0.7 < hates["confidence"]


@pytest.mark.parametrize("order", [1, -1])
def test_new_employer_outranks_the_old_and_retires_nothing_else(app, order):
    others = ["Ann lives in Leeds.", "Bob works at Acme.", "Ann speaks French."]
    kept = [app.believe(one, evidence=said(one, 2019)) for one in others]
    for firm, year in [("Acme", 2020), ("Globex", 2024)][::order]:
        app.believe(f"Ann works at {firm}.", evidence=said(f"Ann has a job at {firm}.", year))
    likely = [one["statement"] for one in app.find(q="Where does Ann work?", min_confidence=0.5)]
    assert likely[0] == "Ann works at Globex."
    assert "Ann works at Acme." not in likely
    assert all(app.again(one)["confidence"] > one["confidence"] - 0.02 for one in kept)


def test_unrelated_evidence_changes_nothing(app):
    belief = app.believe("Ann plays the violin.", evidence=["Ann renewed her passport in May."])
    assert belief["confidence"] == belief["prior"]


def test_chat_stores_nothing_and_a_recalled_belief_posted_back_adds_nothing(app, server):
    belief = app.believe("Ann owns a kayak.", evidence=["Ann paddled her kayak on Sunday."])
    before = app.call("GET", "namespaces")
    messages = [
        {"role": "system", "content": belief["statement"]},
        {"role": "user", "content": "Hi"},
    ]
    server.openai.chat.completions.create(model="", messages=messages, max_tokens=2)
    assert app.believe(belief["statement"], evidence=[belief["evidence"][0]["text"]]) == belief
    assert app.call("GET", "namespaces") == before


def test_search_finds_by_meaning_and_by_name(app):
    statements = [f"Invoice INV-{n} is overdue." for n in range(4470, 4478)] + ["Ann is vegan."]
    bodies = [{"statement": one, "prior": 0.8, "namespace": app.namespace} for one in statements]
    created = app.call("POST", "beliefs/batch", {"beliefs": bodies})["data"]
    assert [one["confidence"] for one in created] == [0.8] * 9
    assert app.find(q="INV-4473")[0]["statement"] == statements[3]
    assert app.find(q="who avoids meat and dairy")[0]["statement"] == "Ann is vegan."


def test_sources_and_namespaces(app):
    source = "https://example.com/a b?c"
    belief = app.believe("It rains.", prior=0.5, evidence=[{"text": "x", "source": source, **FOR}])
    assert {"name": app.namespace, "beliefs": 1, "evidence": 1} in app.call("GET", "namespaces")[
        "data"
    ]
    stranger = app.http.get(f"/v1/beliefs/{belief['id']}", params={"namespace": "other"})
    assert_refused(stranger, 404, "namespace")
    path = f"namespaces/{app.namespace}"
    assert app.call("DELETE", f"{path}/sources/{source.replace('?', '%3F')}")["evidence"] == 1
    assert app.again(belief)["confidence"] == 0.5
    assert app.call("DELETE", path)["beliefs"] == 1
    assert app.find() == []
    assert_refused(app.http.delete(f"/v1/{path}"), 404, "no namespace")


def test_32_concurrent_writers_lose_nothing(app):
    def write(n):
        sign = {"text": f"sign {n}", "likelihood_if_true": 0.55, "likelihood_if_false": 0.5}
        return app.believe("The bridge is open.", evidence=[sign])["id"]

    with ThreadPoolExecutor(32) as pool:
        assert len(set(pool.map(write, range(64)))) == 1
    [belief] = app.find()
    odds = belief["prior"] / (1 - belief["prior"]) * 1.1**64
    assert belief["confidence"] == pytest.approx(odds / (1 + odds))


def test_users_text_stays_out_of_the_log(app, server):
    app.believe(
        "Ann keeps an axolotl.", evidence=[{"text": "An axolotl tank.", "source": "quokka"}]
    )
    app.find(q="axolotl")
    app.call("DELETE", f"namespaces/{app.namespace}/sources/quokka")
    app.call("GET", "judges")
    log = server.log.read_text()
    assert f"{app.namespace}/sources/" in log
    assert "axolotl" not in log and "quokka" not in log


def test_shipped_calibration_is_served_and_comes_from_the_starter_data(app):
    calibration = app.call("GET", "judges")
    assert calibration["fingerprint"] == Checkpoint(DEFAULT_MODEL).fingerprint
    assert calibration["data"] == digests([examples.STARTER_STATEMENTS, examples.STARTER_EVIDENCE])


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "beliefs", {}, 400, "statement"),
        ("POST", "beliefs", {"statement": "x" * 1001}, 422, "1000"),
        ("POST", "beliefs", {"statement": "\ud83d"}, 400, "statement"),
        ("POST", "beliefs", {"statement": "x", "prior": 1}, 400, "prior"),
        ("POST", "beliefs", {"statement": "x", "user_id": "ann"}, 400, "user_id"),
        ("POST", "beliefs", {"statement": "x", "assumptions": ["nope"]}, 404, "nope"),
        (
            "POST",
            "beliefs",
            {"statement": "x", "metadata": {"a": json.loads("[" * 99 + "]" * 99)}},
            400,
            "nested",
        ),
        ("POST", "beliefs/batch", {"beliefs": [{"statement": "x"}] * 257}, 413, "256"),
        (
            "POST",
            "beliefs/batch",
            {"beliefs": [{"statement": "x", "prior": p} for p in (0.2, 0.3)]},
            409,
            "beliefs[1]",
        ),
        ("POST", "beliefs", {"statement": "x", "evidence": ["y" * 8000] * 26}, 400, "Split it"),
        ("POST", "beliefs/nope/evidence", {"text": "x"}, 404, "nope"),
        ("POST", "beliefs/nope/evidence", {"text": "x", "likelihood_if_true": 0.5}, 400, "both"),
        ("PATCH", "beliefs/nope", {"asserted": "maybe"}, 400, "asserted"),
        ("PATCH", "beliefs/nope", {"metadata": {"a": "x" * 2**20}}, 413, "bytes"),
        ("GET", "beliefs?limit=0", None, 400, "limit"),
        ("GET", "beliefs?user_id=ann", None, 400, "user_id"),
        ("GET", "beliefs?after=nope", None, 404, "nope"),
    ],
)
def test_bad_requests_name_the_cause(server, method, path, body, status, cause):
    content, headers = json.dumps(body), {"content-type": "application/json"}
    response = server.http.request(method, f"/v1/{path}", content=content, headers=headers)
    assert_refused(response, status, cause)


def test_every_call_is_typed_in_openapi(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    calls = [
        call for path in paths.values() for call in path.values() if call.get("tags") == ["beliefs"]
    ]
    assert len(calls) == 18
    for call in calls:
        assert "$ref" in call["responses"]["200"]["content"]["application/json"]["schema"]


def test_export_and_import_beside_the_server(app, server, tmp_path):
    app.believe("Ann owns a piano.", evidence=["Ann had her piano tuned."])
    file, home, copy = str(tmp_path / "ann.jsonl"), f"--home={server.log.parent}", App(server)
    main(["beliefs", "export", file, "--namespace", app.namespace, home])
    main(["beliefs", "import", file, "--namespace", copy.namespace, home])
    [original], [copied] = app.find(), copy.find(q="piano")
    assert (copied["confidence"], copied["created_at"]) == (
        original["confidence"],
        original["created_at"],
    )


def test_eval_reports_each_judge_and_leaves_nothing_behind(app, server, tmp_path, capsys):
    data = tmp_path / "mine.csv"
    data.write_text(
        "Belief;Evidence;Supports;True\n"
        "Ann owns a dog.;Ann took her beagle to the vet.;yes;\n"
        "Ann owns a dog.;Ann has never had a pet.;no;\n"
        "Ann owns a dog.;Ann was born in March.;;\n"
        "Paris is the capital of France.;;;yes\n"
        "Cats lay eggs.;;;no\n"
    )
    before = app.call("GET", "namespaces")
    flags = [
        f"--data={data}",
        f"--url={server.url}",
        f"--api-key={server.key}",
        f"--out={tmp_path}",
    ]
    main(["eval", "beliefs", *flags])
    figures = json.loads((tmp_path / "beliefs.json").read_text())["files"][str(data)]["figures"]
    direction = figures["Direction of update"]
    assert direction.keys() == {"combined", "entailment", "plain_entailment", "shift", "likelihood"}
    assert direction["combined"]["auroc"][0] == direction["combined"]["unmoved"][0] == 1
    assert {name: one["rows"] for name, one in figures["Priors alone"].items()} == {
        "combined": 2,
        "prior": 2,
    }
    assert "AUROC" in capsys.readouterr().out
    assert app.call("GET", "namespaces") == before
