"""Amounts: a chance of any, times a positive amount on a log link.

The first predictor is the log of a positive amount's mean, and the second, if there are zeros, the
log odds of any. A positive amount y is generalized gamma (Manning, Basu and Mullahy 2005): y^c is
gamma with shape k = 1/(c σ)². The power c runs from 1, the gamma, down to nearly 0, the log-normal.
A gamma alone would take a long tail's noise for the work of covariates, and a log-normal alone
would overstate the mean of earnings. The own parameters are log σ and the logit of c.

With z = c (log y - eta + G) and G = log Γ(k + 1/c) - log Γ(k), its log density is

    k z - e^z - log Γ(k) + log c - log y.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from trialfuse.arrays import Floats, logsumexp, sigmoid, softplus
from trialfuse.outcomes.binary import Logistic
from trialfuse.outcomes.family import Derivatives, Family, LogLinked, normal_prior
from trialfuse.outcomes.measures import Measure, ratio_of_means
from trialfuse.outcomes.outcome import NonNegative

_LEAST_POWER = 0.01  # log-normal to the eye, and k stays small enough for log Γ to be subtracted
PRIOR_CENTRES, PRIOR_SCALES = (0.0, 0.0), (1.5, 2.0)
_ANY = Logistic(2)


class Form(NamedTuple):
    """(batch, 1) each."""

    power: Floats  # c
    shape: Floats  # k
    spread: Floats  # σ

    @staticmethod
    def of(own: Floats) -> "Form":
        power = _LEAST_POWER + (1 - _LEAST_POWER) * sigmoid(own[:, 1:])
        spread = np.exp(np.clip(own[:, :1], -8.0, 8.0))
        return Form(power, (power * spread) ** -2.0, spread)

    def log_moment(self, order: int) -> Floats:
        """G for the first order."""
        from scipy.special import gammaln

        return gammaln(self.shape + order / self.power) - gammaln(self.shape)

    def standardized(self, log_ratios: Floats) -> Floats:
        """z - log k, which is near zero however large k is, from log(y / mean)."""
        offset = self.power * self.log_moment(1) - np.log(self.shape)
        return np.minimum(self.power * log_ratios + offset, 200.0)

    def log_density(self, standardized: Floats, excess: Floats, logs: Floats) -> Floats:
        """`excess` is e^z / k - 1."""
        from scipy.special import gammaln

        constant = self.shape * (np.log(self.shape) - 1) - gammaln(self.shape) + np.log(self.power)
        return self.shape * (standardized - excess) + constant - logs


@dataclass(frozen=True)
class TwoPart(LogLinked):
    has_zeros: bool = True

    @property
    def predictors(self) -> int:
        return 1 + self.has_zeros

    @property
    def own_count(self) -> int:
        return 2

    @property
    def mean_link(self) -> str | None:
        return None if self.has_zeros else "log"

    def _form(self, own: Floats) -> Form:
        return Form.of(own)

    def _positive_part(self, outcome: Floats, eta: Floats, own: Floats) -> tuple[Floats, ...]:
        return self._density(outcome, eta, self._form(own))

    def _density(self, outcome: Floats, eta: Floats, form: Form) -> tuple[Floats, ...]:
        """Each row's log density, z - log k and e^z / k - 1. A zero gets zeros."""
        positive = outcome > 0
        logs = np.log(np.where(positive, outcome, 1.0))
        standardized = form.standardized(logs - self.origin - eta[:, 0]) * positive
        excess = np.expm1(standardized)
        return form.log_density(standardized, excess, logs) * positive, standardized, excess

    def log_likelihood(self, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        value = self._positive_part(outcome, eta, own)[0]
        if self.has_zeros:
            value += _ANY.log_likelihood(np.sign(outcome), eta[:, 1:], own)
        return value

    def _derivatives_of_positive(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives:
        """The scores in log k and log c are split into a multiple (`lean`) of eta's and a rest
        that is uncorrelated with it. The rest's curvature is its expected one."""
        from scipy.special import digamma, zeta

        form, positive = Form.of(own), np.sign(outcome)
        power, shape, _ = form
        value, standardized, excess = self._density(outcome, eta, form)
        score, curvature = power * shape * excess, power**2 * shape * (excess + positive)

        at_shape, at_mean = digamma(shape), digamma(shape + 1 / power)
        centred = standardized + np.log(shape) - at_shape  # z less its mean
        rest = np.stack([shape * (centred - excess), 1 + excess * (1 - shape * centred)], axis=1)
        lean = [1 / power - shape * (at_mean - at_shape), (at_mean - at_shape - 1 / shape) / power]
        spread, one = shape * zeta(2, shape + 1), np.ones(shape.shape)
        information = np.hstack([1 + shape * (spread - 1), one, one, 1 + spread]).reshape(-1, 2, 2)

        # The Jacobian, (batch, own, 2), of log k and log c.
        moves = (power - _LEAST_POWER) * (1 - power) / (power * (1 - _LEAST_POWER))
        jacobian = np.hstack([-2 * one, 0 * one, -2 * moves, moves]).reshape(-1, 2, 2)
        leaning = jacobian @ np.stack(lean, axis=1)
        own_score = jacobian @ rest * positive + leaning * score[:, None]

        def own_curvature(weights: Floats) -> Floats:
            total = jacobian @ information @ jacobian.mT * (weights @ positive)[..., None, None]
            # Where c presses against an end of its range, its logit's own bend is all there is.
            pull = np.vecdot(weights, own_score[:, 1]) * np.tanh(own[:, 1] / 2)
            total[:, 1, 1] += np.maximum(pull, 0.0)
            return total + leaning @ leaning.mT * np.vecdot(weights, curvature)[:, None, None]

        cross = (leaning * curvature[:, None])[:, :, None]
        return Derivatives(
            value, score[:, None], curvature[:, None, None], own_score, cross, own_curvature
        )

    def derivatives(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives:
        size: Any = self._derivatives_of_positive(outcome, eta, own)
        if not self.has_zeros:
            return size
        chance: Any = _ANY.derivatives(np.sign(outcome), eta[:, 1:], own)
        curvature = np.zeros((len(eta), 2, *eta.shape[1:]))
        curvature[:, :1, :1], curvature[:, 1:, 1:] = size.curvature, chance.curvature
        cross = size.cross_curvature
        cross = None if cross is None else np.concatenate([cross, 0 * cross], axis=2)
        score = np.concatenate([size.score, chance.score], axis=1)
        value = size.value + chance.value
        return replace(size, value=value, score=score, curvature=curvature, cross_curvature=cross)

    def pooled(self, eta: Floats, log_chances: Floats) -> tuple[Floats, Floats]:
        """The mixture's chance of any amount, and its mean if any."""
        if not self.has_zeros:
            return super().pooled(eta, log_chances)
        chances, logs = sigmoid(eta[:, 1]), log_chances - softplus(-eta[:, 1])
        parts = np.stack([logs + eta[:, 0], logs, logs - eta[:, 1]])
        mean, some, none = totals = logsumexp(parts, axis=2)
        of_mean, of_some, of_none = np.exp(parts - totals[:, :, None])
        slopes = [
            [of_mean, (of_mean - of_some) * (1 - chances)],
            [0 * of_mean, of_some * (1 - chances) + of_none * chances],
        ]
        return np.stack([mean - some, some - none], axis=1), np.moveaxis(np.array(slopes), 2, 0)

    def chance_of_any(self, eta: Floats) -> Floats:
        return sigmoid(eta[:, 1]) if self.has_zeros else np.ones((len(eta), 1))

    def response(self, eta: Floats, own: Floats) -> Floats:
        return (self.chance_of_any(eta) * self.exp_predictor(eta))[:, None]

    def observed(self, outcome: Floats) -> Floats:
        return outcome[None]

    def chances_below(self, edges: Floats, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        from scipy.special import gammainc

        form = self._form(own)
        with np.errstate(divide="ignore"):
            log_ratios = np.log(edges)[:, None, None] - self.origin - eta[:, 0]
        below = gammainc(form.shape, form.shape * np.exp(form.standardized(log_ratios)))
        return (1 - self.chance_of_any(eta) * (1 - below)).swapaxes(0, 1)

    def moments(self, outcome: Floats, eta: Floats, own: Floats) -> tuple[Floats, Floats]:
        form, means = self._form(own), self.response(eta, own)[:, 0]
        squares = np.exp(form.log_moment(2) - 2 * form.log_moment(1)) * self.exp_predictor(eta)
        return means, means * (squares - means)

    def start(self, outcome: Floats, weights: Floats) -> Floats:
        odds = _ANY.start(np.sign(outcome), weights)[: int(self.has_zeros)]
        if not (positive := outcome > 0).any():
            return np.append(np.zeros(3), odds)
        amounts, weights = outcome[positive], weights[positive]
        logs = np.log(amounts) - np.average(np.log(amounts), weights=weights)
        spread = np.sqrt(np.average(logs**2, weights=weights)) or 1.0
        mean = np.log(np.average(amounts, weights=weights)) - self.origin
        return np.array([np.log(spread), 0.0, mean, *odds])

    def own_prior(self, own: Floats, jacobian: bool = True) -> tuple[Floats, Floats, Floats]:
        return normal_prior(own, PRIOR_CENTRES, PRIOR_SCALES)

    def coefficients(
        self, terms: Sequence[str], levels: Sequence[str], linear: Floats, own: Floats
    ) -> dict[str, Floats]:
        form, linear = self._form(own), self.natural(linear)
        parts = (": if any", ": any") if self.has_zeros else ("",)
        named = {
            term + part: linear[:, index, place]
            for place, part in enumerate(parts)
            for index, term in enumerate(terms)
        }
        return named | {"log-scale sd": form.spread[:, 0], "gamma power": form.power[:, 0]}


@dataclass(frozen=True)
class Amount(NonNegative):
    kind, likelihood = "amount", TwoPart
    formula = "the log of the mean if there is any, and the log odds of any, are each x·b"
    model_name = "two-part regression (logistic for any, generalized gamma for how much)"

    has_zeros: bool = True

    def learned_from(self, values: Floats) -> Self:
        return replace(self, has_zeros=bool((values == 0).any()))

    def family(self, *arguments: Any, **keywords: Any) -> Family:
        found = super().family(*arguments, **keywords)
        assert isinstance(found, TwoPart)
        return replace(found, has_zeros=self.has_zeros)

    def measures(self, better: str | None = None) -> list[Measure]:
        return [self.difference()]

    def optional_measures(self) -> list[Measure]:
        return [ratio_of_means("mean_ratio")]

    @property
    def description(self) -> str:
        return "an amount, never negative" + " and at times zero" * self.has_zeros
