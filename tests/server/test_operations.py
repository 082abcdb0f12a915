"""Limits, health and stopping, on tiny servers with no key."""

import json
import re
import signal
import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx
import openai
import psutil
import pytest

from tests.support.engines import NO_COMPILER, NO_WORKER_PROCESS
from tests.support.processes import TRUTHSERVE, running
from tests.support.refusals import assert_refused
from tests.support.tiny import make_artifact, make_detector

SMALL = ["--enforce-eager", "--max-model-len", 256, "--kv-cache-memory-bytes", 2**24]
ASKED = {"prompt": "Who wrote Emma?", "max_tokens": 12, "temperature": 0, "ignore_eos": True}
ITEM = {"question": "Who wrote Emma?", "answer": "Jane Austen wrote it."}
PATIENCE_SECONDS = 120


@pytest.fixture(scope="module")
def server(tmp_path_factory, checkpoint):
    folder = tmp_path_factory.mktemp("operations")
    command = [
        *(*TRUTHSERVE, checkpoint.name, *SMALL, "--db", folder / "beliefs.db"),
        *("--editor", f"a={make_artifact(folder / 'a', checkpoint).folder}"),
        *("--detector", f"tsv={make_detector(folder / 'tsv', checkpoint, 'tsv').folder}"),
        *("--max-queued", 4, "--max-belief-calls", 1, "--max-body-bytes", 4096),
        *("--stall-timeout", 1, "--shutdown-timeout", PATIENCE_SECONDS),
    ]
    with running(command, folder, NO_WORKER_PROCESS | NO_COMPILER) as server:
        yield server


def until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def family(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def engine_of(server):
    [engine] = [one for one in family(server) if "EngineCore" in one.name()]
    return engine


def alive(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))


def health(server):
    with suppress(httpx.TransportError):
        return httpx.get(f"{server.url}/health", timeout=PATIENCE_SECONDS).status_code


@contextmanager
def frozen(server):
    """Requests stay open for as long as the engine's process is stopped."""
    engine = engine_of(server)
    engine.suspend()
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            engine.resume()


def stream(server, **body):
    return server.http.stream("POST", "/v1/completions", json=ASKED | {"stream": True} | body)


def complete(server, **body):
    return server.http.post("/v1/completions", json=ASKED | body)


def test_server_with_no_key_refuses_foreign_hosts_and_origins(server):
    for method, path in (("GET", "/v1/namespaces"), ("POST", "/invocations"), ("GET", "/metrics")):
        for headers, cause in (
            *(({"host": one}, "localhost") for one in ("example.com", "127.0.0.1.example.com")),
            *(({"origin": one}, "origins") for one in ("null", "http://localhost:1")),
        ):
            assert_refused(server.http.request(method, path, headers=headers), 403, cause)
    for headers in ({"origin": server.url}, {"host": "localhost"}, {"host": "[::1]:8000"}):
        assert server.http.get("/v1/models", headers=headers).status_code == 200


def test_full_queue_refuses_at_once_and_frees_what_is_cancelled(server):
    with frozen(server), stream(server, n=3, temperature=1) as held:
        assert held.status_code == 200
        with pytest.raises(openai.RateLimitError, match="--max-queued") as refusal:
            server.openai.completions.create(model="", prompt=["a", "b"], stream=True)
        assert refusal.value.response.headers["retry-after"] == "1"
        assert_refused(server.http.post("/v1/risk", json={"input": [ITEM] * 2}), 429, "busy")
        assert server.http.get("/v1/namespaces").status_code == 200
    until(lambda: complete(server, n=4, temperature=1).status_code == 200)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/completions", {"prompt": "a", "n": "5"}),
        ("/v1/completions", {"prompt": [[5], [6], [7]], "n": 2}),
        ("/v1/chat/completions/batch", {"messages": [[{"role": "user", "content": "a"}]] * 5}),
        ("/v1/risk", {"input": [ITEM] * 5}),
    ],
)
def test_request_that_could_never_fit_is_too_large(server, path, body):
    assert_refused(server.http.post(path, json=body), 413, "--max-queued")


