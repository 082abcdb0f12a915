"""Apart from `worker`, because importing vLLM's CPU worker disables CUDA streams and events."""

from vllm.v1.worker.cpu_worker import CPUWorker

from server.engine.edits import SparseEdits
from server.engine.worker import SteeringWorker


class CpuSteeringWorker(SteeringWorker, CPUWorker):
    edits_class = SparseEdits
