"""What a bound on the bias would save, and risk, by normal theory from the simulated errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from trialfuse.analyses.planning.record import POWER, size_for_power
from trialfuse.arrays import Floats
from trialfuse.fusion.bounded import TwoEstimates

_SHARES_OF_EFFECT = (0.0, 0.1, 0.25, 0.5)  # the bounds that are shown unasked
SMALLEST_TRIAL = 10


@dataclass(frozen=True)
class Errors:
    """In a trial of n the anchored variance is `trial` / n. The observational estimate has the
    `shared` part of that, from the people and any arm that it lacks, and its `own`."""

    trial: float
    shared: float
    own: float

    def rejections(self, size: float, bound: float, effect: float, biases: Floats) -> Floats:
        """(sides, biases): the chances that the interval lies above, and below, zero."""
        errors = np.sqrt([self.trial / size, self.own + self.shared * self.trial / size])
        correlation = self.shared * errors[0] / max(errors[1], 1e-300)
        both = TwoEstimates(np.zeros(2), errors[:, None], float(correlation))
        weight = both.weight(bound)
        half, error = both.half_widths(np.array([weight]), bound)[0, 0], both.error(weight, errors)
        return ndtr((np.outer([1, -1], effect + weight * biases) - half) / error)

    def size(self, bound: float, effect: float, most: float) -> int:
        """The smallest with enough power if there is no bias, by bisection."""
        low, high = min(SMALLEST_TRIAL, int(most)) - 1, int(most)
        while high - low > 1:
            middle = (low + high) // 2
            enough = self.rejections(middle, bound, abs(effect), np.zeros(1))[0, 0] >= POWER
            low, high = (low, middle) if enough else (middle, high)
        return high


def bounds_table(
    runs: pd.DataFrame,
    size: int,
    needed: float,
    effect: float,
    biases: Sequence[float],
    max_bias: float | None,
) -> pd.DataFrame:
    """`needed` is the anchored analysis's size, and `runs` those with the effect and no bias."""
    shared, own = (float(runs[f"{size} {name}"].mean()) for name in ("shared", "own_variance"))
    if not np.isfinite(needed + shared + own):
        return pd.DataFrame()
    errors, rows = Errors(needed / size_for_power(1.0, effect), max(shared, 0.0), own), []
    bounds = [float(f"{share * abs(effect):.2g}") for share in _SHARES_OF_EFFECT]
    for bound in sorted({*bounds, max_bias or 0.0}):
        enough = errors.size(bound, effect, needed)
        rates = errors.rejections(enough, bound, 0.0, np.array([bound, *biases])).sum(axis=0)
        rows.append((bound, enough, int(needed) - enough, rates[0], rates.max()))
    names = ["max_bias", "size", "saved", "false_positives", "false_positives_if_wrong"]
    return pd.DataFrame(rows, columns=names)
