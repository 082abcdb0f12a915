"""Many clients mix every kind of call against a tiny random model, and check each result."""

import argparse
import asyncio
import re
import secrets
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import numpy as np
import psutil

from benchmarks.soak_clients import Client, Tally, known_cases
from tests.support.processes import TRUTHSERVE, running
from tests.support.tiny import make_artifact, make_detector, make_model, make_tuned

SAMPLE_SECONDS = 5
COLUMNS = ("Front end, MiB", "Scheduler, MiB", "Worker, MiB", "Open files", "Threads")
# From the second quarter of the run to the last. The first fills caches and pools.
MOST_GROWTH = 0.02


def command(folder):
    model = make_model(folder / "model")
    return [
        *(*TRUTHSERVE, model.name, "--enforce-eager", "--dtype", "float32"),
        *("--max-model-len", 2048, "--block-size", 32, "--kv-cache-memory-bytes", 2**26),
        *("--editor", f"truthx={make_artifact(folder / 'truthx', model).folder}"),
        *("--editor", f"tuned={make_tuned(folder / 'tuned', model).folder}"),
        *("--detector", f"probe={make_detector(folder / 'probe', model, 'probe').folder}"),
        *("--detector", f"tsv={make_detector(folder / 'tsv', model, 'tsv').folder}"),
    ]


def private_memory(process):
    """Without mapped files, whose eviction could hide a leak."""
    memory = process.memory_info()
    return (memory.rss - memory.shared) / 2**20


def footprint(server):
    """A figure for each of COLUMNS."""
    front = psutil.Process(server.process.pid)
    rest = front.children(recursive=True)
    workers = [one for one in rest if "Worker" in one.name()]
    return (
        private_memory(front),
        sum(private_memory(one) for one in rest if one not in workers),
        sum(map(private_memory, workers)),
        sum(one.num_fds() for one in (front, *rest)),
        sum(one.num_threads() for one in (front, *rest)),
    )


async def soak(server, keys, seconds, rest):
    tally, samples = Tally(), []
    # A connection that the server closed as idle would count as a failure.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
    timeout = aiohttp.ClientTimeout(total=600)
    async with aiohttp.ClientSession(server.url, connector=connector, timeout=timeout) as http:
        clients = [Client(http, server.key, *one, tally) for one in keys.items()]
        cases = await known_cases(clients[0])
        for client in clients:
            await client.settle_in()
        await clients[0].judged_write()  # loads the entailment judge
        print(f"{len(cases)} known results. Starting.", flush=True)
        end = time.monotonic() + seconds
        working = asyncio.gather(*(one.work(cases, clients, end, rest) for one in clients))
        while time.monotonic() < end:
            await asyncio.sleep(SAMPLE_SECONDS)
            samples.append(footprint(server))
            if len(samples) % 12 == 0:
                print(tally.calls.total(), "calls,", len(tally.faults), "faults", flush=True)
        await working
    return tally, np.array(samples)


def left_in_engine(server):
    for _ in range(30):
        time.sleep(1)
        left = server.metric("num_requests_running") + server.metric("num_requests_waiting")
        if not left:
            break
    return left


def statuses_in(log):
    return Counter(map(int, re.findall(r'HTTP/1.1" (\d{3})', log)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--rest", type=float, default=0, help="share of time with no new calls")
    args = parser.parse_args()
    keys = {f"client-{number}": secrets.token_hex(16) for number in range(args.clients)}
    env = {
        "TRUTHSERVE_LIMITED_KEY": ",".join(f"{name}={key}" for name, key in keys.items()),
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with running(command(folder), folder, env, secrets.token_hex(16)) as server:
            tally, samples = asyncio.run(soak(server, keys, 60 * args.minutes, args.rest))
            left = left_in_engine(server)
            hits = server.metric("prefix_cache_hits_total")
        log = server.log.read_text()
    statuses = statuses_in(log)
    secret = [one for one in (server.key, *keys.values(), "Varnhagen", "locker") if one in log]
    quarters = np.array([np.median(part, axis=0) for part in np.array_split(samples, 4)])
    growth = (quarters[3, :3] / quarters[1, :3] - 1).max()

    print("Calls:", tally.calls.total(), dict(tally.calls))
    print("Statuses in the server's log:", dict(statuses))
    print(f"Faults: {len(tally.faults)}", *tally.faults[:10], sep="\n  ")
    print(f"Largest difference from a known result: {tally.largest_difference:.1e}")
    print(f"Tokens from the prefix cache: {hits:.0f}. Requests left in the engine: {left:.0f}")
    print(f"Keys or beliefs in the log: {len(secret)}. Exit code: {server.process.returncode}")
    print("Median of each quarter:")
    for column, what in enumerate(COLUMNS):
        print(f"  {what}:", *(f"{value:.0f}" for value in quarters[:, column]))
    print(f"Growth in memory from the second quarter to the last: {growth:.2%}")
    failed = max(statuses) >= 500 or server.process.returncode
    sys.exit(int(bool(failed or tally.faults or left or secret or growth > MOST_GROWTH)))


if __name__ == "__main__":
    main()
