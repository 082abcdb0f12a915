"""Beliefs with calibrated confidences that can justify themselves. Start from `World`."""

from worldmodel.errors import BeliefError
from worldmodel.world import World

__all__ = ["BeliefError", "World"]
