"""Keys, limited keys, and what requests cannot make the server do."""

import socket
import uuid
from contextlib import ExitStack

import httpx
import openai
import pytest

from server.api.playground import FILES
from server.settings import DEFAULT_MODEL as MODEL
from tests.support.app import App
from tests.support.keys import KEYS
from tests.support.refusals import assert_refused
from tests.support.routes import mounted

SECRET = "Odile Varnhagen works as a glassblower."
QUESTION = "What is Odile Varnhagen's job?"
CHAT = {"messages": [{"role": "user", "content": QUESTION}], "max_tokens": 1}
NOTE = {"text": "A note.", "source": "notes", "likelihood_if_true": 0.6, "likelihood_if_false": 0.4}
PROMPTS = {
    "/v1/chat/completions": CHAT,
    "/v1/chat/completions/batch": CHAT | {"messages": [CHAT["messages"]]},
    "/v1/chat/completions/render": CHAT,
    "/v1/completions": {"prompt": QUESTION, "max_tokens": 1},
    "/v1/completions/render": {"prompt": QUESTION, "max_tokens": 1},
    "/v1/responses": {"input": QUESTION, "max_output_tokens": 1},
    "/v1/responses/render": {"input": QUESTION},
    "/v1/messages": CHAT,
    "/v1/messages/render": CHAT,
    "/v1/messages/count_tokens": {"messages": CHAT["messages"]},
    "/invocations": CHAT,
}


@pytest.fixture(scope="module")
def users(server):
    with ExitStack() as stack:
        apps = [App(server) for _ in KEYS]
        for app, (name, key) in zip(apps, KEYS.items(), strict=True):
            client = httpx.Client(base_url=server.url, headers={"x-api-key": key}, timeout=300)
            app.http, app.namespace = stack.enter_context(client), f"{name}-{app.namespace}"
            app.belief = app.believe(SECRET, prior=0.9, evidence=[NOTE])
        yield apps


def test_no_route_is_open_but_health_and_the_playgrounds_files(server):
    routes = mounted(server)
    assert {("POST", "/invocations"), ("GET", "/docs"), ("GET", "/metrics")} <= set(routes)
    routes += [(method, path) for path in FILES for method in ("GET", "POST")]
    routes += [("GET", "/health/"), ("GET", "/playground/..%2f..%2fv1/models")]
    for headers in ({}, {"authorization": "Bearer wrong"}):
        with httpx.Client(base_url=server.url, headers=headers) as stranger:
            opened = {one for one in routes if stranger.request(*one).status_code != 401}
        assert opened == {("GET", "/health"), ("HEAD", "/"), *(("GET", path) for path in FILES)}
    assert_refused(httpx.get(f"{server.url}/v1/models"), 401, "API key")


def test_limited_key_has_no_route_that_shows_or_stops_others_work(server, users):
    ours = ("/v1/beliefs", "/v1/namespaces", "/v1/judges", "/v1/responses/{", "/playground/{")
    others = [one for one in mounted(server) if not one[1].startswith(ours)]
    closed = {one for one in others if "route_forbidden" in users[0].http.request(*one).text}
    assert {("GET", "/metrics"), ("POST", "/inference/v1/abort_requests")} <= closed
    assert {path for method, path in set(others) - closed if method != "HEAD"} == {
        *PROMPTS,
        *("/", "/health", "/ping", "/version", "/docs", "/openapi.json"),
        *("/tokenize", "/detokenize", "/v1/models", "/v1/editors", "/v1/detectors", "/v1/risk"),
    }


def test_limited_key_sees_its_own_namespaces_and_a_full_key_all(server, users):
    ann, bob = users
    ann.believe("Ann is left-handed.", namespace="ann", prior=0.9)
    names = {one["name"] for one in ann.call("GET", "namespaces")["data"]}
    assert names == {"ann", ann.namespace}
    assert names | {bob.namespace} <= {
        one["name"] for one in App(server).call("GET", "namespaces")["data"]
    }
    assert ann.again(ann.belief) == ann.belief == App(server).again(ann.belief)
    assert [one["id"] for one in ann.find(q=QUESTION)] == [ann.belief["id"]]
    assert ann.call("DELETE", "namespaces/ann")["beliefs"] == 1


