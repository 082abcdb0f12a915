"""Whole steps as vLLM runs them: compiled once, captured while idle, padded and never awaited."""

import copy
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch

from benchmarks import kernels_model
from benchmarks.kernels_model import Decoder, Shape, captured, compiled, random_artifacts
from editors.strength import AUTO
from server.engine.edits import DenseEdits, SparseEdits
from server.engine.readings import BatchReadings, Wanted
from server.engine.steering import Steering

# The shape, the type, and how far logits may be from the reference's, as a share of their length.
MODELS = {
    "small": (Shape(512, 1024, 8, 1024), torch.float32, 1e-3),
    "8B": (Shape(), torch.bfloat16, 0.06),
}
SIZES = (256, 32, 8, 1)  # vLLM captures the largest first, and all into one pool
TUNED, TRUTHX, TSV = Steering("tuned", 4, 0), Steering("truthx", 2, 0), Steering("tsv", -4, 0)
EVERY = [TUNED, None, TRUTHX, Steering("tuned", AUTO, 0), TSV, Steering("detector:tsv", 1, 0)]
# What each request asks for, how many tokens each has, and a detector for the first.
STEPS = [
    ([None], 1, None),
    ([TUNED], 1, None),
    ([TRUTHX], 1, "probe"),
    ([None], 1, "probe"),
    (EVERY, 1, None),
    ([None] * 7, 1, None),
    ([TRUTHX._replace(strength=-1), None, TUNED._replace(first_position=5)], 9, "tsv"),
    ([None, TSV], 9, "probe"),
    (EVERY * 40, 1, "probe"),
    ([None] * 200 + [TRUTHX], 1, None),
    ([None] * 200, 1, "logistic"),
]


class Worker:
    def __init__(self, model, kind, shape, dtype):
        torch.manual_seed(1)
        editors, detectors = random_artifacts(shape)
        device = torch.device("cuda")
        self.edits = kind(editors, SIZES[0], device, dtype)
        self.readings = BatchReadings(detectors, (SIZES[0], shape.width), device, dtype)
        self.edits.attach(model)
        self.readings.attach(model)
        self.tokens = torch.zeros(SIZES[0], dtype=torch.long, device=device)

    def step(self, forwards, tokens, batch, count, detector):
        total = len(batch) * count
        self.tokens.copy_(tokens)
        positions = torch.arange(SIZES[0], device="cuda") % count
        self.edits.fill(batch, np.full(len(batch), count), positions)
        self.readings.expect(bool(detector))
        logits = forwards[min(size for size in SIZES if size >= total)]()[:total].clone()
        self.edits.clear()
        self.readings.clear()
        wanted = [Wanted("first", detector, 0, range(count))] if detector else []
        return logits, self.readings.read(wanted)

    def run(self, forwards, steps=STEPS):
        generator = torch.Generator("cuda").manual_seed(0)
        tokens = torch.randint(1024, (len(steps), SIZES[0]), device="cuda", generator=generator)
        return [self.step(forwards, one, *step) for one, step in zip(tokens, steps, strict=True)]

    def uncaptured(self, forward):
        return {size: partial(forward, self.tokens[:size]) for size in SIZES}

    def captured(self, forward, pieces=False):
        pool = torch.cuda.graph_pool_handle()
        return {size: capture(one, pool, pieces) for size, one in self.uncaptured(forward).items()}


def capture(forward, pool, pieces):
    """As one graph, or as pieces between which attention runs uncaptured."""
    replays, attention = [], kernels_model.attention

    def begin():
        graph = torch.cuda.CUDAGraph()
        replays.append(graph.replay)
        graph.capture_begin(pool)

    def between_pieces(q, *args):
        out = q.new_empty(q.shape)
        replays[-1].__self__.capture_end()
        replays.append(lambda: out.copy_(attention(q, *args)))
        begin()
        return out

    def replay():
        for one in replays:
            one()
        return logits

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), pytest.MonkeyPatch.context() as patch:
        forward()
        torch.cuda.synchronize()
        if pieces:
            patch.setattr(kernels_model, "attention", between_pieces)
        begin()
        logits = forward()
        replays[-1].__self__.capture_end()
    return replay


@contextmanager
def no_sync():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


