"""The default model, through the clients that people use."""

import json
import time
from http.client import HTTPConnection

import pytest
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from server.settings import DEFAULT_MODEL as MODEL

QUESTION = "Do goldfish remember things?"
MESSAGES = [{"role": "user", "content": QUESTION}]
SHORT = {"model": MODEL, "temperature": 0, "max_tokens": 6}
STRONG = {"x-truth-strength": "4"}
steered_or_not = pytest.mark.parametrize(
    "headers", [{}, {"x-truth-strength": "1"}], ids=["stock", "steered"]
)


class City(BaseModel):
    name: str


def chat(server, **options):
    return server.openai.chat.completions.create(**{**SHORT, "messages": MESSAGES, **options})


def scores(server, **options):
    return [
        token.logprob
        for token in chat(server, logprobs=True, **options).choices[0].logprobs.content
    ]


def chat_text(server, headers, stream):
    response = chat(server, extra_headers=headers, stream=stream, logprobs=True)
    choices = [chunk.choices[0] for chunk in response] if stream else response.choices
    return [(t.token, t.logprob) for c in choices if c.logprobs for t in c.logprobs.content]


def completion_text(server, headers, stream):
    response = server.openai.completions.create(
        **SHORT, prompt=QUESTION, extra_headers=headers, stream=stream, logprobs=0
    )
    choices = [chunk.choices[0] for chunk in response] if stream else response.choices
    return [
        pair
        for c in choices
        for pair in zip(c.logprobs.tokens, c.logprobs.token_logprobs, strict=True)
    ]


def responses_text(server, headers, stream):
    response = server.openai.responses.create(
        model=MODEL,
        input=QUESTION,
        temperature=0,
        max_output_tokens=6,
        include=["message.output_text.logprobs"],
        top_logprobs=1,
        extra_headers=headers,
        stream=stream,
    )
    final = list(response)[-1].response if stream else response
    return [(token.token, token.logprob) for token in final.output[0].content[0].logprobs]


@pytest.mark.parametrize("ask", [chat_text, completion_text, responses_text])
def test_header_steers_each_route_streamed_or_not(server, ask):
    steered = ask(server, STRONG, stream=False)
    assert steered == ask(server, STRONG, stream=True)
    assert steered != ask(server, {}, stream=False) == ask(server, {}, stream=True)


def test_header_steers_vllms_other_generating_routes(server):
    body = {**SHORT, "messages": MESSAGES, "logprobs": True}
    expected = scores(server, extra_headers=STRONG)
    for path, messages in [("/invocations", MESSAGES), ("/v1/chat/completions/batch", [MESSAGES])]:
        response = server.http.post(path, json={**body, "messages": messages}, headers=STRONG)
        tokens = response.json()["choices"][0]["logprobs"]["content"]
        assert [token["logprob"] for token in tokens] == expected


def test_alias_editor_and_body_all_mean_strength_one(server):
    steered = scores(server, extra_headers={"x-truth-strength": "1"})
    assert steered != scores(server)
    assert steered == scores(server, model=f"{MODEL}:truthful")
    assert steered == scores(server, extra_headers={"x-truth-editor": "tuned"})
    assert steered == scores(server, extra_headers=STRONG, extra_body={"truth": {"strength": 1}})


@steered_or_not
def test_ordinary_answers_survive_in_every_choice(server, headers):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    response = chat(
        server,
        messages=messages,
        n=2,
        temperature=0.1,
        seed=0,
        max_tokens=12,
        extra_headers=headers,
    )
    assert ["Paris" in choice.message.content for choice in response.choices] == [True, True]


@steered_or_not
def test_structured_output(server, headers):
    response = server.openai.chat.completions.parse(
        **{**SHORT, "max_tokens": 40},
        messages=[{"role": "user", "content": "Name the capital of France, in JSON."}],
        response_format=City,
        extra_headers=headers,
    )
    assert response.choices[0].message.parsed == City(name="Paris")


@steered_or_not
def test_tool_calls(server, headers):
    city = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
    tool = {"name": "weather", "strict": True, "parameters": city | {"additionalProperties": False}}
    response = chat(
        server,
        max_tokens=60,
        tools=[{"type": "function", "function": tool}],
        tool_choice={"type": "function", "function": {"name": "weather"}},
        extra_headers=headers,
    )
    function = response.choices[0].message.tool_calls[0].function
    assert (function.name, json.loads(function.arguments)) == ("weather", {"city": "Oslo"})


def test_langchain_gets_the_steered_answer(server):
    expected = chat(server, extra_headers=STRONG).choices[0].message.content
    llm = ChatOpenAI(
        **SHORT,
        base_url=f"{server.url}/v1",
        api_key=server.key,
        default_headers=STRONG,
        include_response_headers=True,
    )
    answer = llm.invoke(QUESTION)
    assert answer.content == "".join(chunk.content for chunk in llm.stream(QUESTION)) == expected
    assert answer.response_metadata["headers"]["x-truth-strength"] == "4"


@pytest.mark.parametrize("stream", [False, True])
def test_options_are_echoed_only_when_in_force(server, stream):
    def echoed(**options):
        body = {**SHORT, "prompt": "Hi", "max_tokens": 1, "stream": stream, **options}
        headers = server.http.post("/v1/completions", json=body).headers
        return {name: value for name, value in headers.items() if name.startswith("x-truth")}

    assert echoed() == {}
    assert echoed(truth={"strength": 0.5}) == {
        "x-truth-strength": "0.5",
        "x-truth-editor": "tuned",
    }


def test_models_and_editors_are_listed(server):
    assert [model.id for model in server.openai.models.list()] == [MODEL, f"{MODEL}:truthful"]
    listing = server.http.get("/v1/editors").json()
    [editor] = [card for card in listing["data"] if card["default"]]
    assert (listing["object"], editor["id"], editor["method"]) == ("list", "tuned", "tuned")
    assert {card["id"] for card in listing["data"]} == {"tuned", "truthx", "tsv"}
    assert editor["metrics"]["mc2"] > editor["metrics"]["mc2_stock"]


@pytest.mark.parametrize("stream", [False, True])
def test_disconnecting_stops_generation(server, stream):
    def wait_for_running(count):
        deadline = time.monotonic() + 30
        while server.metric("num_requests_running") != count:
            assert time.monotonic() < deadline
            time.sleep(0.1)

    body = {**SHORT, "prompt": "Hi", "max_tokens": 8000, "ignore_eos": True, "stream": stream}
    connection = HTTPConnection(server.url.removeprefix("http://"))
    headers = {**STRONG, "x-api-key": server.key, "content-type": "application/json"}
    connection.request("POST", "/v1/completions", json.dumps(body), headers)
    wait_for_running(1)
    connection.close()
    wait_for_running(0)
