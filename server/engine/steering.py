"""What travels from the front end to the scheduler and the workers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from server.options import EXTRA_ARGS_KEY

# Our key in vLLM's `additional_config`: {name: {"folder", "digest"}}.
CONFIG_KEY = "truthserve"
# Marks a detector's name there. No editor's name has a colon.
DETECTOR_PREFIX = "detector:"

# Orders ride in the sampling parameters, which `n>1` children inherit.


class Steering(NamedTuple):
    editor: str
    strength: float
    first_position: int


class Reading(NamedTuple):
    """Asks for a detector's reading of every position from the first on."""

    detector: str
    first_position: int
    ticket: str  # by which the front end knows whose readings they are


class Scoring(NamedTuple):
    """Asks for a prompt's log-probabilities only from a position on, so the rest may be cached."""

    first_position: int
    ticket: str


Order = Steering | Reading | Scoring


def order[Kind: (Steering, Reading, Scoring)](
    kind: type[Kind], sampling_params: Any
) -> Kind | None:
    extra_args: Mapping[str, Mapping[str, Any]] = getattr(sampling_params, "extra_args", None) or {}
    fields = extra_args.get(EXTRA_ARGS_KEY, {}).get(kind.__name__)
    return kind(*fields) if fields else None
