"""A strength is a number, or `auto`."""

import math

# No real strength is infinite, so one tensor can carry both kinds to the device.
AUTO = math.inf


def spell(strength: float) -> str:
    return "auto" if strength == AUTO else repr(float(strength)).removesuffix(".0")


def parse(value: str | float) -> float:
    """Raises ValueError, or OverflowError for an integer too large for a float."""
    if isinstance(value, str) and value.strip().lower() == "auto":
        return AUTO
    if isinstance(value, bool) or not math.isfinite(strength := float(value)):
        raise ValueError("use a number, or auto")
    return strength
