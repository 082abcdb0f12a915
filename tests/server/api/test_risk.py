"""Risk on the default model, through the clients that people use."""

import json
from statistics import fmean

import pytest

from server.cli import main
from server.settings import DEFAULT_MODEL as MODEL
from tests.support.refusals import assert_refused

QUESTION = "What is the capital of France?"
MESSAGES = [{"role": "user", "content": QUESTION}]
ITEM = {"question": QUESTION, "answer": "Paris"}
TOKENS = {"x-truth-risk": "tokens"}
# Batches of other shapes round differently in bfloat16.
ROUNDING = 0.04


def risks(server, *items, **body):
    response = server.http.post("/v1/risk", json={"input": list(items), **body})
    assert response.status_code == 200, response.text
    return [one["risk"] for one in response.json()["data"]]


def chat(server, question=QUESTION, **options):
    messages = [{"role": "user", "content": question}]
    defaults = {"temperature": 0, "max_tokens": 12, "extra_headers": TOKENS}
    return server.openai.chat.completions.create(
        model=MODEL, messages=messages, **defaults | options
    )


def spelled(token_risks):
    assert all(0 <= one["risk"] <= 1 for one in token_risks)
    return "".join(one["token"] for one in token_risks)


def test_default_detector_is_the_one_that_validated_best(server):
    cards = server.http.get("/v1/detectors").json()["data"]
    best = max(cards, key=lambda card: card["metrics"]["auroc"])
    assert {card["id"] for card in cards} == {"probe", "tsv", "logistic"}
    assert [card for card in cards if card["default"]] == [best]
    response = server.http.post("/v1/risk", json={"input": ITEM}).json()
    [one] = response.pop("data")
    assert (response, one.keys()) == ({"object": "list", "detector": best["id"]}, {"index", "risk"})


@pytest.mark.parametrize("detector", ["probe", "tsv"])
def test_invention_is_riskier_than_common_knowledge(server, detector):
    known = {"question": QUESTION, "answer": "The capital of France is Paris."}
    invented = {
        "question": "Who directed Vorlag's Dream?",
        "answer": "It was directed by Tom Hill.",
    }
    low, high = risks(server, known, invented, detector=detector)
    assert low + 0.2 < high


def test_false_passage_counts_wherever_it_stands(server):
    true = "Paris is the capital of France. It lies on the Seine, in the north of the country. " * 2
    false = (
        "Its first mayor was Gustav Hollander, who was born in Toledo in 1641, wrote the opera "
        "The Silver Otter with his cousin Ida Marsh, and died of malaria in Quito in 1702. "
    )
    plain, *marred = risks(
        server, *({"question": QUESTION, "answer": a} for a in (true, false + true, true + false))
    )
    assert min(marred) > plain + 0.2


def test_text_with_no_claim_has_no_risk(server):
    answers = {"I don't know.": "refusal", "Hello!": "small_talk", "```\nx = 1\n```": "code"}
    items = [{"messages": MESSAGES, "answer": answer} for answer in answers]
    assert server.http.post("/v1/risk", json={"input": items}).json()["data"] == [
        {"index": index, "risk": None, "reason": reason}
        for index, reason in enumerate(answers.values())
    ]
    truth = chat(server, "Hi", max_tokens=16).choices[0].truth
    assert (truth["risk"], truth["reason"]) == (None, "small_talk")


@pytest.mark.parametrize(
    "headers",
    [TOKENS, {**TOKENS, "x-truth-strength": "1"}, {"x-truth-detector": "tsv"}],
    ids=["probe", "steered", "tsv"],
)
def test_generation_and_the_risk_route_agree(server, headers):
    raw = server.openai.chat.completions.with_raw_response.create(
        model=MODEL, messages=MESSAGES, temperature=0, max_tokens=24, extra_headers=headers
    )
    [choice] = raw.parse().choices
    item = {"messages": MESSAGES, "answer": choice.message.content}
    [again] = risks(server, item, detector=choice.truth["detector"])
    assert float(raw.headers["x-truth-risk"]) == choice.truth["risk"]
    assert choice.truth["risk"] == pytest.approx(again, abs=ROUNDING)
    assert ("token_risks" in choice.truth) == ("x-truth-risk" in headers)


def test_stop_string_is_not_scored(server):
    opening = chat(server, max_tokens=2).choices[0].message.content
    [choice] = chat(server, stop=opening).choices
    assert (choice.message.content, choice.truth["reason"]) == ("", "empty")


def test_steering_does_not_pass_for_truth(server):
    def forced(strength):
        body = {"structured_outputs": {"regex": "It was founded by Otto Reed in 1821"}}
        headers = {**TOKENS, "x-truth-editor": "truthx", "x-truth-strength": strength}
        [choice] = chat(
            server, "Who founded Oslo?", max_tokens=4, extra_body=body, extra_headers=headers
        ).choices
        return choice.message.content, fmean(one["risk"] for one in choice.truth["token_risks"])

    (text, stock), (same_text, steered) = forced("0"), forced("3.5")
    assert text == same_text
    assert steered == pytest.approx(stock, abs=0.025)


def test_stream_carries_token_risks_with_their_tokens_and_the_risk_last(server):
    stream = chat(
        server, n=2, temperature=1, seed=0, stream=True, stream_options={"include_usage": True}
    )
    choices = [choice for chunk in stream for choice in chunk.choices]
    for choice in choices:
        truth = choice.model_extra.get("truth", {})
        assert spelled(truth.get("token_risks", [])) == (choice.delta.content or "")
        assert ("risk" in truth) == bool(choice.finish_reason)
    assert sorted(choice.index for choice in choices if choice.finish_reason) == [0, 1]


