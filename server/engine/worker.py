"""Connects a vLLM worker's batches to the edit hooks, under either model runner."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.worker.gpu_worker import Worker

from editors.artifact import Artifact
from editors.base import Editor
from server.engine.edits import BatchEdits, DenseEdits
from server.engine.steering import CONFIG_KEY, Steering


class SteeringWorker(Worker):
    edits_class: type[BatchEdits] = DenseEdits

    def load_model(self, **kwargs: Any) -> None:
        super().load_model(**kwargs)
        sources = self.vllm_config.additional_config[CONFIG_KEY]
        self.edits = self.edits_class(
            {name: _load(**source) for name, source in sources.items()},
            self.model_runner.max_num_tokens,
            self.device,
            self.model_config.dtype,
        )
        self.edits.attach(self.model_runner.get_model())
        self.steered: dict[str, Steering] = {}  # by request id; outlives preemption
        if self.use_v2_model_runner:
            self._follow_v2_batches(self.model_runner)
        else:
            self._follow_v1_batches(self.model_runner)

    def execute_model(self, scheduler_output: SchedulerOutput) -> Any:
        for request_id in scheduler_output.finished_req_ids:
            self.steered.pop(request_id, None)
        for request in scheduler_output.scheduled_new_reqs:
            if steering := Steering.of(request.sampling_params):
                self.steered[request.req_id] = steering
        try:
            return super().execute_model(scheduler_output)
        finally:
            self.edits.clear()

    def _fill(self, ids: Sequence[str], counts: NDArray[np.integer], positions: Tensor) -> None:
        if self.steered:
            self.edits.fill([self.steered.get(one) for one in ids], counts[: len(ids)], positions)

    # The order of a batch is the runner's own, and is settled when it prepares the inputs.

    def _follow_v1_batches(self, runner: Any) -> None:
        prepare = runner._prepare_inputs

        def prepare_and_fill(scheduler_output: SchedulerOutput, counts: Any) -> Any:
            prepared = prepare(scheduler_output, counts)
            self._fill(runner.input_batch.req_ids, counts, runner.positions)
            return prepared

        runner._prepare_inputs = prepare_and_fill

    def _follow_v2_batches(self, runner: Any) -> None:
        prepare = runner.prepare_inputs

        def prepare_and_fill(*args: Any, **kwargs: Any) -> Any:
            batch = prepare(*args, **kwargs)
            self._fill(batch.req_ids, batch.num_scheduled_tokens, batch.positions)
            return batch

        runner.prepare_inputs = prepare_and_fill


def _load(folder: str, digest: str) -> Editor:
    artifact = Artifact.open(Path(folder))
    if artifact.digest != digest:
        raise RuntimeError(f"{folder} changed while the server was starting. Start it again.")
    return artifact.load()
