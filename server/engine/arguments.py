"""vLLM's flags: our safer defaults for them, and the ones that we cannot honour."""

import os
import shutil
from argparse import Namespace
from collections.abc import Iterator, Sequence
from ctypes.util import find_library

import psutil
import torch
from vllm import envs
from vllm.entrypoints.launchers.cli_args import make_arg_parser, validate_parsed_serve_args
from vllm.platforms import current_platform
from vllm.utils.argparse_utils import FlexibleArgumentParser

from editors.checkpoint import Checkpoint
from editors.errors import InputError
from editors.precision import has_fast_bfloat16
from server.engine.steering import CONFIG_KEY, DETECTOR_PREFIX
from server.lineup import Lineup
from server.settings import Settings

MAX_CPU_CACHE_BYTES = 4 * 2**30
FEW_CORES = 4
NO_DEVICE = (
    "vLLM found no CPU or CUDA device to run on. Install the cpu extra, or the gpu extra on a "
    "machine with an NVIDIA driver."
)
ANY_MODEL = "--allow-unsupported-model"

# Maps a flag to the values that are harmless, besides leaving it unset.
Harmless = dict[str, tuple[object, ...]]

OTHER_FRONT_ENDS: Harmless = {
    "headless": (False,),
    "grpc": (False,),
    "grpc_port": (),
    "api_server_count": (1,),
    "data_parallel_multi_port_external_lb": (False,),
}
# Each of these is compared with the original model in the tests. A GPU picks Marlin by itself.
QUANTISATIONS = ("compressed-tensors", "fp8", "awq", "awq_marlin", "gptq", "gptq_marlin")
# By the reason that editors and detectors are refused with them.
UNSTEERABLE: dict[str, Harmless] = {
    "an adapter changes the weights that they were trained for": {"enable_lora": (False,)},
    "risks would be read at draft tokens that are then rejected": {
        "speculative_config": (),
        "spec_method": (),
        "spec_model": (),
    },
    "ranks that are started apart would run without them": {
        "nnodes": (1,),
        "data_parallel_size_local": (),
        "data_parallel_rank": (),
        "data_parallel_start_rank": (),
        "data_parallel_hybrid_lb": (False,),
        "data_parallel_external_lb": (False,),
        "distributed_executor_backend": ("mp", "uni", "ray"),
    },
    "a batch is split, so edits would land on the wrong tokens": {
        "prefill_context_parallel_size": (1,),
        "enable_dbo": (False,),
        "ubatch_size": (0, 1),
        "kv_sharing_fast_prefill": (False,),
    },
    "risks travel in the place of routed experts": {"enable_return_routed_experts": (False,)},
    "the model would no longer have the sites that they were trained on": {
        "model_impl": ("auto", "vllm"),
        "model_class_overrides": ({},),
        "hf_config_path": (),
        "runner": ("auto", "generate"),
        "convert": ("auto", "none"),
    },
    "they need a worker and a scheduler of their own": {
        "worker_cls": ("auto",),
        "scheduler_cls": (),
    },
    "nobody has tested that they stay right": {
        "decode_context_parallel_size": (1,),
        "data_parallel_backend": ("mp",),
        "enable_expert_parallel": (False,),
        "enable_elastic_ep": (False,),
        "enable_eplb": (False,),
        "kv_transfer_config": (),
        "kv_offloading_size": (),
        "weight_transfer_config": (),
        "quantization": QUANTISATIONS,
        "quantization_config": (),
    },
}
# Under these, the model that is served is not quite the one in the files.
ALTERING: Harmless = {
    "quantization": (),
    "quantization_config": (),
    "load_format": ("auto", "hf", "safetensors", "fastsafetensors", "runai_streamer"),
}
DEFINING_KEYS = {
    *("architectures", "model_type", "text_config"),
    *("hidden_size", "num_hidden_layers", "quantization_config"),
}


def parse(settings: Settings, flags: Sequence[str]) -> Namespace:
    if not current_platform.device_type:
        raise InputError(NO_DEVICE)
    parser = make_arg_parser(FlexibleArgumentParser(prog="truthserve serve"))
    parser.add_argument(
        ANY_MODEL,
        action="store_true",
        help="Serve a model that editors do not support, without steering or risk.",
    )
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
    if not args.allow_unsupported_model:
        _check_family(args)
    _default_environment(args)
    return args


def add_hooks(args: Namespace, lineup: Lineup) -> None:
    for setting, reason in _obstacles(args):
        raise InputError(f"Editors and detectors do not work with {setting}: {reason}. Remove it.")
    _check_model(args)
    if current_platform.is_cpu():
        args.worker_cls = "server.engine.cpu_worker.CpuSteeringWorker"
    elif current_platform.is_cuda_alike():
        args.worker_cls = "server.engine.worker.SteeringWorker"
    else:
        raise InputError(NO_DEVICE)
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


def _checkpoint(args: Namespace) -> Checkpoint:
    return Checkpoint(args.model, args.revision, args.download_dir, args.hf_token)


def _check_family(args: Namespace) -> None:
    checkpoint = _checkpoint(args)
    if obstacle := checkpoint.why_not_editable():
        raise InputError(f"{obstacle} To serve it without steering or risk, add {ANY_MODEL}.")


def _check_model(args: Namespace) -> None:
    checkpoint = _checkpoint(args)
    if "vision_config" in checkpoint.config and not args.language_model_only:
        raise InputError(
            f"{args.model} takes images, and editors and detectors work only on text. "
            "Add --language-model-only."
        )
    if "moe_intermediate_size" in checkpoint.config and args.data_parallel_size > 1:
        raise InputError(
            f"{args.model} is a mixture of experts, whose replicas share each step, and nobody has "
            "tested editors and detectors with that. Use --tensor-parallel-size in place of "
            "--data-parallel-size."
        )
    method = checkpoint.quantisation.get("quant_method")
    if checkpoint.quantisation and method not in QUANTISATIONS:
        raise InputError(
            f"{args.model} is quantised with {method}, and nobody has tested editors and detectors "
            "with that. Serve a copy in compressed-tensors, FP8, AWQ or GPTQ."
        )
    if checkpoint.quantisation.get("transform_config"):
        raise InputError(
            f"{args.model} was rotated before it was quantised, so its states may not be those "
            "that editors and detectors were trained on. Serve a copy without transforms."
        )


def _obstacles(args: Namespace) -> Iterator[tuple[str, str]]:
    """What is set that editors and detectors cannot work with, and why."""
    for reason, flags in UNSTEERABLE.items():
        if flag := first_set(args, flags):
            yield flag, reason
    for key in sorted(DEFINING_KEYS.intersection(args.hf_overrides or ())):
        yield f"{key} in --hf-overrides", "they were trained for the model as it is"
    if getattr(args.aux_output_config, "enabled", False):
        yield "--aux-output-config", "risks travel in the place of that output"
    if args.distributed_executor_backend == "ray" and not envs.VLLM_USE_RAY_V2_EXECUTOR_BACKEND:
        yield "VLLM_USE_RAY_V2_EXECUTOR_BACKEND=0", "the older executor would go around them"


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
