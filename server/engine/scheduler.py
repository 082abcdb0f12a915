"""Keeps edited blocks apart in the prefix cache, while the clean ones before them stay shared, and
passes the workers' readings on to the front end."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from vllm.config import VllmConfig
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.outputs import LogprobsTensors
from vllm.v1.request import Request

from server.engine.steering import CONFIG_KEY, Reading, Scoring, Steering, order

BlockHasher = Callable[[Request], list[bytes]]


@dataclass
class Unsent:
    """A request's readings. They go by position, since preemption computes some twice."""

    request: Request
    start: int
    rows: dict[int, NDArray[np.float32]] = field(default_factory=dict)

    def add(self, position: int, rows: NDArray[np.float32]) -> None:
        self.rows.update(row for row in enumerate(rows, position) if row[0] >= self.start)

    def take(self) -> NDArray[np.float32] | None:
        """Up to the one that predicted the newest token."""
        positions = range(self.start, self.request.num_tokens - 1)
        # A gap must fail its own request in the front end, not the engine here.
        if not positions or any(position not in self.rows for position in positions):
            return None
        self.start = positions.stop
        return np.stack([self.rows.pop(position) for position in positions])


class SteeringScheduler(Scheduler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.unsent: dict[str, Unsent] = {}

    def add_request(self, request: Request) -> None:
        if steering := order(Steering, request.sampling_params):
            digest = self.vllm_config.additional_config[CONFIG_KEY][steering.editor]["digest"]
            edit = f"{digest} {steering.editor} {steering.strength!r} {steering.first_position}"
            self._key_blocks(request, edit, steering.first_position)
        if reading := order(Reading, request.sampling_params):
            self.unsent[request.request_id] = Unsent(request, reading.first_position)
            # A cached position has no state to read. The last of a prompt is always computed.
            if reading.first_position < request.num_prompt_tokens - 1:
                self._key_blocks(request, reading.ticket, reading.first_position)
        if scoring := order(Scoring, request.sampling_params):
            request.skip_reading_prefix_cache = False
            self._key_blocks(request, scoring.ticket, scoring.first_position)
        super().add_request(request)

    def _preempt_request(self, request: Request, *args: Any, **kwargs: Any) -> None:
        # It would otherwise find its own blocks, and lack their log-probabilities.
        request.skip_reading_prefix_cache = request.get_skip_reading_prefix_cache()
        super()._preempt_request(request, *args, **kwargs)

    def update_from_output(self, scheduler_output: Any, model_runner_output: Any) -> Any:
        for request_id, chunk in getattr(model_runner_output, "readings", {}).items():
            if unsent := self.unsent.get(request_id):
                unsent.add(*chunk)
        self._drop_unwanted(model_runner_output.prompt_logprobs_dict)
        by_client = super().update_from_output(scheduler_output, model_runner_output)
        if self.unsent:
            for output in (one for outputs in by_client.values() for one in outputs.outputs):
                if unsent := self.unsent.get(output.request_id):
                    # The only array that reaches the front end with each token.
                    output.routed_experts = unsent.take()
            self.unsent = {k: v for k, v in self.unsent.items() if not v.request.is_finished()}
        return by_client

    def _drop_unwanted(self, prompt_logprobs: dict[str, LogprobsTensors | None]) -> None:
        """Of cached positions, one runner gives no rows and the other gives unset memory."""
        for request_id, scores in prompt_logprobs.items():
            request = self.requests.get(request_id)
            if scores and request and (scoring := order(Scoring, request.sampling_params)):
                wanted = request.num_prompt_tokens - 1 - scoring.first_position
                rows = (tensor[len(tensor) - wanted :] for tensor in scores[:3])
                prompt_logprobs[request_id] = LogprobsTensors(*rows)

    def _key_blocks(self, request: Request, key: str, first_position: int) -> None:
        if request._block_hasher:
            first_block = first_position // self.hash_block_size
            request._block_hasher = _keyed(request._block_hasher, f"{key} ".encode(), first_block)
            del request.block_hashes[first_block:]
            request.update_block_hashes()


class AsyncSteeringScheduler(SteeringScheduler, AsyncScheduler):
    pass


def create(vllm_config: VllmConfig, **kwargs: Any) -> Scheduler:
    """Stands in for a class: vLLM settles whether scheduling is async only after the flags."""
    is_async = vllm_config.scheduler_config.async_scheduling
    scheduler = AsyncSteeringScheduler if is_async else SteeringScheduler
    return scheduler(vllm_config=vllm_config, **kwargs)


def _keyed(hasher: BlockHasher, key: bytes, first_block: int) -> BlockHasher:
    def hash_new_blocks(request: Request) -> list[bytes]:
        return [
            block_hash if index < first_block else hashlib.sha256(key + block_hash).digest()
            for index, block_hash in enumerate(hasher(request), start=len(request.block_hashes))
        ]

    return hash_new_blocks
