"""An interval that holds under any bias, in which a second estimate decides only how the error
rate is split between the two tails (Pratt 1963; Yu and Hoff 2018).

All is in the anchored estimate's normal scores: it lies at y = 0, and has an error of one. Let m(y)
be its density given the second estimate and the hypotheses of bias. The most powerful test of an
effect θ against m rejects where m(y) / φ(y - θ) is large. That ratio is convex in y, and is as
large as observed at one other point x. So, for every x,

    θ(x) = x / 2 + (log m(x) - log m(0)) / x,    p(x) = Φ(min(x, 0) - θ) + Φ(θ - max(x, 0)).

Every such test has its level whatever m is. At x = 0 the p-value is one, and θ is the posterior
mean (Tweedie's formula), which is therefore the estimate.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from trialfuse.arrays import Floats, logsumexp
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.intervals import Interval

# Fine near zero, and far enough for a second estimate that is a thousand times as precise.
_OTHER_POINTS = np.sinh(np.linspace(-17.0, 17.0, 680))
_LEAST_SPREAD = 2e-3
_FARTHEST_SCORE = 7.0  # past it, a chance is one to within rounding
_LEAST_OWN = 0.05  # keeps two estimates with nearly one error from dividing by zero


def _score(anchored: Interval, value: float) -> float:
    """Where `value` lies among the anchored limits, so that they are steered at just that point."""
    score = float(ndtri(anchored.below(value)))
    if abs(score) < _FARTHEST_SCORE:
        return score
    far = abs(value - anchored.estimate) / anchored.standard_error
    return float(np.sign(score) * max(_FARTHEST_SCORE, far))


class Steered(Interval):
    """`pair` stacks the anchored and the second estimate. The hypotheses have these `weights`, and
    `biases` are their standard deviations in anchored errors.

    Its `quantile`s are the ends of two-sided intervals: either tail may take all the error rate.
    """

    def __init__(self, anchored: Interval, pair: Estimate, weights: Floats, biases: Floats) -> None:
        self.anchored, covariance = anchored, pair.covariance / pair[0].variance
        # The test needs an m that is independent of y, but both estimates average over the same
        # people. Less its regression on y, the second one knows the rest of θ alone.
        slope = covariance[0, 1]
        own, rest = max(1 - slope, _LEAST_OWN), max(covariance[1, 1] - slope**2, 0.0)
        centre = _score(anchored, float(pair.value[1])) / own
        variances = 1 + np.maximum((rest + biases**2) / own**2, _LEAST_SPREAD**2)

        x = _OTHER_POINTS
        distances = (np.append(x, 0.0)[:, None] - centre) ** 2 / variances
        log_m = logsumexp(np.log(weights) - (distances + np.log(variances)) / 2)
        self._effects = np.maximum.accumulate(x / 2 + (log_m[:-1] - log_m[-1]) / x)
        p = ndtr(np.minimum(x, 0) - self._effects) + ndtr(self._effects - np.maximum(x, 0))
        # An interval spans all that is accepted, so p never rises away from the estimate.
        scores = -np.sign(x) * ndtri(np.maximum(p / 2, 1e-300))
        half = len(x) // 2
        self._scores = np.append(
            np.maximum.accumulate(scores[:half]),
            np.minimum.accumulate(scores[: half - 1 : -1])[::-1],
        )
        lower, self.estimate, upper = self.quantile(np.array([0.025, 0.5, 0.975])).tolist()
        self.standard_error = (upper - lower) / (2 * ndtri(0.975))  # what its width implies

    def quantile(self, chances: Floats) -> Floats:
        effects = np.interp(ndtri(chances), self._scores, self._effects)
        return self.anchored.quantile(ndtr(np.clip(effects, -_FARTHEST_SCORE, _FARTHEST_SCORE)))

    def below(self, value: float) -> float:
        return float(ndtr(np.interp(_score(self.anchored, value), self._effects, self._scores)))