def test_tokens_and_messages_are_not_counted_as_prompts(server):
    assert complete(server, prompt=list(range(10, 20))).status_code == 200
    body = {"messages": [{"role": "user", "content": "a"}] * 5, "max_tokens": 1}
    assert server.http.post("/v1/chat/completions", json=body).status_code == 200


def test_unfinished_uploads_count_toward_the_bytes_held(server):
    head = b"POST /tokenize HTTP/1.1\r\nhost: localhost\r\ncontent-length: 4096\r\n\r\n"
    uploads = 0
    with ExitStack() as stack:
        while (response := complete(server, max_tokens=1)).status_code == 200 and uploads < 64:
            upload = socket.create_connection(("127.0.0.1", httpx.URL(server.url).port))
            stack.enter_context(upload).sendall(head + b" " * 4095)
            uploads += 1
    assert_refused(response, 429, "bytes of bodies")
    assert uploads >= 32
    until(lambda: complete(server).status_code == 200)


def test_backlog_of_belief_writes_holds_up_nothing_else(server):
    database = sqlite3.connect(server.log.parent / "beliefs.db", isolation_level=None)
    with ThreadPoolExecutor() as pool, closing(database):
        database.execute("begin immediate")
        writes = as_completed(pool.submit(server.http.delete, "/v1/namespaces/a") for _ in "12")
        assert_refused(next(writes).result(), 429, "--max-belief-calls")
        assert server.http.get("/v1/namespaces").status_code == complete(server).status_code == 200
        database.execute("rollback")
        assert_refused(next(writes).result(), 404, "no namespace")


def test_health_fails_while_the_engine_hangs(server):
    with frozen(server):
        until(lambda: health(server) == 503)
    until(lambda: health(server) == 200)


def test_sigterm_lets_open_requests_finish_and_leaves_no_process(server):
    """It ends the server, so it comes last. The request needs four passes of the engine."""
    processes = family(server)
    with ExitStack() as stack:
        with frozen(server):
            held = stack.enter_context(stream(server, truth={"max_risk": 0}))
            server.process.terminate()
            until(lambda: health(server) is None)
        *_, last, done = filter(None, held.iter_lines())
    assert done == "data: [DONE]"
    assert json.loads(last.removeprefix("data: "))["choices"][0]["truth"]["action"] == "withheld"
    assert server.process.wait(PATIENCE_SECONDS) == 0
    until(lambda: not alive(processes))
    assert not re.search("Traceback|ERROR", server.log.read_text())


@pytest.mark.extended
def test_engines_death_ends_the_server_with_an_error_and_leaves_no_process(tmp_path, checkpoint):
    with running([*TRUTHSERVE, checkpoint.name, *SMALL], tmp_path) as server:
        processes = family(server)
        # Stopped, as in a call to a device that never returns, so that it cannot end itself.
        [worker] = engine_of(server).children()
        worker.suspend()
        with stream(server) as held:
            engine_of(server).kill()
            assert '"error"' in held.read().decode()
        assert health(server) in (503, None)
        assert server.process.wait(PATIENCE_SECONDS) == 1
        until(lambda: not alive(processes))
        assert "the engine died" in server.log.read_text()


@pytest.mark.extended
@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 0)])
def test_hung_engine_does_not_outlive_the_server(tmp_path, checkpoint, number, code):
    command = [*TRUTHSERVE, checkpoint.name, *SMALL, "--shutdown-timeout", 1]
    with running(command, tmp_path) as server, frozen(server), stream(server):
        processes = family(server)
        server.process.send_signal(number)
        assert server.process.wait(PATIENCE_SECONDS) == code
        until(lambda: not alive(processes))


@pytest.mark.extended
def test_second_signal_ends_the_drain(tmp_path, checkpoint):
    command = [*TRUTHSERVE, checkpoint.name, *SMALL, "--shutdown-timeout", 10 * PATIENCE_SECONDS]
    with running(command, tmp_path, NO_WORKER_PROCESS) as server, frozen(server), stream(server):
        server.process.terminate()
        until(lambda: health(server) is None)
        server.process.terminate()
        assert server.process.wait(PATIENCE_SECONDS) == 0
