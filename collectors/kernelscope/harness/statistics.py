"""Medians and their ratios, each with a 95% bootstrap confidence interval."""

from typing import NamedTuple

import numpy as np

RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def median(values: np.ndarray) -> Estimate:
    resamples = np.random.default_rng(0).choice(values, size=(RESAMPLES, len(values)))
    low, high = np.percentile(np.median(resamples, axis=1), [2.5, 97.5])
    value = float(np.median(values))
    return Estimate(value, min(float(low), value), max(float(high), value))


def ratio(slower: np.ndarray, faster: np.ndarray) -> Estimate:
    """Estimates the median of the rounds' ratios, since both sides of a round meet the machine in one state."""
    return median(slower / faster)
