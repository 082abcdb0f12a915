"""Starts vLLM's own API server with our hooks, options and routes added."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache, partial
from typing import Any

import torch
import uvloop
from fastapi import FastAPI
from vllm.entrypoints.launchers.api_server import entry
from vllm.entrypoints.serve.utils.api_utils import cli_env_setup
from vllm.logger import configure_logging_from_args, init_logger

from editors.chat import Chat
from editors.checkpoint import Checkpoint
from editors.errors import InputError
from server.api import logs
from server.api.access import is_loopback
from server.api.app import extend
from server.api.resolve import Resolver
from server.beliefs import Beliefs, as_input_errors
from server.engine import arguments
from server.engine.client import Client
from server.engine.lifecycle import Lifecycle, Pulse
from server.engine.oracle import Oracle
from server.grants import Keys, read_keys
from server.judges import find_calibration
from server.lineup import Lineup
from server.options import ALIAS_SUFFIX
from server.reaper import reaping
from server.settings import Settings

# Under vLLM's name, so that its logging configuration applies.
logger = init_logger("vllm.truthserve")


def launch(settings: Settings, vllm_flags: Sequence[str]) -> None:
    cli_env_setup()
    args = arguments.parse(settings, vllm_flags)
    configure_logging_from_args(args)
    keys = _take_keys(args, settings.limited_key)
    _check_present(torch.device(settings.belief_device))
    checkpoint = Checkpoint(args.model, args.revision, args.download_dir, args.hf_token)
    altered_by = arguments.first_set(args, arguments.ALTERING)
    lineup = Lineup.find(settings, checkpoint, altered_by)
    with as_input_errors():
        beliefs = Beliefs(settings, find_calibration(settings, checkpoint, altered_by))
    if lineup.editors or lineup.detectors:
        arguments.add_hooks(args, lineup)
    if not lineup.editors:
        logger.warning("Steering is off. %s", lineup.advice["editor"])
    if not lineup.detectors:
        logger.warning("Risk is off. %s", lineup.advice["detector"])
    for role, artifacts in (("Editor", lineup.editors), ("Detector", lineup.detectors)):
        for name, artifact in artifacts.items():
            logger.info("%s %s: %s", role, name, artifact.folder)

    names = args.served_model_name or [args.model]
    aliases = [name + ALIAS_SUFFIX for name in names]
    args.served_model_name = [*names, *aliases]
    chat = cache(partial(_chat, args))
    if lineup.detectors:
        chat()
    _extend_vllm_app(Resolver(settings, lineup, aliases), beliefs, keys, chat)
    if not args.enable_log_requests:
        logs.hide_request_text()
    args.shutdown_timeout = args.shutdown_timeout or settings.shutdown_timeout
    lifecycle = Lifecycle(entry.serve_http, args.shutdown_timeout)
    entry.serve_http = lifecycle.serve
    with reaping(), closing(beliefs):
        uvloop.run(entry.run_server(args))
    if lifecycle.engine_died:
        sys.exit("truthserve: the engine died. The log above may say why.")


def _take_keys(args: Namespace, limited: Sequence[str]) -> Keys:
    """vLLM's own check guards only some routes, so ours takes its place."""
    keys, args.api_key = read_keys([key for key in args.api_key if key], limited), None
    os.environ.pop("VLLM_API_KEY", None)
    if not (keys or args.uds or is_loopback(args.host)):
        raise InputError(
            f"--host {args.host} lets other machines in. Set --api-key or TRUTHSERVE_API_KEY."
        )
    return keys


def _check_present(device: torch.device) -> None:
    """The belief models load on first use, which is too late to learn of this."""
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"--belief-device {device}: this machine has no such GPU. Use cpu.")


def _chat(args: Namespace) -> Chat:
    """Our own tokenizer, so that answers from elsewhere are read exactly as in training."""
    revision = args.tokenizer_revision or (None if args.tokenizer else args.revision)
    name = args.tokenizer or args.model
    return Chat(name, revision=revision, cache_dir=args.download_dir, token=args.hf_token)


def _extend_vllm_app(
    resolver: Resolver, beliefs: Beliefs, keys: Keys, chat: Callable[[], Chat]
) -> None:
    # vLLM has no seam between building its app and serving it, so wrap the step in between.
    init_app_state, build_app = entry.init_app_state, entry.build_app

    def build_extended_app(args: Namespace, *rest: Any) -> FastAPI:
        app: FastAPI = build_app(args, *rest)
        extend(app, resolver, beliefs, chat, keys, args.allowed_origins)
        return app

    async def init_steered_state(engine: Any, state: Any, *rest: Any) -> None:
        client = Client(engine, resolver.lineup, chat() if resolver.lineup.detectors else None)
        if resolver.lineup.detectors:
            state.scorer = client.scorer
        Pulse(engine, resolver.settings.stall_timeout)
        oracle = Oracle(client, chat)
        beliefs.panel.ask, beliefs.write = oracle.ask, oracle.write
        await init_app_state(engine, state, *rest)

    entry.build_app, entry.init_app_state = build_extended_app, init_steered_state
