"""Each arm's mean response, and the one way from there to an interval."""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.intervals import Credible, Interval, Student
from trialfuse.inference.risks import OneRisk, TwoRisks
from trialfuse.inference.skewed import LogRatio, Skewed
from trialfuse.outcomes.measures import Measure, odds_ratio
from trialfuse.outcomes.outcome import Outcome

# An adjusted risk's variance rests on the few people whom the model gets wrong, and is smallest
# just when chance hid them. So it is moderated (Smyth 2004) by one unadjusted person in each arm.
_PRIOR_FREEDOM = 2.0

UNKNOWN = Student(np.nan, np.nan)
_RARE = 1e-6  # a risk at which a binomial count is Poisson


@dataclass(frozen=True)
class ArmMeans:
    outcome: Outcome
    estimate: Estimate  # (arms, outputs)
    sizes: Floats  # (arms,): effective numbers of units; zero for an arm that no one had
    exposures: Floats | None = None  # (arms,): the mean one, if the means are rates
    scales: Floats | None = None  # (arms,): the typical size of a count or an amount, if it has any

    def _as_binomial(self, risks: Estimate, sizes: Floats) -> tuple[Floats, float, float]:
        """For one risk or two: the simple random samples that would be as precise (Korn and
        Graubard 1998), the degrees of freedom of that, and the binomial variance over Bessel's."""
        spread, of_people = risks.value * (1 - risks.value), risks.influences[0].units.are_people
        contrast = risks.dot(np.array([-1.0, 1.0])[: len(sizes)])
        error = Student.of(contrast)
        plain = float(np.sum(spread / np.maximum(sizes - of_people, 0.5)))
        if not (plain > 0 and error.standard_error > 0):
            return sizes, np.inf, 1.0
        gain, freedom = error.standard_error**2 / plain, error.freedom
        if of_people:
            freedom = _freedom_of_gain(contrast, spread, sizes)
            gain += (1 - gain) * _PRIOR_FREEDOM / (freedom + _PRIOR_FREEDOM)
        return sizes / gain, freedom, np.sum(spread / sizes) / plain

    def _compare_risks(
        self, name: str, effect: Estimate, risks: Estimate, sizes: Floats
    ) -> Interval:
        effective, freedom, bessel = self._as_binomial(risks, sizes)
        error = (effect.variance * bessel) ** 0.5 if np.isfinite(effect.value) else np.nan
        return TwoRisks(float(effect.value), error, name, risks.value, effective, freedom)

    def _ratio_with_none(self, arms: list[int]) -> Interval:
        """Where an arm's mean is zero, its log has no slope. This is the score interval for two
        Poisson counts, the other arm's being as large as its precision says."""
        pair, other = self.estimate[arms][:, 0], int(self.estimate.value[arms, 0].argmax())
        sizes = self.sizes[arms] * (1.0 if self.exposures is None else self.exposures[arms])
        events = pair.value[other] ** 2 / max(pair[other].variance, 1e-300)
        sizes = sizes / sizes[other] * min(events, 1 / _RARE) / _RARE
        estimate = np.inf if other else -np.inf
        return TwoRisks(estimate, np.nan, "risk_ratio", _RARE * np.sign(pair.value), sizes)

    def _ratio_of_means(self, arms: list[int]) -> Interval:
        pair, signs = self.estimate[arms][:, 0], np.array([-1.0, 1.0])
        if self.outcome.range[0] < 0:
            return LogRatio(pair, arms)
        effect = replace(pair.dot(signs / pair.value), value=np.log(pair.value) @ signs)
        if not self.outcome.counts_events or self.exposures is None:
            return Skewed.of(effect, compared=arms)
        # A Poisson count's score interval is even on the log scale, so one event is no jump there.
        events = pair.value * (self.sizes * self.exposures)[arms]
        return Skewed.of(effect, compared=arms, granted=1 / events)

    def effect(self, measure: Measure, arm: int, against: int) -> Estimate:
        return self.estimate[[against, arm]].through(measure.compute)

    def compare(self, measure: Measure, arm: int, against: int) -> Interval:
        pair, sizes = self.estimate[[against, arm]], self.sizes[[against, arm]]
        if sizes.min() == 0:
            return UNKNOWN
        if measure.risk_of is not None:
            effect = pair.through(measure.compute)
            return self._compare_risks(measure.name, effect, pair[:, measure.risk_of], sizes)
        if measure.is_ratio and self.outcome.levels:
            # Where ordered arms hardly overlap, no slope describes the odds ratio's error. The
            # levels above the median are then compared with the rest.
            pairs = np.outer(*pair.value)
            if min(np.triu(pairs, 1).sum(), np.tril(pairs, -1).sum()) * sizes.min() < 0.5:
                cut = np.abs(np.cumsum(pair.value.mean(axis=0))[:-1] - 0.5).argmin()
                above = pair.linear(lambda values: values[:, cut + 1 :].sum(axis=1))
                above = Estimate(above.value.round(12), above.influences)
                effect = above[:, None].through(odds_ratio(0).compute)
                return self._compare_risks("odds_ratio", effect, above, sizes)
        elif self.outcome.range == (0.0, np.inf) and not pair.value.all():
            if not pair.value.any():  # zeros alone say nothing of how large a value could be
                return Student(np.nan if measure.is_ratio else 0.0, np.inf)
            if measure.is_ratio:
                return self._ratio_with_none([against, arm])
        effect, range = pair.through(measure.compute), (-measure.bound, measure.bound)
        if _is_lone(sizes):
            return Student(float(effect.value), np.inf, range=range)
        if not measure.is_ratio:
            scales = 1.0 if self.scales is None else self.scales[[against, arm]]
            return Skewed.of(effect, range, [against, arm], scales=scales)
        if self.outcome.outputs == 1 and pair.value.min() > 0:
            return self._ratio_of_means([against, arm])
        return Student.of(effect, range)

    def level(self, arm: int, weights: Floats) -> Interval:
        """One arm's weighted sum of outputs."""
        found, sizes = self.estimate[arm].dot(weights), self.sizes[[arm]]
        if sizes[0] == 0:
            return UNKNOWN
        if self.outcome.range == (0.0, 1.0) and np.isin(weights, (0, 1)).all():
            effective, freedom, bessel = self._as_binomial(found[None], sizes)
            error = (found.variance * bessel) ** 0.5
            return OneRisk(min(float(found.value), 1.0), error, float(effective[0]), freedom)
        range = self.outcome.range_of(weights)
        if _is_lone(sizes) or (range == (0.0, np.inf) and found.value == 0):
            return Student(float(found.value), np.inf, range=range)
        return Skewed.of(found, range)


