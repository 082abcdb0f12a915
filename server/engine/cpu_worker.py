"""Apart from `worker`, because importing vLLM's CPU worker disables CUDA streams and events."""

from typing import Any

from torch import nn
from vllm.model_executor.layers.utils import dispatch_cpu_unquantized_gemm
from vllm.v1.worker.cpu_worker import CPUWorker

from server.engine.edits import BatchEdits, SparseEdits
from server.engine.worker import SteeringWorker


class PackedEdits(SparseEdits):
    """Multiplies with the kernels that vLLM picks for the model, on weights packed once. On few
    tokens, torch's own take about twice as long."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        for layer in nn.ModuleList(self.editors).modules():
            if isinstance(layer, nn.Linear):
                _pack(layer)


class CpuSteeringWorker(SteeringWorker, CPUWorker):
    edits_class: type[BatchEdits] = PackedEdits


def _pack(layer: Any) -> None:
    dispatch_cpu_unquantized_gemm(layer, remove_weight=True)
    multiply, weight, bias = layer.cpu_linear, layer.weight, layer.bias
    layer.forward = lambda x: multiply(x, weight, bias)
