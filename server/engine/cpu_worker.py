"""Apart from `worker`, because importing vLLM's CPU worker disables CUDA streams and events."""

from typing import Any

from torch import Generator, nn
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


class SpareGenerator(Generator):
    """Takes the draw that vLLM discards after a chunk of a seeded prompt. vLLM then rewinds the
    generator by its offset, which a CPU's does not have, and the error would end the engine."""

    def get_offset(self) -> int:
        return 0

    def set_offset(self, offset: int) -> Generator:
        return self


class CpuSteeringWorker(SteeringWorker, CPUWorker):
    edits_class: type[BatchEdits] = PackedEdits

    def sample_tokens(self, *args: Any, **kwargs: Any) -> Any:
        if self.use_v2_model_runner:
            return super().sample_tokens(*args, **kwargs)
        runner: Any = self.model_runner
        generators, discarded = runner.input_batch.generators, runner.discard_request_mask.np
        resting = {row: generator for row, generator in generators.items() if discarded[row]}
        generators.update({row: SpareGenerator() for row in resting})
        try:
            return super().sample_tokens(*args, **kwargs)
        finally:
            generators.update(resting)


def _pack(layer: Any) -> None:
    dispatch_cpu_unquantized_gemm(layer, remove_weight=True)
    multiply, weight, bias = layer.cpu_linear, layer.weight, layer.bias
    layer.forward = lambda x: multiply(x, weight, bias)
