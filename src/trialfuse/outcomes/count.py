"""Negative binomial regression: a count has mean μ = exposure · e^eta, and variance μ + α μ².

The own parameter is log α. With r = 1/α and the log odds m = log(α μ), a row's log likelihood is

    log Γ(y + r) - log Γ(r) - log y! + y m - (y + r) log(1 + e^m).
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from trialfuse.arrays import Floats, sigmoid
from trialfuse.column import Label
from trialfuse.outcomes.family import (
    Derivatives,
    LogLinked,
    logistic_loss,
    logistic_loss_derivatives,
    normal_prior,
)
from trialfuse.outcomes.measures import Measure, ratio_of_means
from trialfuse.outcomes.outcome import Fault, NonNegative

# Of log α: 95% of the prior lies between 0.007, which is all but Poisson, and 18.
_PRIOR_CENTRE, _PRIOR_SCALE = -1.0, 2.0
_MOST_LISTED = 256  # up to this count, listing every value is quicker than finding the distinct


def _split(outcome: Floats) -> tuple[Floats, Floats]:
    """The counts and their exposures."""
    return (outcome[0], outcome[1]) if outcome.ndim == 2 else (outcome, np.ones(len(outcome)))


def _sizes(own: Floats) -> Floats:
    """(batch, 1): r. Past these limits, differences of log Γ lose their digits."""
    return np.exp(-np.clip(own, -16.0, 16.0))


def _by_count(counts: Floats, function: Callable[[Floats], Floats]) -> Floats:
    """A slow function of the counts, computed once for each value."""
    if (largest := counts.max()) <= _MOST_LISTED:
        return function(np.arange(largest + 1)).take(counts.astype(np.intp), axis=-1)
    values, places = np.unique(counts, return_inverse=True)
    return function(values).take(places, axis=-1)


def _log_coefficient(counts: Floats, sizes: Floats) -> Floats:
    from scipy.special import gammaln

    return gammaln(counts + sizes) - gammaln(sizes) - gammaln(counts + 1)


def log_coefficients(counts: Floats, sizes: Floats) -> Floats:
    return _by_count(counts, lambda values: _log_coefficient(values, sizes))


class NegativeBinomial(LogLinked):
    mean_link = "log"

    @classmethod
    def fitting(cls, centres: Floats, spreads: Floats, **fields: Any) -> Self:
        """Its centre is the table's rate."""
        return cls(centre=float(centres[0] / (np.prod(centres[1:]) or 1.0)), **fields)

    @property
    def own_count(self) -> int:
        return 1

    def _log_odds(self, exposures: Floats, eta: Floats, sizes: Floats) -> Floats:
        return eta[:, 0] + np.log(np.maximum(exposures, 1e-300)) + (self.origin - np.log(sizes))

    def log_likelihood(self, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        (counts, exposures), sizes = _split(outcome), _sizes(own)
        odds = self._log_odds(exposures, eta, sizes)
        coefficient = log_coefficients(counts, sizes)
        return coefficient + counts * odds - (counts + sizes) * logistic_loss(odds)[0]

    def derivatives(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives:
        """The cross curvature has mean zero, and is left out to keep the whole positive."""
        from scipy.special import digamma, zeta

        (counts, exposures), sizes = _split(outcome), _sizes(own)

        def gamma_terms(values: Floats) -> Floats:
            """The log coefficient, its score in log α, and its curvature."""
            slope = sizes * (digamma(sizes) - digamma(values + sizes))
            bend = slope + sizes**2 * (zeta(2, sizes) - zeta(2, values + sizes))
            return np.stack([_log_coefficient(values, sizes), slope, bend])

        coefficient, gamma_slope, gamma_bend = _by_count(counts, gamma_terms)
        odds, trials = self._log_odds(exposures, eta, sizes), counts + sizes
        loss, chance, bend = logistic_loss_derivatives(odds)
        score, curvature = counts - trials * chance, trials * bend
        own_score = gamma_slope + score + sizes * loss

        def own_curvature(weights: Floats) -> Floats:
            observed = np.vecdot(weights, gamma_bend + curvature + sizes * (loss - 2 * chance))
            # Near Poisson the likelihood is not concave in log α. This keeps a step within one.
            return np.maximum(observed, np.abs(np.vecdot(weights, own_score)))[:, None, None]

        return Derivatives(
            value=coefficient + counts * odds - trials * loss,
            score=score[:, None],
            curvature=curvature[:, None, None],
            own_score=own_score[:, None],
            own_curvature=own_curvature,
        )

    def response(self, eta: Floats, own: Floats) -> Floats:
        return self.exp_predictor(eta)[:, None]

    def observed(self, outcome: Floats) -> Floats:
        """Each row's own rate, which counts in proportion to its exposure."""
        counts, exposures = _split(outcome)
        return (counts / np.where(exposures > 0, exposures, 1.0))[None]

    def chances_below(self, edges: Floats, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        from scipy.special import betainc

        sizes = _sizes(own)
        chances = sigmoid(-self._log_odds(_split(outcome)[1], eta, sizes))
        return betainc(sizes[:, None], np.floor(edges)[:, None] + 1, chances[:, None])

    def moments(self, outcome: Floats, eta: Floats, own: Floats) -> tuple[Floats, Floats]:
        means = _split(outcome)[1] * self.exp_predictor(eta)
        return means, means + means**2 / _sizes(own)

    def start(self, outcome: Floats, weights: Floats) -> Floats:
        """By the method of moments, with half an event added in case there is none."""
        counts, exposures = _split(outcome)
        rate = (weights @ counts + 0.5) / (weights @ exposures or 1.0)
        means = rate * exposures
        excess = weights @ ((counts - means) ** 2 - counts) / (weights @ means**2 or 1.0)
        return np.log([np.clip(excess, 0.05, 5.0), rate]) - [0.0, self.origin]

    def own_prior(self, own: Floats, jacobian: bool = True) -> tuple[Floats, Floats, Floats]:
        return normal_prior(own, [_PRIOR_CENTRE], [_PRIOR_SCALE])

    def coefficients(
        self, terms: Sequence[str], levels: Sequence[str], linear: Floats, own: Floats
    ) -> dict[str, Floats]:
        named = super().coefficients(terms, levels, self.natural(linear), own)
        return named | {"overdispersion": 1 / _sizes(own)[:, 0]}


class Count(NonNegative):
    """Its response is a rate: events for each unit of exposure, or for each person."""

    kind, likelihood = "count", NegativeBinomial
    roles, is_whole = ("exposure",), True
    average_name, loss_name = "rate", "Poisson deviance"
    counts_events = True
    model_name = "negative binomial regression"
    formula = "log rate = x·b, and variance = mean + overdispersion·mean²"

    def faults(self, columns: Mapping[str, Floats]) -> Iterator[Fault]:
        yield from super().faults(columns)
        counts = columns["outcome"]
        yield Fault(
            "outcome",
            counts > np.floor(counts),
            "a count is a whole number. For a rate, give the events themselves as the outcome and"
            ' what they were divided by in `exposure`; for a measurement, pass family="amount"',
        )
        if (exposures := columns.get("exposure")) is not None:
            yield Fault(
                "exposure",
                exposures < 0,
                "an `exposure` is a time or a size, and never negative. Give it as it is, not as"
                " a logarithm, and declare a code for a gap in `missing`",
            )
            yield Fault(
                "exposure",
                (exposures == 0) & (counts > 0),
                f"{self.name!r} has events there, which need some `exposure` to happen in. Give"
                " the time or size that they were counted over, such as half a day for the first",
            )

    def measures(self, better: str | None = None) -> list[Measure]:
        return [ratio_of_means("rate_ratio"), self.difference()]

    def difference(self, level: Label | None = None) -> Measure:
        return replace(super().difference(level), name="rate_difference")

    def losses(self, observed: Floats, predicted: Floats) -> Floats:
        from scipy.special import kl_div

        return 2 * kl_div(observed[0], np.maximum(predicted[0], 1e-300))

    @property
    def description(self) -> str:
        exposure = self.further.get("exposure")
        return f"a count, over the exposure {exposure.name}" if exposure else "a count"

    @property
    def unit(self) -> str:
        exposure = self.further.get("exposure")
        if exposure and exposure.unit:
            return f" per {exposure.unit.removesuffix('s')}"
        return f" per unit of {exposure.name}" if exposure else " per person"

    @property
    def scale_note(self) -> str:
        return f"Rates are {self.name}{self.unit}."
