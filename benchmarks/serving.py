"""Throughput and latency over HTTP, against stock vLLM and against other ways to steer.

Unknown flags go to every server. Tables, plots and each round's timings go to --out.
"""

import argparse
import json
import random
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
from tqdm import trange

from benchmarks.peers import Hooked, lens_body
from benchmarks.serving_report import plot, tables
from benchmarks.traffic import Served, Workload, dtype_flags, filler
from editors.checkpoint import Checkpoint
from server.lineup import Lineup
from server.settings import DEFAULT_MODEL, Settings
from tests.support.processes import STOCK_VLLM, TRUTHSERVE, running

# vLLM's workers spin for about a second after their last step.
SETTLE_SECONDS = 1.2
STRENGTHS = 64
ALONE, SHORT, MANY = "1 short prompt", "16 short", f"{STRENGTHS} short"
LONG, SHARED = "2 long", "16 with one system prompt"
CONTROL, MIXED = "Stock again", "Mixed editors and strengths"


def workloads():
    return {
        ALONE: Workload(1, 12),
        SHORT: Workload(16, 8),
        MANY: Workload(STRENGTHS, 5),
        LONG: Workload(2, 6, long=True),
        SHARED: Workload(16, 8, system=filler()),
    }


def asking(server, **truth):
    return Served(server, lambda number: {"truth": truth})


def against_stock(servers, editors):
    def mixed(number):
        editor = editors[number % len(editors)]
        return {"truth": {"editor": editor, "strength": 0.5 + number / STRENGTHS}}

    ours = servers["truthserve"]
    return {
        "Stock": Served(servers["Stock"]),
        CONTROL: Served(servers[CONTROL]),
        "Unsteered": Served(ours),
        **{name: asking(ours, editor=name) for name in editors},
        MIXED: Served(ours, mixed),
        "Token risks": asking(ours, risk="tokens"),
    }


def measure(name, workload, arms, args):
    """In each round, every arm gets the same chats, in random order. The first round warms up."""
    timings = {arm: [] for arm in arms}
    for round_ in trange(max(round(workload.rounds * args.effort), 2) + 1, desc=name):
        chats = workload.chats()
        for arm in random.sample(list(arms), len(arms)):
            time.sleep(SETTLE_SECONDS)
            timings[arm].append(arms[arm](chats if round_ else chats[:2], args.tokens))
    return {arm: some[1:] for arm, some in timings.items()}


def compare(title, loads, arms_for, args):
    results = {}
    for name, workload in loads.items():
        results[name] = measure(name, workload, arms_for(name), args)
        text = "\n\n".join(tables(results))
        (args.out / f"{title}.json").write_text(json.dumps(results))
        (args.out / f"{title}.md").write_text(f"{text}\n")
    plot(results, args.out / f"{title}.png")
    print(f"{text}\n", flush=True)


def memory(server):
    front = psutil.Process(server.process.pid)
    return sum(p.memory_full_info().pss for p in [front, *front.children(recursive=True)])


def parse():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--model", default=DEFAULT_MODEL)
    add("--tokens", type=int, default=32, help="generated for each request")
    add("--effort", type=float, default=1, help="multiplies the number of rounds")
    add("--only", choices=["stock", "peers"])
    add("--lens", metavar="PYTHON", help="the Python of an environment that has vllm-lens")
    add("--out", type=Path, default=Path("serving-results"))
    return parser.parse_known_args()


def main():
    args, flags = parse()
    random.seed(0)
    args.out.mkdir(parents=True, exist_ok=True)
    checkpoint, loads = Checkpoint(args.model), workloads()
    lineup = Lineup.find(Settings(), checkpoint, None)
    # Three servers share the machine, so each gets a small cache.
    common = ["--model", args.model, "--host", "127.0.0.1", "--max-model-len", 2048]
    common += [*dtype_flags(), "--block-size", 32]
    common += ["--kv-cache-memory-bytes", 2**30, "--gpu-memory-utilization", 0.25, *flags]
    env = {"VLLM_CPU_NUM_OF_RESERVED_CPU": "0", "TRUTHSERVE_HOME": str(Settings().home)}

    with ExitStack() as whole:
        folder = Path(whole.enter_context(tempfile.TemporaryDirectory()))

        def start(stack, name, command):
            # One that found another's compiled kernels would start sooner, in less memory.
            own = {"VLLM_CACHE_ROOT": name, "TORCHINDUCTOR_CACHE_DIR": f"{name}-inductor"}
            caches = {key: str(folder / value.replace(" ", "-")) for key, value in own.items()}
            started = time.perf_counter()
            server = stack.enter_context(running([*command, *common], folder, env | caches))
            print(f"{name} started in {time.perf_counter() - started:.0f} s", flush=True)
            return server

        ours = start(whole, "truthserve", TRUTHSERVE)
        if args.only != "peers":
            with ExitStack() as stack:
                servers = {name: start(stack, name, STOCK_VLLM) for name in ("Stock", CONTROL)}
                servers["truthserve"] = ours
                arms = against_stock(servers, list(lineup.editors))
                few = {name: arms[name] for name in ("Stock", CONTROL, MIXED)}
                compare("stock", loads, lambda name: few if name == MANY else arms, args)
                for name, server in servers.items():
                    print(f"{name} holds {memory(server) / 2**20:.0f} MiB", flush=True)
        if args.only != "stock":
            peers = {"truthserve": asking(ours, strength=1)}
            if args.lens:
                body = lens_body(args.lens, checkpoint.config)
                command = [args.lens, "-m", "vllm.entrypoints.openai.api_server"]
                peers["vllm-lens"] = Served(start(whole, "vllm-lens", command), lambda _: body)
            editor = lineup.editors[lineup.default_editor].load()
            peers["transformers with hooks"] = Hooked(checkpoint, editor)
            some = {SHORT: loads[SHORT], SHARED: loads[SHARED]._replace(rounds=3)}
            compare("peers", some, lambda name: peers, args)


if __name__ == "__main__":
    main()
