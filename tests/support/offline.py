"""Runs batches on vLLM's engine with our hooks and no server, so that models share one process.

That is never pytest's own, since vLLM's CPU worker patches torch.
"""

import os
import pickle
import subprocess
import sys
import traceback
from importlib import import_module
from pathlib import Path

from editors.checkpoint import Checkpoint
from server.lineup import Lineup
from server.options import EXTRA_ARGS_KEY
from tests.support.forking import inspect_models_in_process
from tests.support.processes import LOCAL_ONLY, NOT_INHERITED, SHARE_OF_CORES


def generate(jobs, folder, env):
    """A job is (settings, vLLM's flags, [(prompt, orders)]). Gives each one's completions, or the
    text of its error."""
    path = folder / "jobs.pickle"
    path.write_bytes(pickle.dumps(jobs))
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(NOT_INHERITED)}
    subprocess.run(
        [sys.executable, "-m", __name__, path],
        cwd=Path(__file__).parents[2],
        env=inherited | LOCAL_ONLY | SHARE_OF_CORES | env,
        check=True,
    )
    return pickle.loads(path.read_bytes())


def _run(settings, flags, requests):
    from vllm import EngineArgs, LLMEngine, SamplingParams

    from server.engine import arguments

    args, checkpoint = arguments.parse(settings, list(map(str, flags))), Checkpoint(settings.model)
    arguments.add_hooks(args, Lineup.find(settings, checkpoint, None))
    engine = LLMEngine.from_engine_args(EngineArgs.from_cli_args(args))
    for index, (prompt, orders) in enumerate(requests):
        extra = {EXTRA_ARGS_KEY: {type(one).__name__: list(one) for one in orders}}
        sampling = SamplingParams(
            seed=0, max_tokens=8, ignore_eos=True, logprobs=0, extra_args=extra
        )
        engine.add_request(str(index), {"prompt_token_ids": prompt}, sampling)
    done = {}
    while engine.has_unfinished_requests():
        done |= {int(one.request_id): one.outputs[0] for one in engine.step() if one.finished}
    engine.engine_core.shutdown()
    return [
        {
            "tokens": list(one.token_ids),
            "logprobs": [at[t].logprob for at, t in zip(one.logprobs, one.token_ids, strict=True)],
            "readings": one.routed_experts,
        }
        for _, one in sorted(done.items())
    ]


def _attempt(job):
    from vllm.distributed import cleanup_dist_env_and_memory

    try:
        return _run(*job)
    except Exception:
        text = traceback.format_exc()
        cleanup_dist_env_and_memory()
        return text


if __name__ == "__main__":
    if os.environ.get("TRITON_INTERPRET"):
        as_on_gpu = import_module("tests.support.as_on_gpu")
        as_on_gpu.interpret_four_bit_kernel()
        as_on_gpu.supply_fp8_rounding()
    inspect_models_in_process()
    file = Path(sys.argv[1])
    file.write_bytes(pickle.dumps([_attempt(job) for job in pickle.loads(file.read_bytes())]))
