import json

import httpx
import pytest

from server.settings import DEFAULT_MODEL
from tests.support.refusals import assert_refused

REQUEST = {"model": DEFAULT_MODEL, "prompt": "Hi", "max_tokens": 1}


@pytest.mark.parametrize(
    ("headers", "body", "cause"),
    [
        *(
            ({"x-truth-strength": value}, {}, "from -4 to 4")
            for value in ("high", "", "nan", "inf", "4.01", "-5", "1,2")
        ),
        *(
            ({}, {"truth": {"strength": value}}, "from -4 to 4")
            for value in (True, [1], float("nan"), 10**400)
        ),
        ([("x-truth-strength", "1"), ("x-truth-strength", "2")], {}, "sent twice"),
        ({"x-truth-editor": "truthx", "x-truth-strength": "auto"}, {}, "its own strength"),
        *(({"x-truth-max-risk": value}, {}, "from 0 to 1") for value in ("nan", "1.1", "50%")),
        ({}, {"truth": {"max_risk": True}}, "from 0 to 1"),
        ({}, {"truth": {"answer_only": True}}, "needs truth.from_token"),
        ({"x-truth-editor": "nobody"}, {}, "There is no editor"),
        ({}, {"truth": {"editor": {}}}, "There is no editor"),
        ({"x-truth-strenght": "1"}, {}, "Unknown header x-truth-strenght"),
        ({"x_truth_strength": "1"}, {}, "Unknown header x_truth_strength"),
        ({}, {"truth": {"strenght": 1}}, "Unknown key 'strenght'"),
        ({}, {"truth": {"\ud800": 1}}, "Unknown key"),
        ({}, {"truth": 1}, "must be an object"),
        ({}, {"vllm_xargs": {"truthserve": ["truthx", 99, 0]}}, "reserved"),
        ({"x-truth-strength": "1"}, {"use_beam_search": True}, "Beam search"),
        ({"x-truth-risk": "yes"}, {}, "Use 'answer' or 'tokens'"),
        ({}, {"truth": {"detector": ["tsv"]}}, "There is no detector"),
        ({"x-truth-risk": "tokens", "x-truth-detector": "tsv"}, {}, "only whole answers"),
        ({"x-truth-risk": "answer"}, {"use_beam_search": True}, "work with use_beam_search"),
        ({}, {"truth": {"risk": "answer", "from_token": 1}}, "work with from_token"),
        ({}, {"truth": {"from_token": -1}}, "index of a prompt token"),
        ({}, {"truth": {"from_token": 1.5}}, "index of a prompt token"),
        ({}, {"truth": {"strength": 1, "from_token": 99}, "stream": True}, "past the prompt"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_bad_option_is_refused_and_the_engine_lives(server, headers, body, cause):
    headers = httpx.Headers(headers)
    headers["content-type"] = "application/json"
    content = json.dumps(REQUEST | body)
    assert_refused(
        server.http.post("/v1/completions", content=content, headers=headers), 400, cause
    )
    assert server.http.post("/v1/completions", json=REQUEST).status_code == 200


def test_raw_sampling_parameters_cannot_forge_steering(server):
    forged = {"max_tokens": 1, "extra_args": {"truthserve": ["nobody", 1, 0]}}
    body = {"token_ids": [5, 6], "sampling_params": forged}
    assert_refused(server.http.post("/inference/v1/generate", json=body), 400, "reserved")


def test_from_token_is_refused_on_chat(server):
    body = {"messages": [{"role": "user", "content": "Hi"}], "truth": {"from_token": 1}}
    assert_refused(server.http.post("/v1/chat/completions", json=body), 400, "/v1/completions")


def test_oversized_and_overnested_bodies_are_refused(server):
    chunks = (b" " * 2**16 for _ in range(17))
    for content in (b" " * (2**20 + 1), chunks):
        assert_refused(
            server.http.post("/v1/completions", content=content), 413, "--max-body-bytes"
        )
    for depth in (200, 10**4, 5 * 10**5):
        content = b'{"prompt": ' + b"[" * depth + b"]" * depth + b"}"
        assert_refused(server.http.post("/v1/completions", content=content), 400, "nested")
    deepest = REQUEST | {"unknown": json.loads("[" * 199 + "]" * 199), "stop": []}
    assert server.http.post("/v1/completions", json=deepest).status_code == 200


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "beliefs/observe", {"text": "a", "source": "a" * 501}, 422, "source"),
        ("POST", "judges/scores", {"input": [{"statement": "a"}] * 257}, 413, "256"),
        ("GET", "beliefs/any/proof?depth=17", None, 422, "depth"),
        ("GET", "beliefs?limit=1001", None, 422, "limit"),
        ("POST", "completions", {"prompt": "a", "n": 4097}, 413, "--max-queued"),
    ],
)
def test_what_is_past_a_limit_is_refused(server, method, path, body, status, cause):
    content, headers = json.dumps(body), {"content-type": "application/json"}
    response = server.http.request(method, f"/v1/{path}", content=content, headers=headers)
    assert_refused(response, status, cause)


def test_unreadable_body_and_unknown_route_are_refused_in_the_same_shape(server):
    headers = {"content-type": "application/json"}
    for path in ("/v1/beliefs", "/v1/risk", "/v1/completions"):
        assert_refused(server.http.post(path, content=b"8\xff\xfe", headers=headers), 400, "UTF-8")
    assert_refused(server.http.get("/v1/nothing"), 404, "/docs")
    wrong = server.http.put("/v1/risk")
    assert_refused(wrong, 405, "/docs")
    assert wrong.headers["allow"] == "POST"


def test_no_origin_is_granted_access(server):
    origin = {"origin": "https://example.com"}
    preflight = {**origin, "access-control-request-method": "POST"}
    assert (
        "access-control-allow-origin" not in server.http.get("/v1/models", headers=origin).headers
    )
    assert server.http.options("/v1/completions", headers=preflight).status_code == 400
