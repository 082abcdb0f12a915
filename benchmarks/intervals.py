import numpy as np


def interval(values, statistic):
    """The 95% bootstrap interval of a statistic that takes an `axis`."""
    resampled = np.random.default_rng(0).choice(values, (10_000, len(values)))
    return np.percentile(statistic(resampled, axis=1), [2.5, 97.5])


def with_interval(values, statistic, spec):
    """The statistic and its interval, as text."""
    low, high = interval(values, statistic)
    return f"{statistic(values):{spec}} ({low:{spec}} to {high:{spec}})"