def test_naming_another_namespace_is_refused_whether_or_not_it_exists(users):
    ann, bob = users
    for name in (bob.namespace, "bob-absent", "anna", "default"):
        mine, theirs = ({"statement": "x", "namespace": one} for one in (ann.namespace, name))
        for method, path, body in [
            ("POST", "beliefs", theirs),
            ("POST", "beliefs/batch", {"beliefs": [mine, theirs]}),
            ("POST", "beliefs/observe", {"text": SECRET, "namespace": name}),
            ("POST", "beliefs/check", {"text": SECRET, "namespace": name}),
            ("GET", f"beliefs?namespace={name}", None),
            ("GET", f"beliefs?namespace={ann.namespace}&namespace={name}&q=job", None),
            ("GET", f"beliefs/{bob.belief['id']}?namespace={name}", None),
            ("GET", f"beliefs/{bob.belief['id']}/history?namespace={name}", None),
            ("DELETE", f"namespaces/{name}/sources/notes", None),
            ("DELETE", f"namespaces/{name}", None),
        ]:
            assert_refused(ann.http.request(method, f"/v1/{path}", json=body), 403, name)
    assert_refused(ann.http.get("/v1/beliefs"), 403, "default")
    assert (ann.find(), bob.find()) == ([ann.belief], [bob.belief])


def test_another_namespaces_id_is_like_one_that_does_not_exist(server, users):
    ann, bob = users
    mine, evidence = ann.belief["id"], bob.belief["evidence"][0]["id"]
    by_id = [one for one in mounted(server) if one[1].startswith("/v1/beliefs/{id}")]
    assert len(by_id) >= 8

    def answers(id_):
        bodies = {"POST": NOTE, "PATCH": {"asserted": False}}
        calls = [
            (method, path.format(id=id_, evidence_id=evidence) + query, bodies.get(method))
            for method, path in by_id
            for query in ("", f"?namespace={ann.namespace}")
        ]
        resting = {"statement": "x", "namespace": ann.namespace, "assumptions": [id_]}
        calls += [
            ("POST", "/v1/beliefs", resting),
            ("POST", "/v1/beliefs/batch", {"beliefs": [resting]}),
            ("GET", f"/v1/beliefs?namespace={ann.namespace}&after={id_}", None),
            ("GET", f"/v1/beliefs/{mine}/dependents?after={id_}", None),
        ]
        for method, path, body in calls:
            response = ann.http.request(method, path, json=body)
            assert_refused(response, 404, "no belief")
            yield response.text.replace(id_, "ID")

    assert list(answers(bob.belief["id"])) == list(answers("absent"))
    assert_refused(ann.http.delete(f"/v1/beliefs/{mine}/evidence/{evidence}"), 404, "no evidence")
    assert bob.again(bob.belief) == bob.belief


@pytest.mark.parametrize("path", PROMPTS)
def test_only_the_keys_own_namespace_grounds_a_prompt(users, path):
    ann, bob = users

    def post(header=None, **truth):
        headers = {"x-truth-beliefs": header} if header else {}
        body = PROMPTS[path] | {"model": MODEL, "truth": truth}
        return ann.http.post(path, json=body, headers=headers)

    assert_refused(post(bob.namespace), 403, bob.namespace)
    assert_refused(post(ann.namespace, beliefs=bob.namespace), 403, bob.namespace)
    assert_refused(post(f"%62{bob.namespace[1:]}"), 403, bob.namespace)
    own = post(ann.namespace)
    assert own.status_code == 200, own.text
    assert path.endswith(("render", "tokens")) or ann.belief["id"] in own.text


