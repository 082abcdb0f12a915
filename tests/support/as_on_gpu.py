"""`truthserve`, with the CPU platform's departures from a GPU's behaviour undone.

vLLM spawns its processes, and each imports this file again, so the patches reach them all.
"""

import os
from types import SimpleNamespace

if os.environ.get("VLLM_USE_V2_MODEL_RUNNER") == "1":
    import triton.backends

    # vLLM wants a CPU back end before it uses Triton; the interpreter then does the work.
    driver = SimpleNamespace(is_active=lambda: False)
    triton.backends.backends["cpu"] = SimpleNamespace(driver=driver)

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
    config.scheduler_config.async_scheduling = True
    if not config.model_config.enforce_eager:
        config.compilation_config.mode = CompilationMode.VLLM_COMPILE
        config.compilation_config.compile_sizes = []


CpuPlatform.check_and_update_config = staticmethod(update_as_on_gpu)

if __name__ == "__main__":
    main()
