"""Keeps edited blocks apart in the prefix cache, while the clean ones before them stay shared."""

import hashlib
from collections.abc import Callable
from typing import Any

from vllm.config import VllmConfig
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.request import Request

from server.engine.steering import CONFIG_KEY, Steering

BlockHasher = Callable[[Request], list[bytes]]


class SteeringScheduler(Scheduler):
    def add_request(self, request: Request) -> None:
        steering = Steering.of(request.sampling_params)
        if steering and request._block_hasher:
            digest = self.vllm_config.additional_config[CONFIG_KEY][steering.editor]["digest"]
            edit = f"{digest} {steering.strength!r} {steering.first_position} ".encode()
            first_block = steering.first_position // self.hash_block_size
            request._block_hasher = _keyed(request._block_hasher, edit, first_block)
            del request.block_hashes[first_block:]
            request.update_block_hashes()
        super().add_request(request)


class AsyncSteeringScheduler(SteeringScheduler, AsyncScheduler):
    pass


def create(vllm_config: VllmConfig, **kwargs: Any) -> Scheduler:
    """Stands in for a class: vLLM settles whether scheduling is async only after the flags."""
    is_async = vllm_config.scheduler_config.async_scheduling
    scheduler = AsyncSteeringScheduler if is_async else SteeringScheduler
    return scheduler(vllm_config=vllm_config, **kwargs)


def _keyed(hasher: BlockHasher, edit: bytes, first_block: int) -> BlockHasher:
    def hash_new_blocks(request: Request) -> list[bytes]:
        return [
            block_hash if index < first_block else hashlib.sha256(edit + block_hash).digest()
            for index, block_hash in enumerate(hasher(request), start=len(request.block_hashes))
        ]

    return hash_new_blocks
