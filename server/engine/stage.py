"""The layers that one worker holds, and the states that it passes on to the next in a pipeline."""

from collections.abc import Container, Iterable
from typing import Any

import torch
from torch import nn
from vllm.model_executor.models.interfaces import supports_multimodal
from vllm.sequence import IntermediateTensors

from editors.sites import layer_of, locate
from server.engine.edits import BatchEdits
from server.engine.readings import BatchReadings

# Ours, among the tensors that vLLM sends to the next stage.
RELAYED = "truthserve"


class Stage(nn.Module):
    """Stands for the model when hooks are attached. Without a pipeline, it has every layer."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder = (model.get_language_model() if supports_multimodal(model) else model).model
        self.layers = range(self.decoder.start_layer, self.decoder.end_layer)

    def get_submodule(self, target: str) -> nn.Module:
        """The module of a site. For another stage's site, one that never runs."""
        return locate(self.decoder, target) if layer_of(target) in self.layers else nn.Identity()


class Relay:
    """Carries blocks' outputs down the pipeline, beside the residual stream: an editor acts above
    the block that it reads, and only the last stage can return readings.

    Every stage sees the same batch, and so knows which blocks to expect.
    """

    def __init__(
        self, runner: Any, layers: range, edits: BatchEdits, readings: BatchReadings
    ) -> None:
        """`readings` must keep the blocks that editors read, too."""
        self.layers, self.edits, self.readings = layers, edits, readings
        self.incoming: IntermediateTensors | None = None
        self.outgoing: list[str] = []
        if layers.start and runner.intermediate_tensors is None:
            # vLLM makes these in its warm-up, which an eager CPU skips.
            runner.intermediate_tensors = runner.get_model().make_empty_intermediate_tensors(
                runner.max_num_tokens, runner.model_config.dtype, runner.device
            )
        execute = runner.execute_model

        def execute_and_relay(step: Any, intermediate_tensors: Any = None, **kwargs: Any) -> Any:
            self.incoming, self.outgoing = intermediate_tensors, []
            output = execute(step, intermediate_tensors, **kwargs)
            if not (self.outgoing and isinstance(output, IntermediateTensors)):
                return output
            count = step.total_num_scheduled_tokens
            relayed = torch.stack([readings.states[block][:count] for block in self.outgoing])
            return IntermediateTensors({**output.tensors, RELAYED: relayed})

        runner.execute_model = execute_and_relay

    def carry(self, editors: Container[str], detectors: Iterable[str]) -> None:
        """Call it before the forward pass, with the names of those that the batch uses."""
        controls = {
            index: editor.reads
            for index, editor in enumerate(self.edits.editors)
            if editor.reads and self.edits.names[index] in editors
        }
        read = (self.readings.detectors[name].reads for name in detectors)
        blocks = sorted(set(controls.values()).union(*read))
        self.outgoing = [block for block in blocks if layer_of(block) < self.layers.stop]
        self.readings.expect(bool(blocks))
        earlier = [block for block in blocks if layer_of(block) < self.layers.start]
        if not earlier:
            return
        assert self.incoming is not None
        arrived = dict(zip(earlier, self.incoming.tensors.pop(RELAYED), strict=True))
        for block, state in arrived.items():
            self.readings.states[block][: len(state)] = state
        for index, block in controls.items():
            if block in arrived:
                self.edits.read_rows(arrived[block], torch.zeros_like(arrived[block]), index)
