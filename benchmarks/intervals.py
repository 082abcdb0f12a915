import numpy as np


def with_interval(values, statistic, spec):
    """The statistic and its 95% bootstrap interval, as text."""
    values = np.asarray(values)
    resampled = np.random.default_rng(0).choice(values, (10_000, len(values)))
    low, high = np.percentile(statistic(resampled, axis=1), [2.5, 97.5])
    return f"{statistic(values):{spec}} ({low:{spec}} to {high:{spec}})"
