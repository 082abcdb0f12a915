"""`truthserve`, importing vLLM once and forking its processes, as it does by default on a GPU.

On a CPU, vLLM spawns them, and each spends most of its start on imports. A first argument of
`as_on_gpu` adds that module's patches, and one of `stock` runs vLLM's own server.
"""

import multiprocessing
import os
import runpy
import sys
from importlib import import_module


def inspect_models_in_process():
    """vLLM would start a process to import each model's class."""
    import_module("vllm.model_executor.models.registry")._run_in_subprocess = lambda work: work()


def _fork_from_here(worker):
    for module in (worker, "vllm.v1.worker.cpu_model_runner"):
        import_module(module)
    inspect_models_in_process()
    fork = multiprocessing.get_context("fork")
    multiprocessing.get_context = lambda method=None: fork


if __name__ == "__main__":
    # OpenMP's threads do not survive a fork.
    os.environ |= {"OMP_NUM_THREADS": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}
    if sys.argv[1] == "as_on_gpu":
        import_module(sys.argv.pop(1))
    if sys.argv[1] == "stock":
        del sys.argv[1]
        _fork_from_here("vllm.v1.worker.cpu_worker")
        runpy.run_module("vllm.entrypoints.launchers.api_server.entry", run_name="__main__")
    else:
        _fork_from_here("server.engine.cpu_worker")
        import_module("server.cli").main()
