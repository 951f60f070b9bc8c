"""Cells so far from the rest of their column that they would decide its mean or slope alone."""

from collections.abc import Iterator

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.columns.numeric import LARGEST

FAR, IMPOSSIBLY_FAR = 8.0, 1000.0
_CHANCE = 1e-3  # that the column's own tail takes such a step
_TAIL = 10, 1000  # the fewest and the most values from which a tail's length is estimated


def far_row(values: Floats, far: float = FAR) -> tuple[int, float] | None:
    """The farthest row, if a few values (up to 10%) lie over `far` times as far from the median
    as all the rest, and a tail as long as the rest's would not explain it; and that ratio.

    In a Pareto tail the scaled steps i log(d_i / d_i+1) between the ordered distances are
    independent exponentials (Rényi 1953). So one of them exceeds t times the mean of k others
    with chance (1 + t / k)^-k. Shorter tails make that rarer.
    """
    known = np.clip(values[~np.isnan(values)], -LARGEST, LARGEST)
    if len(known) < _TAIL[0]:
        return None
    centre = np.median(known)
    distances = np.abs(known - centre)
    distances = np.sort(distances[distances > 0])[::-1]  # the zeros of an amount are no tail
    few, k = 2 + len(distances) // 10, int(np.clip(len(distances) // 10, *_TAIL))
    if len(distances) <= few + k:
        return None
    steps = -np.diff(np.log(distances[: few + k + 1]))
    scaled = steps * np.arange(1, len(steps) + 1)
    for at in np.flatnonzero(steps[:few] > np.log(far))[::-1]:
        others = scaled[at + 1 : at + 1 + k].sum()
        if (others / (others + scaled[at])) ** k < _CHANCE:
            return int(np.nanargmax(np.abs(values - centre))), float(np.exp(steps[: at + 1].max()))
    return None


def find_outliers(values: Floats, low: Floats, high: Floats) -> Iterator[tuple[int, int, float]]:
    """Each column's place with its `far_row`. A column whose `high` is NaN is passed over."""
    sample = np.clip(values[:, :: max(1, values.shape[1] // 16)], -LARGEST, LARGEST)
    low, high = np.clip([low, high], -LARGEST, LARGEST)  # infinities are refused elsewhere
    # The second highest and lowest are taken in case the sample holds the outlier.
    ordered = np.sort(np.where(np.isnan(sample), low[:, None], sample))
    usual = ordered[:, -2] - ordered[:, 1] if ordered.shape[1] > 4 else np.full(len(low), np.inf)
    for place in np.flatnonzero(high - low > np.where(usual > 0, FAR * usual, 1.0)).tolist():
        if found := far_row(values[place]):
            yield place, *found
