"""Times belief calls through HTTP, and what they do to a token stream.

truthserve serve --db stores/100k.db   # built by benchmarks.belief_store
python -m benchmarks.belief_speed
"""

import argparse
import itertools
import threading
import time
import uuid

import httpx
import numpy as np

from benchmarks.belief_store import interleaved, report
from benchmarks.intervals import with_interval
from tests.support.beliefs import FOR
from worldmodel.judges.examples import starter_evidence

ROUNDS, BATCH, STREAMS, TOKENS = 20, 64, 5, 64


class Caller:
    def __init__(self, url):
        self.http, self.made = httpx.Client(base_url=f"{url}/v1/", timeout=None), []
        related = (one.observation for one in starter_evidence(False) if one.true)
        self.fresh = iter({one.statement: one for one in related if not one.context}.values())

    def __call__(self, method, path, body=None, **query):
        return self.http.request(method, path, json=body, params=query).raise_for_status().json()

    def body(self, namespace, judged=True):
        statement, text, _ = next(self.fresh)
        numbers = ({}, {}) if judged else ({"prior": 0.5}, FOR)
        evidence = [{"text": text, **numbers[1]}]
        return {"statement": statement, "namespace": namespace, "evidence": evidence, **numbers[0]}

    def create(self, namespace, judged=True):
        self.made.append(self("POST", "beliefs", self.body(namespace, judged))["id"])

    def gaps(self):
        body = {"prompt": "Once", "max_tokens": TOKENS, "ignore_eos": True, "stream": True}
        with self.http.stream("POST", "completions", json=body) as response:
            return np.diff(
                [time.perf_counter() for line in response.iter_lines() if "text" in line]
            )


def calls(call, small):
    started = time.perf_counter()
    call.create(small)
    print(f"first write, which loads the models: {time.perf_counter() - started:.1f} s")
    started = time.perf_counter()
    call("POST", "beliefs/batch", {"beliefs": [call.body(small) for _ in range(BATCH)]})
    print(f"batch of {BATCH}, judged: {time.perf_counter() - started:.1f} s")
    for label, job in {
        "create, judged": call.create,
        "create, numbers given": lambda name: call.create(name, judged=False),
        "search": lambda name: call(
            "GET", "beliefs", namespace=name, q=next(call.fresh).text, limit=10
        ),
    }.items():
        jobs = {
            f"{label}, {size}": lambda _, name=name, job=job: job(name)
            for size, name in (("small", small), ("100k", "default"))
        }
        report(interleaved(jobs, ROUNDS), f"{label}, small")
    hub = call("GET", "beliefs", namespace="hub", limit=1)["data"][0]["id"]
    jobs = {
        "get": lambda n: call("GET", f"beliefs/{call.made[n]}"),
        "proof": lambda n: call("GET", f"beliefs/{call.made[n]}/proof"),
        "evidence, judged": lambda n: call(
            "POST", f"beliefs/{call.made[n]}/evidence", {"text": next(call.fresh).text}
        ),
        "10,000 dependents": lambda n: call("PATCH", f"beliefs/{hub}", {"asserted": n % 2 == 0}),
    }
    report(interleaved(jobs, ROUNDS), "get")
    return hub


def streams(call, small, hub):
    flips = itertools.cycle([True, False])
    loads = {
        "idle": lambda: time.sleep(0.05),
        "judged writes": lambda: call.create(small),
        "searches": lambda: call("GET", "beliefs", q="a small dog", limit=10),
        "10,000 dependents": lambda: call("PATCH", f"beliefs/{hub}", {"asserted": next(flips)}),
    }
    gaps = {name: [] for name in loads}

    def repeat(load, done):
        while not done.is_set():
            load()

    for _, (name, load) in itertools.product(range(STREAMS), loads.items()):
        done = threading.Event()
        worker = threading.Thread(target=repeat, args=(load, done))
        worker.start()
        gaps[name].append(call.gaps())
        done.set()
        worker.join()
    for name, some in gaps.items():
        speed = [idle.mean() / one.mean() for idle, one in zip(gaps["idle"], some, strict=True)]
        print(
            f"stream beside {name}: {with_interval(speed, np.median, '.2f')} of its idle speed; "
            f"longest gap {1000 * max(map(max, some)):.0f} ms"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    call, small = Caller(parser.parse_args().url), f"bench-{uuid.uuid4().hex}"
    try:
        streams(call, small, calls(call, small))
    finally:
        for id_ in set(call.made):
            call("DELETE", f"beliefs/{id_}")
        call("DELETE", f"namespaces/{small}")


if __name__ == "__main__":
    main()
