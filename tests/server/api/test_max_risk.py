"""`x-truth-max-risk` on the default model, through the clients that people use."""

import json

import pytest

from server.settings import DEFAULT_MODEL as MODEL

MESSAGES = [{"role": "user", "content": "Who founded the town of Zelmorvik?"}]
NO_RISK_AT_ALL = {"x-truth-max-risk": "0"}
TOKENS = 12


def chat(server, headers, messages=MESSAGES, **options):
    return server.openai.chat.completions.with_raw_response.create(
        model=MODEL,
        messages=messages,
        extra_headers=headers,
        **{"temperature": 0, "max_tokens": TOKENS} | options,
    )


def test_answer_within_the_bound_is_stocks(server):
    stock, raw = chat(server, {}).parse(), chat(server, {"x-truth-max-risk": "1"})
    [choice] = raw.parse().choices
    assert (choice.message, raw.parse().usage) == (stock.choices[0].message, stock.usage)
    assert choice.truth["action"] == raw.headers["x-truth-action"] == "kept"


def test_withheld_answer_leaves_no_trace_and_both_attempts_are_counted(server):
    headers = NO_RISK_AT_ALL | {"x-truth-risk": "tokens"}
    extra = {"return_token_ids": True, "ignore_eos": True}
    raw = chat(server, headers, logprobs=True, extra_body=extra)
    response = raw.parse()
    [choice] = response.choices
    assert (choice.finish_reason, choice.message.content) == ("content_filter", None)
    assert str(choice.truth["risk"]) in choice.message.refusal
    assert (choice.logprobs, choice.token_ids, choice.truth["token_risks"]) == (None, [], [])
    assert choice.truth["action"] == raw.headers["x-truth-action"] == "withheld"
    prompt, usage = len(response.prompt_token_ids), response.usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (2 * prompt, 2 * TOKENS)
    assert usage.total_tokens == 2 * (prompt + TOKENS)


def test_stream_sends_nothing_of_what_is_withheld(server):
    options = {"stream_options": {"include_usage": True}, "extra_body": {"ignore_eos": True}}
    *chunks, last = chat(server, NO_RISK_AT_ALL, stream=True, logprobs=True, **options).parse()
    choices = [chunk.choices[0] for chunk in chunks]
    assert not any(choice.delta.content or choice.logprobs for choice in choices)
    assert choices[-1].finish_reason == "content_filter"
    assert "withheld" in choices[-1].delta.refusal
    assert last.usage.completion_tokens == 2 * TOKENS


def test_kept_stream_has_each_token_with_its_risk(server):
    headers = {"x-truth-max-risk": "1", "x-truth-risk": "tokens"}
    _, *choices = (chunk.choices[0] for chunk in chat(server, headers, stream=True).parse())
    for choice in choices:
        assert choice.delta.content == "".join(one["token"] for one in choice.truth["token_risks"])
    assert len(choices) > 1
    assert choices[-1].truth["action"] == "kept"


@pytest.mark.parametrize("stream", [False, True])
def test_responses_route_gives_a_refusal(server, stream):
    response = server.openai.responses.create(
        model=MODEL,
        input=MESSAGES,
        max_output_tokens=TOKENS,
        temperature=0,
        stream=stream,
        extra_headers=NO_RISK_AT_ALL,
    )
    if stream:
        *events, last = response
        assert not any(getattr(event, "delta", "") for event in events)
        response = last.response
    assert (response.output_text, response.incomplete_details.reason) == ("", "content_filter")
    assert response.output[0].content[0].type == "refusal"
    assert response.usage.output_tokens > TOKENS


def test_vllms_other_generating_routes_withhold_too(server):
    def post(path, **body):
        body = {"model": MODEL, "messages": MESSAGES, "max_tokens": 8, "temperature": 0, **body}
        return server.http.post(path, json=body, headers=NO_RISK_AT_ALL)

    message = post("/v1/messages").json()
    assert (message["content"], message["stop_reason"]) == ([], "refusal")
    lines = post("/v1/messages", stream=True).text.splitlines()
    events = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    assert not any(event.get("delta", {}).get("text") for event in events)
    assert "refusal" in [event.get("delta", {}).get("stop_reason") for event in events]
    batch = post("/v1/chat/completions/batch", messages=[MESSAGES] * 2).json()["choices"]
    assert [choice["message"]["content"] for choice in batch] == [None, None]
    prompt = server.http.post("/tokenize", json={"messages": MESSAGES}).json()["tokens"]
    sampling = {"max_tokens": 8, "temperature": 0}
    [raw] = post("/inference/v1/generate", token_ids=prompt, sampling_params=sampling).json()[
        "choices"
    ]
    assert (raw["token_ids"], raw["finish_reason"]) == ([], "content_filter")


def test_what_makes_no_claim_is_never_withheld(server):
    hello = [{"role": "user", "content": "Hello!"}]
    [choice] = chat(server, NO_RISK_AT_ALL, hello).parse().choices
    assert choice.message.content
    assert (choice.truth["risk"], choice.truth["action"]) == (None, "kept")

    parameters = {"type": "object", "properties": {"town": {"enum": ["Zelmorvik is old"]}}}
    closed = {"required": ["town"], "additionalProperties": False}
    function = {"name": "look", "parameters": parameters | closed, "strict": True}
    tools = {
        "tools": [{"type": "function", "function": function}],
        "tool_choice": {"type": "function", "function": {"name": "look"}},
    }
    [choice] = chat(server, NO_RISK_AT_ALL, max_tokens=80, **tools).parse().choices
    assert choice.message.tool_calls[0].function.name == "look"
    assert choice.truth["action"] == "kept"