def _freedom_of_gain(contrast: Estimate, spreads: Floats, sizes: Floats) -> float:
    """Satterthwaite's degrees of freedom for the ratio of a variance to the binomial one. A score
    interval allows for the error of the binomial variance, but not for that of a gain on it.

    A sum of squares has the relative variance (kurtosis - 1) / n, and a risk's kurtosis less one
    is 1/pq - 4. The gain has what is left of the first, which without adjustment is nothing.
    """
    influence = contrast.influences[0]
    squares, people = influence.by_group(2), influence.freedom + 1
    own = (influence.by_group(4) - squares**2 / people).sum() / contrast.variance**2
    parts = spreads / np.maximum(sizes - 1, 0.5)
    binomial = np.sum(parts**2 * (1 / np.maximum(spreads, 1e-12) - 4) / sizes) / parts.sum() ** 2
    excess = own - binomial
    return 2 / excess if excess > 1e-9 else np.inf


def _is_lone(sizes: Floats) -> bool:
    """One unit says nothing of an arm's spread."""
    return bool(sizes.min() < 1 + 1e-6)


@dataclass(frozen=True)
class ArmDraws:
    """A posterior of the same, which answers the same questions."""

    draws: Floats  # (draws, arms, outputs); NaN for an arm that it does not know

    def compare(self, measure: Measure, arm: int, against: int) -> Interval:
        pair = self.draws[:, [against, arm]]
        return UNKNOWN if np.isnan(pair).any() else Credible(measure.compute(pair))

    def level(self, arm: int, weights: Floats) -> Interval:
        draws = self.draws[:, arm] @ weights
        return UNKNOWN if np.isnan(draws).any() else Credible(draws)
