"""The hooks without vLLM."""

import numpy as np
import pytest
import torch

from editors.strength import AUTO
from editors.truthx.editor import TruthX
from editors.tuned.editor import Tuned
from server.engine.edits import DenseEdits, SparseEdits
from server.engine.inplace import InPlace
from server.engine.steering import Steering
from tests.support.tiny import WIDTH, random_fit, tuned_fit

BATCH = [Steering("a", 2.0, 5), None, Steering("b", -1.0, 0)]
COUNTS = np.array([3, 2, 1])
POSITIONS = torch.tensor([4, 5, 6, 0, 1, 9, 0, 0])  # the last two rows are padding


def make(kind):
    fits = {"a": random_fit(1), "b": random_fit(2)}
    editors = {name: TruthX(fit.sites, fit.tensors) for name, fit in fits.items()}
    return kind(editors, 16, torch.device("cpu"), torch.float32)


def through(edits, x):
    return edits.apply(edits.apply(x.clone(), 0, 1), 1, 1)


def expected(edits, x):
    result = x.clone()
    result[1:3] += 2 * edits.editors[0].delta(x[1:3], 1)
    result[5:6] -= edits.editors[1].delta(x[5:6], 1)
    return result


@pytest.mark.parametrize("kind", [DenseEdits, SparseEdits])
def test_only_steered_tokens_past_their_start_change(kind):
    edits, x = make(kind), torch.randn(8, WIDTH)
    x[3] = torch.inf
    edits.fill(BATCH, COUNTS, POSITIONS)
    torch.testing.assert_close(through(edits, x), expected(edits, x), atol=1e-4, rtol=1e-4)
    edits.clear()
    assert torch.equal(through(edits, x), x)


def test_gpu_path_traces_to_one_graph_that_follows_the_buffer():
    graphs = []
    edits, x = make(DenseEdits), torch.randn(8, WIDTH)
    traced = torch.compile(through, fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
    assert torch.equal(traced(edits, x), x)
    address = edits.strengths.data_ptr()
    edits.fill(BATCH, COUNTS, POSITIONS)
    torch.testing.assert_close(traced(edits, x), expected(edits, x), atol=1e-4, rtol=1e-4)
    assert (len(graphs), edits.strengths.data_ptr()) == (1, address)


def test_gpu_path_of_auto_traces_to_one_graph_and_equals_the_cpus():
    def read_and_edit(edits, x):
        edits.read(x, 2 * x, 0)
        return edits.apply(x.clone(), 0, 1)

    fit, x, results = tuned_fit(), torch.randn(8, WIDTH), []
    traced = torch.compile(read_and_edit, fullgraph=True, backend="eager")
    for kind, run in ((DenseEdits, traced), (SparseEdits, read_and_edit)):
        edits = kind({"a": Tuned(fit.sites, fit.tensors)}, 16, torch.device("cpu"), torch.float32)
        edits.fill([Steering("a", AUTO, 5), None, Steering("a", 1.0, 0)], COUNTS, POSITIONS)
        results.append(run(edits, x))
    torch.testing.assert_close(*results)
    assert torch.equal(results[0][[0, 3, 4]], x[[0, 3, 4]])
    assert not torch.equal(results[0][5], x[5])


def test_a_step_skips_the_editors_that_it_does_not_use_but_a_dummy_run_does_not(monkeypatch):
    edits, x, ran = make(DenseEdits), torch.randn(8, WIDTH), []
    monkeypatch.setattr(InPlace, "edit", lambda self, *args: ran.append(self.editor))
    edits.fill([None, None, BATCH[2]], COUNTS, POSITIONS)
    through(edits, x)
    edits.clear()
    through(edits, x)
    assert ran == [edits.editors[1], *edits.editors]
