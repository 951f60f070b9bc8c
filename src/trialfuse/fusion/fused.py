"""The fused estimate: the anchored one, with the sources' help, for any measure or arm's mean."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.fusion.bounded import Bounded
from trialfuse.fusion.hypotheses import LEARNING, bias_deviations
from trialfuse.fusion.sides import Sides
from trialfuse.fusion.steered import Steered
from trialfuse.inference.arm_means import ArmMeans
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.intervals import Interval
from trialfuse.outcomes.measures import Measure

# Anchored errors in one person's deviation, as in a trial of 900. Were they more, the hypotheses
# would leave no weight on a bias of a few errors, where the interval would be up to 1.4 as wide.
_MOST_ERRORS = 15.0


def _usable(interval: Interval, estimate: Estimate) -> bool:
    """Whether it has an error to weigh by."""
    return bool(
        np.isfinite(estimate.value) and 0 < interval.standard_error * estimate.variance < np.inf
    )


@dataclass(frozen=True)
class FusedMeans:
    sides: Sides
    priors: Floats  # of HYPOTHESES
    max_bias: float | None = None  # of each difference from the `control`
    control: int = 0

    def steer(
        self, anchored: Interval, arms: list[int], of: Callable[[ArmMeans], Estimate]
    ) -> Interval:
        """`anchored` is about these `arms`, and `of` gives its estimate from any means."""
        ours, held = self.sides.anchored, self.priors > 0
        if not (self.priors[LEARNING].any() and {*arms} & {*self.sides.arms}):
            return anchored
        estimates, deviations = [of(ours)], []
        for sides in self.sides.by_source:
            if shared := len({*arms} & {*sides.arms}):
                second = of(sides.trusting)
                if np.isfinite(second.value + second.variance):
                    estimates.append(second)
                    deviations.append(bias_deviations(of_effect=shared == 2)[held])
        if not (deviations and _usable(anchored, estimates[0])):
            return anchored
        # A hypothesis's bias is in deviations of one person, and an error is √Σ(1/n) of those.
        errors = min(np.sum(1 / ours.sizes[arms]) ** -0.5, _MOST_ERRORS)
        biases = np.column_stack(deviations) * errors
        return Steered(anchored, Estimate.stack(estimates), self.priors[held], biases)

    def differences(
        self, measure: Measure, arm: int, against: int
    ) -> tuple[Interval, Interval, Estimate] | None:
        """The anchored and the source's interval, and their estimates, if they can be averaged."""
        both = self.sides.anchored, self.sides.trusting
        first, second = (means.compare(measure, arm, against) for means in both)
        pair = Estimate.stack([means.effect(measure, arm, against) for means in both])
        known = np.isfinite([*first.limits(), *second.limits()]).all()
        return (first, second, pair) if known and {arm, against} & {*self.sides.arms} else None

    def compare(self, measure: Measure, arm: int, against: int) -> Interval:
        anchored = self.sides.anchored
        if self.max_bias is not None and self.control in (arm, against):
            levels = dict(anchored.outcome.quantities)
            vouched = measure.level in levels and (
                measure.name == anchored.outcome.difference(measure.level).name
            )
            if vouched and (found := self.differences(measure, arm, against)):
                return Bounded(*found, self.max_bias)
        return self.steer(
            anchored.compare(measure, arm, against),
            [arm, against],
            lambda means: means.effect(measure, arm, against),
        )

    def level(self, arm: int, weights: Floats) -> Interval:
        anchored = self.sides.anchored.level(arm, weights)
        return self.steer(anchored, [arm], lambda means: means.estimate[arm].dot(weights))
