"""`truthserve`, with the CPU platform's departures from a GPU's behaviour undone.

vLLM spawns its processes, and each imports this file again, so the patches reach them all.
"""

import os
from types import SimpleNamespace

if V2_RUNNER := os.environ.get("VLLM_USE_V2_MODEL_RUNNER") == "1":
    import triton.backends

    # vLLM wants a CPU back end before it uses Triton; the interpreter then does the work.
    driver = SimpleNamespace(is_active=lambda: False)
    triton.backends.backends["cpu"] = SimpleNamespace(driver=driver)

import torch
from vllm.compilation.passes.utility.fix_functionalization import FixFunctionalizationPass
from vllm.config import CompilationMode
from vllm.platforms.cpu import CpuPlatform

from server.cli import main
from server.engine.cpu_worker import CpuSteeringWorker
from server.engine.edits import DenseEdits

CpuSteeringWorker.edits_class = DenseEdits
FixFunctionalizationPass.__call__ = lambda self, graph: None  # it names CUDA-only operators
update_for_cpu = CpuPlatform.check_and_update_config


def update_as_on_gpu(config):
    update_for_cpu(config)
    is_piped = config.parallel_config.pipeline_parallel_size > 1
    config.scheduler_config.async_scheduling = V2_RUNNER or not is_piped  # V1 cannot do both
    if not config.model_config.enforce_eager:
        config.compilation_config.mode = CompilationMode.VLLM_COMPILE
        config.compilation_config.compile_sizes = []


CpuPlatform.check_and_update_config = staticmethod(update_as_on_gpu)


def interpret_four_bit_kernel():
    """Multiply by 4-bit weights with vLLM's Triton kernel, which it offers only to GPUs."""
    from vllm.model_executor.kernels import linear
    from vllm.model_executor.kernels.linear.mixed_precision import triton_w4a16

    kernel = triton_w4a16.TritonW4A16LinearKernel
    kernel.can_implement = staticmethod(lambda config: (True, None))
    linear._POSSIBLE_KERNELS[CpuPlatform._enum] = [kernel]


def supply_fp8_rounding():
    """vLLM's CPU build lacks the operator that rounds weights to FP8 as they load."""

    def round_to_fp8(out, x, scale, group_shape=None):
        limit = torch.finfo(out.dtype).max
        out.copy_((x / scale).clamp(-limit, limit))

    torch.ops._C.static_scaled_fp8_quant = round_to_fp8


if __name__ == "__main__":
    main()
