"""The switch for speed-ups that have yet to pass `tests/gpu` on a GPU."""

import os

EXPERIMENTS = os.environ.get("TRUTHSERVE_GPU_EXPERIMENTS") == "1"
