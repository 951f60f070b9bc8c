"""Each person's score under each arm, whose mean is the arm's whatever the working model:

    score(i, a) = m(a, xᵢ) + [armᵢ = a, outcome seen] · (yᵢ - m(a, xᵢ)) / (π(a, i) · ρ(a, xᵢ))

m is the working model, fitted without i's fold; π is the chance of the arm, and ρ that the outcome
is seen. The weights are normalized within arms (Hájek).

A rate is an arm's events over its exposure t, both of which the treatment may change. So y is then
that ratio's linearization, r + (tᵢ / t̄) · (eventsᵢ / tᵢ - r), with the arm's own rate r and mean t̄.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Mask, sums_by
from trialfuse.inference.arm_means import ArmMeans
from trialfuse.inference.design import Design
from trialfuse.inference.estimate import Estimate
from trialfuse.outcomes.outcome import NonNegative, Outcome
from trialfuse.tables.table import Table

# Of a level or a mean that is not zero, which a correction could take below zero.
_LEAST_SHARE = 1e-4


@dataclass(frozen=True)
class Scores:
    outcome: Outcome
    design: Design
    observed: Floats  # (outputs, rows): y; zero where it is not seen
    seen: Floats  # (rows,): [outcome seen] / ρ
    predicted: Floats | None = None  # (arms, outputs, rows): m; None for no adjustment
    declared: Design | None = None  # if `design` also draws on covariates

    @property
    def trial(self) -> Table:
        return self.design.table

    @cached_property
    def people(self) -> Table:
        """The trial, each row weighted by the people whom it stands for."""
        return replace(self.trial, weights=self.trial.represented * self.relative_exposures)

    @cached_property
    def relative_exposures(self) -> Floats:
        return self._relative_exposures(self.shares())

    @cached_property
    def _exposures(self) -> Floats:
        if "exposure" not in self.outcome.further:
            return np.ones(len(self.trial))
        return np.nan_to_num(self.trial.extras["exposure"])

    def _relative_exposures(self, shares: Floats) -> Floats:
        """(rows,): tᵢ / t̄; one without an exposure, or where the outcome is not seen."""
        if "exposure" not in self.outcome.further:
            return self._exposures
        means = self._by_arm(shares * self._exposures)[self.trial.arm]
        return np.divide(self._exposures, means, np.ones(len(means)), where=shares * means > 0)

    def _responses(self, shares: Floats) -> Floats:
        """(outputs, rows): y."""
        if "exposure" not in self.outcome.further:
            return self.observed
        relative = self._relative_exposures(shares)
        rates = self._by_arm(shares * relative * self.observed).take(self.trial.arm, axis=1)
        return rates + relative * (self.observed - rates)

    def unadjusted(self) -> "Scores":
        """Of those whose outcome is seen, under the design but without any covariate."""
        design = self.declared or self.design
        return replace(self, design=design, seen=1.0 * (self.seen > 0), predicted=None)

    def _residuals(self, responses: Floats) -> Floats:
        if self.predicted is None:
            return responses
        return responses - np.take_along_axis(self.predicted, self.trial.arm[None, None], 0)[0]

    @cached_property
    def residuals(self) -> Floats:
        """(outputs, rows), under each person's own arm."""
        return self._residuals(self._responses(self.shares()))

    def _by_arm(self, values: Floats) -> Floats:
        return sums_by(self.trial.arm, values * self.trial.weights, self.design.arms)

    def shares(self, among: Floats | Mask | float = 1.0) -> Floats:
        """(rows,): each person's share of their arm's mean residual."""
        inverse = self.design.weights * among * self.seen / self.design.chances
        return inverse / np.maximum(self._by_arm(inverse), 1e-300)[self.trial.arm]

    def rate_shares(self, among: Floats | Mask | float = 1.0) -> Floats:
        """The same, where a rate counts in proportion to its exposure."""
        return (shares := self.shares(among)) * self._relative_exposures(shares)

    def _missed_by_stratum(self, terms: Floats, parts: Floats) -> Floats:
        """(arms, outputs, rows): what m misses of the mean in each person's stratum. Centring takes
        that out of the residuals' `terms`, though it varies with who enters the trial. The
        differences between arms are shrunk to their variance beyond noise."""
        design, copies = self.design, self.trial.weights
        sizes = np.maximum(np.bincount(design.stratum, parts * copies), 1e-300)
        cells, count = design.stratum * design.arms + self.trial.arm, len(sizes) * design.arms
        totals = sums_by(cells, copies * terms, count)
        spread = terms - (totals / np.maximum(np.bincount(cells, copies, count), 1))[:, cells]
        noise = (
            (design.by_unit(spread) ** 2 @ design.copies) * (len(sizes) - 1) * (1 - 1 / design.arms)
        )
        means = totals.reshape(len(terms), -1, design.arms).transpose(2, 0, 1) / sizes
        common = means.mean(axis=0)
        apart = ((means - common) ** 2 @ sizes).sum(axis=0)
        kept = np.sqrt(np.maximum(1 - noise / np.maximum(apart, 1e-300), 0.0))[:, None]
        return ((common + kept * (means - common)) * ~design.thin).take(design.stratum, axis=2)

    def _scales(self, shares: Floats, sizes: Floats) -> Floats | None:
        """(arms,): the geometric means of the positive outcomes, which a rare huge one hardly
        moves. They differ only by what chance does not explain (James and Stein 1961)."""
        if not isinstance(self.outcome, NonNegative):
            return None
        values = self.observed[0] * self._exposures
        logs = np.log(np.where(values > 0, values, 1.0))
        some, sums, squares = self._by_arm(shares * np.stack([values > 0, logs, logs**2]))
        if (known := (people := some * sizes) > 0).sum() < 2:
            return None
        means, people = sums[known] / some[known], people[known]
        variance = people @ (squares[known] / some[known] - means**2) / max(sum(people - 1), 1.0)
        means -= np.average(means, weights=people)
        chance = variance * (len(people) - 1) / (people @ means**2 + 1e-100)
        scales = np.ones(len(sizes))
        scales[known] = np.exp(means * max(1 - chance, 0.0))
        return scales

    def arm_means(
        self, among: Floats | Mask | float = 1.0, modelled: Estimate | None = None
    ) -> ArmMeans:
        """Over the trial's people, or weighted `among` them. `modelled` is m's mean over other
        people, to whom those weights then lead (Dahabreh and others 2020)."""
        design, shares = self.design, self.shares(among)
        responses = self._responses(shares)
        residuals = self._residuals(responses)
        correction = self._by_arm(shares * residuals)  # (outputs, arms)
        residuals = residuals - correction.take(self.trial.arm, axis=1)
        value, of_people = correction.T, np.zeros((1, 1, len(shares)))
        if self.predicted is not None and modelled is None:
            parts = design.weights * among
            parts = parts / (parts @ self.trial.weights)
            average = self.predicted @ (parts * self.trial.weights)
            value, of_people = value + average, self.predicted - average[..., None]
            if design.stratum.any() and not design.thin.all():
                of_people += self._missed_by_stratum(shares * residuals, parts)
            of_people *= parts
        estimate = Estimate(value, (design.influence(shares, residuals, of_people),))
        estimate = estimate if modelled is None else estimate + modelled
        if self.outcome.levels:
            occurred = self._by_arm(shares * self.observed).T > 0
            value = np.maximum(estimate.value, _LEAST_SHARE) * occurred
            estimate = replace(estimate, value=value / np.maximum(value.sum(1), 1e-300)[:, None])
        elif self.outcome.range[0] == 0:
            plain = self._by_arm(shares * responses).T
            value = np.maximum(estimate.value, _LEAST_SHARE * plain) * (plain > 0)
            estimate = replace(estimate, value=value)
        exposures = self._by_arm(shares * self._exposures)
        sizes = design.effective_sizes(shares) * (exposures > 0)
        return ArmMeans(self.outcome, estimate, sizes, exposures, self._scales(shares, sizes))
