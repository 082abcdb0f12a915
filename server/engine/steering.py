"""What travels from the front end to the scheduler and the workers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from server.options import EXTRA_ARGS_KEY

# Our key in vLLM's `additional_config`: {editor name: {"folder", "digest"}}.
CONFIG_KEY = "truthserve"


class Steering(NamedTuple):
    """Rides in the sampling parameters, which `n>1` children inherit."""

    editor: str
    strength: float
    first_position: int

    @classmethod
    def of(cls, sampling_params: Any) -> "Steering | None":
        extra_args: Mapping[str, Any] = getattr(sampling_params, "extra_args", None) or {}
        return cls(*extra_args[EXTRA_ARGS_KEY]) if EXTRA_ARGS_KEY in extra_args else None