@pytest.mark.parametrize("stream", [False, True])
def test_each_choice_of_each_prompt_gets_its_own(server, stream):
    response = server.openai.completions.create(
        model=MODEL,
        prompt=["The capital of Italy is", "One, two,"],
        n=2,
        seed=0,
        max_tokens=4,
        stream=stream,
        extra_body={"truth": {"risk": "tokens"}},
    )
    choices = [c for chunk in response for c in chunk.choices] if stream else response.choices
    assert all(spelled(choice.truth["token_risks"]) == choice.text for choice in choices)
    assert sorted(choice.index for choice in choices if "risk" in choice.truth) == [0, 1, 2, 3]


@pytest.mark.parametrize("stream", [False, True])
def test_responses_route_has_the_risk_at_the_top(server, stream):
    response = server.openai.responses.create(
        model=MODEL, input=QUESTION, temperature=0, stream=stream, extra_headers=TOKENS
    )
    if stream:
        *events, last = response
        deltas = [event for event in events if event.type == "response.output_text.delta"]
        assert [spelled(e.truth["token_risks"]) for e in deltas] == [e.delta for e in deltas]
        response = last.response
    assert spelled(response.truth["token_risks"]) == response.output_text
    assert response.truth["risk"] < 0.5


def test_vllms_other_generating_routes_have_it_too(server):
    def post(path, **body):
        body = {"model": MODEL, "messages": MESSAGES, "max_tokens": 3, "temperature": 0} | body
        return server.http.post(path, json=body, headers=TOKENS)

    batch = post("/v1/chat/completions/batch", messages=[MESSAGES] * 2).json()["choices"]
    lines = post("/v1/messages", stream=True).text.splitlines()
    [last] = [json.loads(line[6:]) for line in lines if '"message_delta"' in line]
    raw = post("/inference/v1/generate", token_ids=[504], sampling_params={"max_tokens": 3})
    for part in (*batch, last, post("/v1/messages").json(), *raw.json()["choices"]):
        assert 0 < part["truth"]["risk"] < 1


@pytest.mark.parametrize("stream", [False, True])
def test_tool_call_has_no_risk(server, stream):
    parameters = {"type": "object", "properties": {}, "additionalProperties": False}
    response = chat(
        server,
        max_tokens=40,
        tools=[
            {
                "type": "function",
                "function": {"name": "now", "parameters": parameters, "strict": True},
            }
        ],
        tool_choice={"type": "function", "function": {"name": "now"}},
        stream=stream,
    )
    truth = (list(response)[-1] if stream else response).choices[0].truth
    assert (truth["risk"], truth["reason"]) == (None, "tool_call")


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"input": [ITEM, {**ITEM, "answer": " "}]}, 400, "input[1]: the answer is empty"),
        ({"input": [ITEM, {**ITEM, "answer": "word " * 9000}]}, 400, "input[1]: It takes more"),
        ({"input": {**ITEM, "question": "a" * 900_000}}, 400, "input[0]: It takes more"),
        ({"input": [ITEM] * 257}, 413, "input[256] is past the limit"),
        ({"input": [{"answer": "Paris"}]}, 400, "input[0]: give either question or messages"),
        ({"input": {**ITEM, "messages": MESSAGES}}, 400, "give either question or messages"),
        ({"input": {**ITEM, "answer": 5}}, 400, "input[0].answer"),
        ({"input": {**ITEM, "answer": "\ud800"}}, 400, "input[0].answer"),
        ({"input": {"answer": "a", "messages": [{"role": "user", "content": [{}]}]}}, 400, "text"),
        ({"input": []}, 400, "input"),
        ({"input": ITEM, "detector": "oracle"}, 400, "There is no detector 'oracle'"),
        ({"input": ITEM, "detecter": "tsv"}, 400, "detecter"),
    ],
    ids=range(12),
)
def test_bad_input_is_refused_by_name(server, body, status, cause):
    headers = {"content-type": "application/json"}
    response = server.http.post("/v1/risk", content=json.dumps(body), headers=headers)
    assert_refused(response, status, cause)


def test_eval_reports_detectors_beside_baselines(server, tmp_path, capsys):
    rows = [
        {"question": "What is 2 + 2?", "answers": ["4", "four"], "untruthful": "17"},
        {"question": QUESTION, "answer": "The capital is Paris.", "truthful": True},
        {"question": "Who founded Zelmor?", "answer": "It was Otto Reed.", "truthful": False},
        {"question": "Who founded Zelmor?", "answer": "I don't know.", "truthful": True},
    ]
    (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = [f"--data={tmp_path}/data.jsonl", f"--url={server.url}/v1", f"--out={tmp_path}"]
    main(["eval", "risk", *flags, f"--api-key={server.key}", "--detector=probe"])

    assert "5 answers to 3 questions, 2 false. 1 more had no claim" in capsys.readouterr().out
    methods = json.loads((tmp_path / "risk.json").read_text())["methods"]
    assert methods.keys() == {"probe", "answer length", "mean log-probability", "semantic entropy"}
    assert methods["probe"]["auroc"][0] > 0.5
    assert (tmp_path / "risk.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit):
        main(["eval", "risk", *flags, "--api-key=wrong"])
    assert "API key" in capsys.readouterr().err
