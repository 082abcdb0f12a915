"""What the hooks add to a decode step on a GPU, as interleaved ratios. Needs no vLLM."""

import argparse
import random
from functools import partial
from itertools import cycle

import numpy as np
import torch
import triton

from benchmarks.intervals import with_interval
from benchmarks.kernels_model import Decoder, Shape, captured, compiled, random_artifacts
from editors.strength import AUTO
from server.engine.edits import DenseEdits
from server.engine.experiments import EXPERIMENTS
from server.engine.graphs import prune_graphs
from server.engine.readings import BatchReadings, Wanted
from server.engine.steering import Steering

MAX_TOKENS = 8192
WARM_STEPS, TIMED_STEPS = 2, 8
MIXED = ["truthx", "tuned", "tsv", None]


def everyone(editor, strength=1.0):
    return lambda i: Steering(editor, strength, 0)


def mixed(i):
    editor = MIXED[i % len(MIXED)]
    return editor and Steering(editor, 0.5 + i % 64 / 64, 0)


def nobody(i):
    return None


# What request i asks for, in each of the steps that take turns; and a detector for them all.
TRAFFIC = {
    "Idle": ([nobody], None),
    "`tuned`": ([everyone("tuned")], None),
    "`tuned`, `auto`": ([everyone("tuned", AUTO)], None),
    "`tsv`": ([everyone("tsv")], None),
    "`truthx`": ([everyone("truthx")], None),
    "Mixed": ([mixed], None),
    "`tuned` every other step": ([everyone("tuned"), nobody], None),
    "Token risks": ([nobody], "probe"),
}


def milliseconds(step):
    """The host runs ahead of the device, as it does under vLLM's async scheduling."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(WARM_STEPS):
        step()
    start.record()
    for _ in range(TIMED_STEPS):
        step()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / TIMED_STEPS


def interleaved(steps, rounds):
    """Times for each step, in random order within each round. The first round warms up."""
    times = {name: [] for name in steps}
    for _ in range(rounds + 1):
        for name in random.sample(list(steps), len(steps)):
            times[name].append(milliseconds(steps[name]))
    return {name: np.array(values[1:]) for name, values in times.items()}


def bytes_per_millisecond():
    source = torch.randn(2**29, device="cuda")
    copy = partial(torch.empty_like(source).copy_, source)
    return 2 * source.nbytes / min(milliseconds(copy) for _ in range(3))


def served(edits, readings, size, context, graph, traffic):
    """A step with all that the worker does around it."""
    asks, detector = traffic
    batches = cycle([[ask(i) for i in range(size)] for ask in asks])
    counts, positions = np.ones(size, np.int32), torch.full((size,), context, device="cuda")
    wanted = [Wanted(str(i), detector, context, range(i, i + 1)) for i in range(size) if detector]

    def step():
        edits.fill(next(batches), counts, positions)
        readings.expect(bool(wanted))
        graph.replay()
        edits.clear()
        readings.clear()
        if wanted:
            readings.read(wanted)

    return step


def hooked(model, shape):
    editors, detectors = random_artifacts(shape)
    device = torch.device("cuda")
    edits = DenseEdits(editors, MAX_TOKENS, device, torch.bfloat16)
    readings = BatchReadings(detectors, (MAX_TOKENS, shape.width), device, torch.bfloat16)
    edits.attach(model)
    readings.attach(model)
    return edits, readings


def column(times, bound):
    stock = times.pop("Stock")
    return {
        "Stock step, ms": f"{np.median(stock):.2f}",
        "Bandwidth bound, as a share of it": f"{bound / np.median(stock):.0%}",
        **{name: with_interval(one / stock - 1, np.median, "+.2%") for name, one in times.items()},
    }


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32, 256])
    parser.add_argument("--context", type=int, default=512, help="cached tokens per request")
    parser.add_argument("--rounds", type=int, default=30)
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this needs a CUDA GPU, with 40 GB free at the default sizes")
    torch.manual_seed(0)
    shape, bandwidth = Shape(), bytes_per_millisecond()
    most = max(*args.batches, 2)  # a size of 1 would be compiled in
    model = Decoder.on_gpu(shape, most, args.context)
    tokens = torch.randint(shape.vocabulary, (most,), device="cuda")
    stock = compiled(model, tokens)
    steps = {
        size: {name: captured(stock, tokens[:size]).replay for name in ("Stock", "Stock again")}
        for size in args.batches
    }
    edits, readings = hooked(model, shape)
    forward, columns = compiled(model, tokens), []
    if EXPERIMENTS:
        prune_graphs()
    for size in args.batches:
        graph = captured(forward, tokens[:size])
        step = partial(served, edits, readings, size, args.context)
        steps[size] |= {name: step(graph, traffic) for name, traffic in TRAFFIC.items()}
        times = interleaved(steps[size], args.rounds)
        columns.append(column(times, model.bytes_read(size) / bandwidth))
    versions = f"torch {torch.__version__}, Triton {triton.__version__}"
    print(f"{torch.cuda.get_device_name()}, {versions}, {bandwidth / 1e9:.2f} TB/s")
    print("| |", " | ".join(f"Batch {size}" for size in args.batches), "|")
    print("| --- " * (len(columns) + 1) + "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(one[name] for one in columns), "|")


if __name__ == "__main__":
    main()
