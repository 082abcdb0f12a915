"""vLLM's flags: our safer defaults for them, and the ones that we cannot honour."""

import os
import shutil
from argparse import Namespace
from collections.abc import Sequence
from ctypes.util import find_library

import psutil
import torch
from vllm.entrypoints.launchers.cli_args import make_arg_parser, validate_parsed_serve_args
from vllm.platforms import current_platform
from vllm.utils.argparse_utils import FlexibleArgumentParser

from editors.errors import InputError
from editors.precision import has_fast_bfloat16
from server.engine.steering import CONFIG_KEY, DETECTOR_PREFIX
from server.lineup import Lineup
from server.settings import Settings

MAX_CPU_CACHE_BYTES = 4 * 2**30
FEW_CORES = 4

# Maps a flag to the values that are harmless, besides leaving it unset.
Harmless = dict[str, tuple[object, ...]]

OTHER_FRONT_ENDS: Harmless = {
    "headless": (False,),
    "grpc": (False,),
    "grpc_port": (),
    "api_server_count": (1,),
}
# Under these, edits would land on the wrong tokens, or nobody has tested that they do not.
UNSTEERABLE: Harmless = {
    "pipeline_parallel_size": (1,),
    "data_parallel_size": (1,),
    "prefill_context_parallel_size": (1,),
    "decode_context_parallel_size": (1,),
    "enable_dbo": (False,),
    "ubatch_size": (0, 1),
    "enable_lora": (False,),
    "speculative_config": (),
    "spec_method": (),
    "spec_model": (),
    "kv_transfer_config": (),
    "kv_offloading_size": (),
    "kv_sharing_fast_prefill": (False,),
    "enable_return_routed_experts": (False,),  # readings travel in its place
    "model_impl": ("auto", "vllm"),
    "model_class_overrides": ({},),
    "hf_config_path": (),
    "runner": ("auto", "generate"),
    "convert": ("auto", "none"),
    "worker_cls": ("auto",),
    "scheduler_cls": (),
}
# Under these, the model that is served is not quite the one in the files.
ALTERING: Harmless = {
    "quantization": (),
    "quantization_config": (),
    "load_format": ("auto", "hf", "safetensors", "fastsafetensors", "runai_streamer"),
}
SHAPE_KEYS = {"architectures", "model_type", "hidden_size", "num_hidden_layers"}


def parse(settings: Settings, flags: Sequence[str]) -> Namespace:
    parser = make_arg_parser(FlexibleArgumentParser(prog="truthserve serve"))
    parser.set_defaults(
        model=settings.model,
        host=settings.host,
        port=settings.port,
        api_key=settings.api_key or [os.environ.get("VLLM_API_KEY", "")],
        allowed_origins=[],
        # vLLM reads an empty list as "any domain". This one is reserved never to exist.
        allowed_media_domains=["none.invalid"],
        **_cpu_defaults() if current_platform.is_cpu() else {},
    )
    args: Namespace = parser.parse_args(list(flags))
    args.model = args.model_tag or args.model
    if flag := first_set(args, OTHER_FRONT_ENDS):
        raise InputError(f"{flag} would bypass truthserve's options and API key. Remove it.")
    try:
        validate_parsed_serve_args(args)
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from error
    _default_environment(args)
    return args


def add_hooks(args: Namespace, lineup: Lineup) -> None:
    if flag := first_set(args, UNSTEERABLE):
        raise InputError(f"Editors and detectors do not work with {flag}. Remove it.")
    if reshaped := SHAPE_KEYS.intersection(args.hf_overrides or ()):
        raise InputError(
            f"Editors and detectors do not work with {min(reshaped)} in --hf-overrides. Remove it."
        )
    if current_platform.is_cpu():
        args.worker_cls = "server.engine.cpu_worker.CpuSteeringWorker"
    elif current_platform.is_cuda_alike():
        args.worker_cls = "server.engine.worker.SteeringWorker"
    else:
        raise InputError(
            "vLLM found no CPU or CUDA device to run on. Install the cpu extra, or the gpu extra "
            "on a machine with an NVIDIA driver."
        )
    args.scheduler_cls = "server.engine.scheduler.create"
    detectors = {DETECTOR_PREFIX + name: artifact for name, artifact in lineup.detectors.items()}
    # vLLM hashes this into its compile cache's key, so a changed editor gets a new graph.
    args.additional_config = {
        **args.additional_config,
        CONFIG_KEY: {
            name: {"folder": str(artifact.folder), "digest": artifact.digest}
            for name, artifact in {**lineup.editors, **detectors}.items()
        },
    }


def first_set(args: Namespace, harmless: Harmless) -> str | None:
    """The first of these flags that has another value."""
    for name, values in harmless.items():
        if getattr(args, name) not in (None, *values):
            return "--" + name.replace("_", "-")
    return None


def _cpu_defaults() -> dict[str, object]:
    if find_library("numa") is None:
        raise InputError(
            "vLLM's CPU build needs libnuma. Install it: `apt install libnuma1` on Debian and "
            "Ubuntu, `dnf install numactl-libs` on Fedora."
        )
    return {
        "dtype": "auto" if has_fast_bfloat16(torch.device("cpu")) else "float32",
        # vLLM would otherwise claim nine tenths of the machine's memory.
        "kv_cache_memory_bytes": min(MAX_CPU_CACHE_BYTES, psutil.virtual_memory().total // 8),
        "max_model_len": -1,  # the model's own, or as much of it as that cache holds
        # On a CPU, torch.compile needs a C++ compiler.
        "enforce_eager": shutil.which(os.environ.get("CXX", "g++")) is None,
    }


def _default_environment(args: Namespace) -> None:
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
    if args.nnodes == 1 and args.distributed_executor_backend != "ray":
        # Otherwise vLLM's processes talk to each other on a public interface.
        os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    if len(os.sched_getaffinity(0)) <= FEW_CORES:
        # vLLM keeps a core idle for its front end, which a small machine cannot spare.
        os.environ.setdefault("VLLM_CPU_NUM_OF_RESERVED_CPU", "0")
