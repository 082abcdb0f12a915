"""Throughput and memory against stock vLLM, over HTTP. Other flags go to every server."""

import argparse
import asyncio
import random
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import numpy as np
import psutil
from tqdm import trange

from benchmarks.intervals import with_interval
from editors.questions import STARTER_FILES, read_questions
from server.settings import DEFAULT_MODEL, Settings
from tests.support.processes import STOCK_VLLM, TRUTHSERVE, running

# vLLM's workers spin for about a second after their last step.
SETTLE_SECONDS = 1.2
# name -> (server, the headers of request i)
TRAFFIC = {
    "stock": ("stock", lambda i: {}),
    "control": ("control", lambda i: {}),
    "unsteered": ("truthserve", lambda i: {}),
    "steered": ("truthserve", lambda i: {"x-truth-strength": "1"}),
    "varied": ("truthserve", lambda i: {"x-truth-strength": str(0.5 + i / 64)}),
}
RATIOS = {
    "Second stock server / stock": ("control", "stock"),
    "Unsteered / stock": ("unsteered", "stock"),
    "All steered / stock": ("steered", "stock"),
    "A strength each / one strength": ("varied", "steered"),
}


async def throughput(server, questions, all_headers, tokens):
    async def ask(session, question, headers):
        body = {
            "messages": [{"role": "user", "content": question}],
            "max_tokens": tokens,
            "temperature": 0,
            "ignore_eos": True,
            # Or the traffic that goes first would fill the cache for the rest.
            "cache_salt": str(time.monotonic_ns()),
        }
        async with session.post("/v1/chat/completions", json=body, headers=headers) as response:
            assert (await response.json())["usage"]["completion_tokens"] == tokens

    async with aiohttp.ClientSession(server.url, raise_for_status=True) as session:
        start = time.perf_counter()
        await asyncio.gather(
            *(ask(session, *one) for one in zip(questions, all_headers, strict=True))
        )
        return len(questions) * tokens / (time.perf_counter() - start)


def measure(servers, requests, rounds, tokens, editor):
    pool = [question.text for question in read_questions(STARTER_FILES)]
    speeds = {name: [] for name in TRAFFIC}
    for _ in trange(rounds + 1, desc=f"{requests} requests"):
        questions = random.sample(pool, requests)
        for name in random.sample(list(TRAFFIC), len(TRAFFIC)):
            server, headers_of = TRAFFIC[name]
            headers = [headers_of(i) for i in range(requests)]
            headers = [one and one | {"x-truth-editor": editor} for one in headers]
            time.sleep(SETTLE_SECONDS)
            speeds[name].append(
                asyncio.run(throughput(servers[server], questions, headers, tokens))
            )
    return {name: np.array(values[1:]) for name, values in speeds.items()}  # the first warms up


def memory(server):
    front = psutil.Process(server.process.pid)
    return sum(p.memory_full_info().pss for p in [front, *front.children(recursive=True)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--requests", type=int, nargs="+", default=[1, 16, 64])
    parser.add_argument("--rounds", type=int, nargs="+", default=[24, 16, 10], help="for each")
    parser.add_argument("--editor", default="tuned")
    parser.add_argument("--tokens", type=int, default=32)
    args, flags = parser.parse_known_args()
    loads = list(zip(args.requests, args.rounds, strict=True))
    random.seed(0)
    # Three servers share the machine, so each gets a small cache.
    common = ["--model", args.model, "--host", "127.0.0.1", "--dtype", "auto"]
    common += ["--kv-cache-memory-bytes", 2**30, "--gpu-memory-utilization", 0.3, *flags]
    env = {"VLLM_CPU_NUM_OF_RESERVED_CPU": "0", "TRUTHSERVE_HOME": str(Settings().home)}
    commands = {"stock": STOCK_VLLM, "control": STOCK_VLLM, "truthserve": TRUTHSERVE}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = {
            # A server that found another's compiled kernels would use less memory.
            name: stack.enter_context(
                running([*command, *common], folder, env | caches(folder / name))
            )
            for name, command in commands.items()
        }
        results = [measure(servers, *load, args.tokens, args.editor) for load in loads]
        sizes = {name: memory(server) for name, server in servers.items()}

    def row(label, cells):
        print(f"| {label} | {' | '.join(map(str, cells))} |")

    row("Requests at once", args.requests)
    row("---", ["---"] * len(results))
    row("Stock, tokens a second", [f"{np.median(r['stock']):.0f}" for r in results])
    for label, (top, bottom) in RATIOS.items():
        row(label, [with_interval(r[top] / r[bottom], np.median, ".3f") for r in results])
    for name, size in sizes.items():
        print(f"Memory, {name}: {size / 2**20:.0f} MiB, {size / sizes['stock']:.3f} of stock")


def caches(folder):
    return {"VLLM_CACHE_ROOT": str(folder), "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor")}


if __name__ == "__main__":
    main()
