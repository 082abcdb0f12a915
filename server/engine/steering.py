"""What travels from the front end to the scheduler and the workers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from server.options import EXTRA_ARGS_KEY

# Our key in vLLM's `additional_config`: {name: {"folder", "digest"}}.
CONFIG_KEY = "truthserve"
# Marks a detector's name there. No editor's name has a colon.
DETECTOR_PREFIX = "detector:"

# Both orders ride in the sampling parameters, which `n>1` children inherit.


class Steering(NamedTuple):
    editor: str
    strength: float
    first_position: int

    @classmethod
    def of(cls, sampling_params: Any) -> "Steering | None":
        fields = _orders(sampling_params).get("steering")
        return cls(*fields) if fields else None


class Reading(NamedTuple):
    """Asks for a detector's reading of every position from the first on."""

    detector: str
    first_position: int
    ticket: str  # by which the front end knows whose readings they are

    @classmethod
    def of(cls, sampling_params: Any) -> "Reading | None":
        fields = _orders(sampling_params).get("reading")
        return cls(*fields) if fields else None


def _orders(sampling_params: Any) -> Mapping[str, Any]:
    extra_args: Mapping[str, Mapping[str, Any]] = getattr(sampling_params, "extra_args", None) or {}
    return extra_args.get(EXTRA_ARGS_KEY, {})
