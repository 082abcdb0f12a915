"""Leaves the parts that a step does not need out of its CUDA graph. Needs only torch.

A kernel that exits at once must still be launched, and the hooks of an 8B model have a
hundred. So a step replays a copy of the graph that lacks them. The whole graph gives the same
results, and is replayed wherever a copy cannot be had.
"""

import logging
import weakref
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Self

import torch
from cuda.bindings import driver  # type: ignore[import-untyped]

from server.engine.parts import Part

# vLLM has not set memory aside for copies made while serving. Past either limit, a step makes do
# with the nearest copy that there is.
MAX_COPIES = 8
MIN_FREE_BYTES = 2**30

logger = logging.getLogger(__name__)


def prune_graphs() -> None:
    """Applies to every graph that this process makes from now on."""
    try:
        _check()
    except Exception:  # the bindings' signatures change with CUDA's major version
        logger.exception("CUDA graphs will keep hooks that are not in use.")
    else:
        torch.cuda.CUDAGraph = PrunedGraph  # type: ignore[misc]


def _check() -> None:
    x, part, graph = torch.zeros((), device="cuda"), Part(), PrunedGraph()
    with torch.cuda.graph(graph):
        x.fill_(1)
        part.run(x.add_, 2)
        x.mul_(5)
    for needed, expected in ((False, 5), (True, 15)):
        part.needed = needed
        graph.replay()
        if x.item() != expected:
            raise RuntimeError(f"A trial graph gave {x.item()} in place of {expected}.")


class PrunedGraph(torch.cuda.CUDAGraph):
    """Notes each part's nodes as it is captured, and replays without those that are not needed."""

    def __new__(cls, keep_graph: bool = False) -> Self:
        return super().__new__(cls, True)

    def __init__(self, keep_graph: bool = False) -> None:
        super().__init__(True)  # type: ignore[call-arg]
        self._forget()

    def capture_begin(self, *args: Any, **kwargs: Any) -> None:
        super().capture_begin(*args, **kwargs)
        Part.recorder = self._record

    def capture_end(self) -> None:
        Part.recorder = None
        super().capture_end()
        self.instantiate()
        self._without(frozenset(self.nodes))  # so that an idle batch always has its copy

    def replay(self) -> None:
        if copy := self._without(frozenset(part for part in self.nodes if not part.needed)):
            copy.launch()
        else:
            super().replay()

    def reset(self) -> None:
        self._forget()
        super().reset()

    def _forget(self) -> None:
        self.nodes: dict[Part, set[int]] = {}
        self.copies: dict[frozenset[Part], _Copy] = {}  # by the parts that each lacks
        self.room = MAX_COPIES

    def _record(self, part: Part, work: Callable[[], object]) -> None:
        before = _last_captured()
        work()
        self.nodes.setdefault(part, set()).update(_captured_since(before))

    def _without(self, parts: frozenset[Part]) -> "_Copy | None":
        if parts and parts not in self.copies and len(self.copies) < self.room:
            try:
                if torch.cuda.mem_get_info()[0] < MIN_FREE_BYTES:
                    raise RuntimeError("the GPU has little memory free")
                nodes = [node for part in parts for node in self.nodes[part]]
                self.copies[parts] = _Copy(self.raw_cuda_graph(), nodes)
            except RuntimeError as error:
                _warn(str(error))
                self.room = 0
        nearest = max((one for one in self.copies if one <= parts), key=len, default=frozenset())
        return self.copies.get(nearest)


@cache
def _warn(reason: str) -> None:
    logger.warning("CUDA graphs keep hooks that are not in use, since %s.", reason)


class _Copy:
    def __init__(self, graph: int, without: Iterable[int]) -> None:
        [clone] = _call(driver.cuGraphClone, graph)
        try:
            for node in without:
                _bypass(clone, *_call(driver.cuGraphNodeFindInClone, node, clone))
            [self.executable] = _call(driver.cuGraphInstantiate, clone, 0)
        finally:
            driver.cuGraphDestroy(clone)
        weakref.finalize(self, driver.cuGraphExecDestroy, self.executable)

    def launch(self) -> None:
        _call(driver.cuGraphLaunch, self.executable, torch.cuda.current_stream().cuda_stream)


def _bypass(graph: Any, node: Any) -> None:
    """Remove a node. What waited for it now waits for the end of all that it waited for."""
    earlier = _linked(driver.cuGraphNodeGetDependencies, node)
    later = _linked(driver.cuGraphNodeGetDependentNodes, node)
    _call(driver.cuGraphDestroyNode, node)
    for end in later:
        for start in earlier - _linked(driver.cuGraphNodeGetDependencies, end):
            edge = [driver.CUgraphNode(start)], [driver.CUgraphNode(end)]
            _call(driver.cuGraphAddDependencies, graph, *edge, [driver.CUgraphEdgeData()], 1)


def _last_captured() -> set[int]:
    stream = torch.cuda.current_stream().cuda_stream
    _status, _id, _graph, nodes, *_ = _call(driver.cuStreamGetCaptureInfo, stream)
    return set(map(int, nodes))


def _captured_since(before: set[int]) -> set[int]:
    found: set[int] = set()
    nodes = _last_captured()
    while nodes := nodes - before - found:
        found |= nodes
        nodes = {one for node in nodes for one in _linked(driver.cuGraphNodeGetDependencies, node)}
    return found


def _linked(query: Any, node: Any) -> set[int]:
    count = _call(query, node)[-1]
    return set(map(int, _call(query, node, count)[0])) if count else set()


def _call(function: Any, *args: Any) -> list[Any]:
    status, *results = function(*args)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{function.__name__} gave {status.name}")
    return list(results)
