"""An interval that holds under any bias, in which second estimates decide only how the error
rate is split between the two tails (Pratt 1963; Yu and Hoff 2018).

All is in the anchored estimate's normal scores: it lies at y = 0, and has an error of one. Let m(y)
be its density given the second estimates and the hypotheses of bias. The most powerful test of an
effect θ against m rejects where m(y) / φ(y - θ) is large. That ratio is convex in y, and is as
large as observed at one other point x. So, for every x,

    θ(x) = x / 2 + (log m(x) - log m(0)) / x,    p(x) = Φ(min(x, 0) - θ) + Φ(θ - max(x, 0)).

Every such test has its level whatever m is. At x = 0 the p-value is one, and θ is the posterior
mean (Tweedie's formula), which is therefore the estimate.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from trialfuse.arrays import Floats, logsumexp
from trialfuse.fusion.biases import mixture
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.intervals import NORMAL_95, TAILS, Interval, given_back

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
    """`stack` has the anchored estimate, then each source's. The hypotheses have these `weights`,
    and `biases` (hypotheses, sources) are their standard deviations in anchored errors.

    Its `quantile`s are the ends of two-sided intervals: either tail may take all the error rate.
    """

    def __init__(
        self, anchored: Interval, stack: Estimate, weights: Floats, biases: Floats
    ) -> None:
        self.anchored, covariance = anchored, stack.covariance / stack[0].variance
        # The test needs an m that is independent of y, but all estimates average over the same
        # people. Less its regression on y, a second one knows the rest of θ alone.
        slopes = covariance[0, 1:]
        own = np.maximum(1 - slopes, _LEAST_OWN)
        rest = (covariance[1:, 1:] - np.outer(slopes, slopes)) / np.outer(own, own)
        rest += _LEAST_SPREAD**2 * np.eye(len(own))
        centres = np.array([_score(anchored, value) for value in stack.value[1:].tolist()]) / own
        logs, means, variances = mixture(centres, rest, weights, biases / own)

        x = _OTHER_POINTS
        distances = (np.append(x, 0.0)[:, None] - means) ** 2 / (1 + variances)
        log_m = logsumexp(logs - (distances + np.log1p(variances)) / 2)
        self._effects = np.maximum.accumulate(x / 2 + (log_m[:-1] - log_m[-1]) / x)
        p = ndtr(np.minimum(x, 0) - self._effects) + ndtr(self._effects - np.maximum(x, 0))
        # An interval spans all that is accepted, so p never rises away from the estimate.
        scores = -np.sign(x) * ndtri(np.maximum(p / 2, 1e-300))
        half = len(x) // 2
        self._scores = np.append(
            np.maximum.accumulate(scores[:half]),
            np.minimum.accumulate(scores[: half - 1 : -1])[::-1],
        )
        gains = self._scores - self._effects
        self._effects += gains * given_back(np.sign(gains) * anchored.skewness)
        lower, self.estimate, upper = self.quantile(np.insert(TAILS, 1, 0.5)).tolist()
        self.standard_error = (upper - lower) / (2 * NORMAL_95)  # what its width implies

    def quantile(self, chances: Floats) -> Floats:
        effects = np.interp(ndtri(chances), self._scores, self._effects)
        return self.anchored.quantile(ndtr(np.clip(effects, -_FARTHEST_SCORE, _FARTHEST_SCORE)))

    def below(self, value: float) -> float:
        return float(ndtr(np.interp(_score(self.anchored, value), self._effects, self._scores)))