def test_stored_response_belongs_to_the_key_that_made_it(server, users):
    ann, bob = (server.openai.with_options(api_key=key).responses for key in KEYS.values())
    asked = {"model": MODEL, "input": QUESTION, "max_output_tokens": 1}
    for maker in (bob, server.openai.responses):
        made = maker.create(**asked, extra_headers={"x-truth-beliefs": users[1].namespace}).id
        assert maker.retrieve(made).id == server.openai.responses.retrieve(made).id == made
        assert maker.create(**asked, previous_response_id=made).previous_response_id == made
        for call in (ann.retrieve, ann.cancel):
            with pytest.raises(openai.NotFoundError):
                call(made)
        for path in ("/v1/responses", "/v1/responses/render"):
            following = users[0].http.post(path, json=asked | {"previous_response_id": made})
            assert_refused(following, 404, "no response")
        with pytest.raises(openai.PermissionDeniedError, match="request_id"):
            ann.create(**asked, extra_body={"request_id": made})


def cached_by(server, client, path, body):
    before = server.metric("prefix_cache_hits_total")
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    return server.metric("prefix_cache_hits_total") - before


def test_cache_hit_cannot_confirm_a_guess_at_anothers_grounded_prompt(server, users):
    ann, bob = users
    system = {"role": "system", "content": f"{uuid.uuid4()} " + "Be brief. " * 40}
    asked = CHAT | {"messages": [system, *CHAT["messages"]], "truth": {"beliefs": bob.namespace}}
    for client in (bob.http, server.http):
        assert cached_by(server, client, "/v1/chat/completions", asked) == 0
    tokens = bob.call("POST", "chat/completions/render", asked)["token_ids"]
    guess = {"prompt": tokens, "max_tokens": 1}
    assert cached_by(server, bob.http, "/v1/completions", guess) > 0
    assert cached_by(server, ann.http, "/v1/completions", guess) == 0
    # Her own system prompt is cached for her, and her own salt still works.
    asked["truth"] = {"beliefs": ann.namespace}
    assert cached_by(server, ann.http, "/v1/chat/completions", asked) > 0
    assert cached_by(server, ann.http, "/v1/completions", guess | {"cache_salt": "new"}) == 0


def test_judges_prompts_are_cached_for_each_limited_key_apart(server, users):
    ann, bob = users
    body = {"input": [{"statement": f"{uuid.uuid4()} is {'very ' * 110}long."}]}
    hits = [cached_by(server, one.http, "/v1/judges/scores", body) for one in (bob, bob, ann)]
    assert hits[0] == hits[2] == 0 < hits[1]


def test_requests_fetch_no_url_and_read_no_file(server, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text("From the disk")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/file"
        for kind in ("image_url", "audio_url", "video_url"):
            for place in (url, template.as_uri()):
                turn = {"role": "user", "content": [{"type": kind, kind: {"url": place}}]}
                response = server.http.post("/v1/chat/completions", json={"messages": [turn]})
                assert response.status_code == 400, response.text
        for path in ("/v1/chat/completions", "/tokenize"):
            response = server.http.post(path, json=CHAT | {"chat_template": str(template)})
            assert_refused(response, 400, "untrusted chat template")
        tool = {"type": "mcp", "server_label": "mine", "server_url": url}
        server.http.post("/v1/responses", json=PROMPTS["/v1/responses"] | {"tools": [tool]})
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_log_holds_no_key_and_no_prompt(server, users):
    word = "pangolin"
    turn = {"role": "user", "content": word}
    start = len(server.log.read_text())
    server.http.get(f"/v1/models?key={server.key}")
    server.http.get("/v1/models", headers={"authorization": f"Bearer {word}"})
    server.http.post("/v1/chat/completions", json=CHAT | {"messages": [turn]})
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": word}}
    removing = [{"role": "system", "content": [removal]}, turn]
    # These errors quote the input, and vLLM logs the last two.
    for path, body in [
        ("/v1/chat/completions", {"messages": word}),
        ("/v1/chat/completions", CHAT | {"model": word}),
        ("/v1/messages", CHAT | {"model": MODEL, "messages": removing}),
    ]:
        assert word in server.http.post(path, json=body).text
    log = server.log.read_text()
    assert "Error with model" in log[start:] and "Traceback" in log[start:]
    for text in (word, "Varnhagen", server.key, *KEYS.values()):
        assert text not in log