class Served:
    """The GPU's hooks in a compiled model, beside the CPU's in the same model uncompiled."""

    def __init__(self, shape, dtype, tolerance):
        torch.manual_seed(0)
        model = Decoder.on_gpu(shape, SIZES[0], 16, dtype)
        shared = {id(one): one for one in (model.embedding, *model.buffers())}
        self.stock, twin = (copy.deepcopy(model, dict(shared)) for _ in range(2))
        self.worker, self.tolerance = Worker(model, DenseEdits, shape, dtype), tolerance
        self.forward = compiled(model, self.worker.tokens)
        self.uncaptured = self.worker.run(self.worker.uncaptured(self.forward))
        reference = Worker(twin, SparseEdits, shape, dtype)
        self.expected = reference.run(reference.uncaptured(twin))

    def assert_replays_right(self, forwards):
        for _ in range(3):  # a race would show in some runs only
            with no_sync():
                results = self.worker.run(forwards)
            for (logits, transfer), (same, other) in zip(results, self.uncaptured, strict=True):
                assert torch.equal(logits, same)
                np.testing.assert_equal(transfer.wait(), other.wait())


@pytest.fixture(scope="module", params=MODELS)
def served(request):
    if request.param == "8B" and torch.cuda.mem_get_info()[0] < 24 * 2**30:
        pytest.skip("needs 24 GiB")
    with torch.inference_mode():
        yield Served(*MODELS[request.param])


@pytest.fixture
def graphs(monkeypatch):
    """Prunes graphs for one test."""
    from server.engine import graphs

    monkeypatch.setattr(torch.cuda, "CUDAGraph", torch.cuda.CUDAGraph)
    graphs.prune_graphs()
    assert torch.cuda.CUDAGraph is graphs.PrunedGraph
    return graphs


def test_a_compiled_model_steers_and_reads_each_token_as_the_modules_do(served):
    worker = served.worker
    idle = [([None] * len(batch), count, None) for batch, count, _ in STEPS]
    unsteered = worker.run(worker.uncaptured(served.forward), idle)
    for (batch, count, detector), (logits, transfer), (expected, states), (stock, _) in zip(
        STEPS, served.uncaptured, served.expected, unsteered, strict=True
    ):
        error, change = (
            (one - expected).norm(dim=1) / expected.norm(dim=1) for one in (logits, stock)
        )
        assert error.max() < served.tolerance
        assert not any(batch) or change.max() > 2 * served.tolerance, "too weak to see"
        alone = [not one or i < one.first_position for one in batch for i in range(count)]
        assert torch.equal(logits[alone], stock[alone])
        if detector:
            found, wanted = (one.wait()["first"][1] for one in (transfer, states))
            assert np.linalg.norm(found - wanted) < 3 * served.tolerance * np.linalg.norm(wanted)


@pytest.mark.parametrize("pieces", [False, True])
def test_whole_graphs_follow_each_steps_strengths_without_a_sync(served, pieces):
    served.assert_replays_right(served.worker.captured(served.forward, pieces))


@pytest.mark.parametrize("pieces", [False, True])
def test_pruned_graphs_do_the_same(served, pieces, graphs, caplog):
    served.assert_replays_right(served.worker.captured(served.forward, pieces))
    assert not caplog.records


@pytest.mark.parametrize(("limit", "value"), [("MAX_COPIES", 2), ("MIN_FREE_BYTES", 2**60)])
def test_a_graph_that_may_not_be_copied_still_steers(served, graphs, monkeypatch, limit, value):
    monkeypatch.setattr(graphs, limit, value)
    served.assert_replays_right(served.worker.captured(served.forward))


def test_an_idle_step_launches_no_more_than_the_stock_model(served, graphs):
    def launches(forward):
        graph = captured(forward, worker.tokens[:8])
        worker.edits.fill([None], np.ones(1, int), worker.tokens)
        worker.readings.expect(False)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            graph.replay()
            torch.cuda.synchronize()
        worker.edits.clear()
        worker.readings.clear()
        return sum(one.device_type == torch.autograd.DeviceType.CUDA for one in profile.events())

    worker = served.worker
    assert 0 < launches(served.forward) <= launches(compiled(served.stock, worker.tokens))
