"""Connects a vLLM worker's batches to our hooks, under either model runner."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from vllm.distributed import get_pp_group
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.outputs import AsyncModelRunnerOutput
from vllm.v1.worker.gpu_worker import Worker

from editors.artifact import Artifact
from server.engine.edits import BatchEdits, DenseEdits
from server.engine.experiments import EXPERIMENTS
from server.engine.readings import BatchReadings, Transfer, Wanted
from server.engine.stage import Relay, Stage
from server.engine.steering import CONFIG_KEY, DETECTOR_PREFIX, Reading, Steering, order


class SteeringWorker(Worker):
    edits_class: type[BatchEdits] = DenseEdits

    def load_model(self, **kwargs: Any) -> None:
        super().load_model(**kwargs)
        editors, detectors = {}, {}
        # Sorted: a compiled graph knows editors by number, and its cache's key ignores their order.
        for name, source in sorted(self.vllm_config.additional_config[CONFIG_KEY].items()):
            artifact = _open(**source)
            if not name.startswith(DETECTOR_PREFIX):
                editors[name] = artifact.load()
                continue
            detectors[name] = artifact.load_detector()
            if steering := detectors[name].steering():
                editors[name] = steering
        max_tokens, dtype = self.model_runner.max_num_tokens, self.model_config.dtype
        shape = (max_tokens, self.model_config.get_hidden_size())
        stage, piped = Stage(self.model_runner.get_model()), get_pp_group().world_size > 1
        self.edits = self.edits_class(editors, max_tokens, self.device, dtype)
        self.edits.attach(stage)
        relayed = [editor.reads for editor in editors.values() if editor.reads and piped]
        self.readings = BatchReadings(detectors, shape, self.device, dtype, relayed)
        self.readings.attach(stage)
        self.relay = (
            Relay(self.model_runner, stage.layers, self.edits, self.readings) if piped else None
        )
        if self._can_prune():
            from server.engine.graphs import prune_graphs  # needs CUDA's bindings

            prune_graphs()
        # Both are by request id, and outlive preemption.
        self.steered: dict[str, Steering] = {}
        self.read: dict[str, Reading] = {}
        self.batch: list[tuple[str, int]] = []  # this step's request ids and token counts
        self.transfer: Transfer | None = None
        if self.use_v2_model_runner:
            self._follow_v2_batches(self.model_runner)
        else:
            self._follow_v1_batches(self.model_runner)

    def execute_model(self, scheduler_output: SchedulerOutput) -> Any:
        for request_id in scheduler_output.finished_req_ids:
            self.steered.pop(request_id, None)
            self.read.pop(request_id, None)
        for request in scheduler_output.scheduled_new_reqs:
            if steering := order(Steering, request.sampling_params):
                self.steered[request.req_id] = steering
            if reading := order(Reading, request.sampling_params):
                self.read[request.req_id] = reading
        self.batch = []
        try:
            output = super().execute_model(scheduler_output)
        finally:
            self.edits.clear()
            self.readings.clear()
        # Now, since the next step may overwrite the states before this one's output is fetched.
        self.transfer = self.readings.read(self._wanted(scheduler_output)) if self.batch else None
        return output

    def sample_tokens(self, *args: Any, **kwargs: Any) -> Any:
        output = super().sample_tokens(*args, **kwargs)
        transfer, self.transfer = self.transfer, None
        if transfer and isinstance(output, AsyncModelRunnerOutput):
            return _WithReadings(output, transfer)
        if transfer:
            output.readings = transfer.wait()
        return output

    def _can_prune(self) -> bool:
        return (
            EXPERIMENTS
            and self.device.type == "cuda"
            and not torch.version.hip
            # Nobody has tried copying collectives.
            and self.parallel_config.world_size_across_dp == 1
        )

    def _fill(self, ids: Sequence[str], counts: NDArray[np.integer], positions: Tensor) -> None:
        self.edits.fill([self.steered.get(one) for one in ids], counts[: len(ids)], positions)
        self.readings.expect(not self.read.keys().isdisjoint(ids))
        if self.relay:
            self.relay.carry(
                {self.steered[one].editor for one in ids if one in self.steered},
                {self.read[one].detector for one in ids if one in self.read},
            )
        if self.read and get_pp_group().is_last_rank:
            self.batch = list(zip(ids, counts.tolist(), strict=False))

    def _wanted(self, step: SchedulerOutput) -> Iterator[Wanted]:
        # Without speculation, the scheduler's counts are the true positions.
        cached = step.scheduled_cached_reqs
        positions = dict(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
        positions |= {new.req_id: new.num_computed_tokens for new in step.scheduled_new_reqs}
        end = 0
        for request_id, count in self.batch:
            end += count
            if reading := self.read.get(request_id):
                first = max(reading.first_position, positions[request_id])
                if rows := range(end - count + first - positions[request_id], end):
                    yield Wanted(request_id, reading.detector, first, rows)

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


class _WithReadings(AsyncModelRunnerOutput):
    def __init__(self, pending: AsyncModelRunnerOutput, transfer: Transfer) -> None:
        self.pending, self.transfer = pending, transfer

    def get_output(self) -> Any:
        output = self.pending.get_output()
        output.readings = self.transfer.wait()
        return output


def _open(folder: str, digest: str) -> Artifact:
    artifact = Artifact.open(Path(folder))
    if artifact.digest != digest:
        raise RuntimeError(f"{folder} changed while the server was starting. Start it again.")
    return artifact
