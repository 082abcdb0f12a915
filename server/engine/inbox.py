"""Takes readings out of the engine's outputs, before vLLM would mistake them for its own."""

import uuid
from collections import defaultdict
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from server.engine.steering import Reading, order


class Inbox:
    """The readings of one call to the engine, for each of its choices."""

    def __init__(self) -> None:
        self.ticket = uuid.uuid4().hex
        self.rows: dict[int, list[NDArray[np.float32]]] = defaultdict(list)

    def readings(self, choice: int, start: int, stop: int) -> Tensor:
        rows = self.rows[choice][start:stop]
        if len(rows) < stop - start:
            raise RuntimeError("The engine did not return a reading for every token.")
        return torch.from_numpy(np.stack(rows))


class Inboxes:
    def __init__(self, processor: Any) -> None:
        self.open_ones: WeakValueDictionary[str, Inbox] = WeakValueDictionary()
        add_request, process_outputs = processor.add_request, processor.process_outputs

        def add_with_inbox(request: Any, *args: Any, **kwargs: Any) -> None:
            add_request(request, *args, **kwargs)
            if reading := order(Reading, request.sampling_params):
                state = processor.request_states[request.request_id]
                state.readings = self.open_ones[reading.ticket].rows[state.request_index]

        def deliver_and_process(outputs: list[Any], *args: Any, **kwargs: Any) -> Any:
            for output in outputs:
                if output.routed_experts is None:
                    continue
                state = processor.request_states.get(output.request_id)
                if (rows := getattr(state, "readings", None)) is not None:
                    # Copied, since the array is a view of the whole message.
                    rows.extend(output.routed_experts.copy())
                    output.routed_experts = None
            return process_outputs(outputs, *args, **kwargs)

        processor.add_request, processor.process_outputs = add_with_inbox, deliver_and_process

    def open(self) -> Inbox:
        inbox = Inbox()
        self.open_ones[inbox.ticket] = inbox
        return inbox
