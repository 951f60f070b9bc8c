"""Cells so far from the rest of their column that they would decide its slope alone."""

from collections.abc import Iterator

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.columns.numeric import LARGEST

FAR, IMPOSSIBLY_FAR = 8.0, 1000.0


def find_outliers(values: Floats, low: Floats, high: Floats) -> Iterator[tuple[int, float, float]]:
    """Each column's place, its farthest value, and how many times as far from the median a few
    values lie as all the rest. A column whose `high` is NaN is passed over."""
    sample = np.clip(values[:, :: max(1, values.shape[1] // 16)], -LARGEST, LARGEST)
    low, high = np.clip([low, high], -LARGEST, LARGEST)  # infinities are refused elsewhere
    # The second highest and lowest are taken in case the sample holds the outlier.
    ordered = np.sort(np.where(np.isnan(sample), low[:, None], sample))
    usual = ordered[:, -2] - ordered[:, 1] if ordered.shape[1] > 4 else np.full(len(low), np.inf)
    for place in np.flatnonzero(high - low > np.where(usual > 0, FAR * usual, 1.0)).tolist():
        known = np.clip(values[place][~np.isnan(values[place])], -LARGEST, LARGEST)
        distances = np.abs(known - np.median(known))
        tail = np.sort(distances)[-2 - len(known) // 100 :]
        # A rare value in a column that is otherwise constant is no typo.
        steps = tail[1:] / tail[:-1] if len(known) >= 20 and tail[0] > 0 else np.ones(1)
        # In a column with a long tail, long steps are to be expected.
        ratio = steps.max() / max(1.0, 0.2 * tail[0] / (np.median(distances) or np.inf))
        if ratio > FAR:
            yield place, float(known[distances.argmax()]), float(ratio)
