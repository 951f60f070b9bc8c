"""Quasi-likelihoods of counts and amounts, which hold under any distribution (Wedderburn 1974).

A score that is linear in the outcome finds the right mean. The log likelihood is then multiplied by
a row's `worth`, the information that it claims over the score's variance in the table, so that a
long tail is not taken for the work of covariates.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trialfuse.arrays import Floats, sigmoid
from trialfuse.engines.newton import plus_diagonal
from trialfuse.outcomes.amount import PRIOR_CENTRES, PRIOR_SCALES, Form, TwoPart
from trialfuse.outcomes.count import NegativeBinomial
from trialfuse.outcomes.family import Derivatives, Family, LogLinked, normal_prior

_OUTLYING_RATE, _LOG_SHARES = 12.0, np.log([0.97, 0.03])[:, None, None]


@dataclass(frozen=True)
class QuasiTwoPart(TwoPart):
    """Positive amounts are gamma, the only power whose score is linear in them. The own parameter
    is its log σ. The model checks still get the generalized gamma that fitted best."""

    form: tuple[float, float] = (0.0, 0.0)  # `TwoPart`'s own parameters, less that log σ
    positive_worth: float = 1.0  # as `worth`, but a long tail takes nothing from the chance of any

    @property
    def straight(self) -> TwoPart:
        return TwoPart.like(self, worth=1.0)

    @property
    def own_count(self) -> int:
        return 1

    def _form(self, own: Floats) -> Form:
        return Form.of(self.form + own * [1.0, 0.0])

    def _positive_part(self, outcome: Floats, eta: Floats, own: Floats) -> tuple[Floats, ...]:
        spread = np.exp(np.clip(own, -8.0, 8.0))
        value, *rest = self._density(outcome, eta, Form(np.ones(own.shape), spread**-2, spread))
        return self.positive_worth * value, *rest

    def _derivatives_of_positive(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives:
        """The cross curvature has mean zero, and is left out."""
        from scipy.special import digamma, zeta

        value, logs, excess = self._positive_part(outcome, eta, own)
        shape, positive = np.exp(-2 * np.clip(own, -8.0, 8.0)), np.sign(outcome)
        counted = self.positive_worth * shape
        own_score = 2 * counted * (excess - logs + (digamma(shape) - np.log(shape)) * positive)

        def own_curvature(weights: Floats) -> Floats:
            expected = 4 * counted * (shape * zeta(2, shape) - 1) * (weights @ positive)[..., None]
            return np.maximum(expected, np.abs(np.vecdot(weights, own_score))[:, None])[..., None]

        # Halfway between the observed curvature and the expected, no Newton step exceeds two.
        score, curvature = counted * excess, counted * (excess / 2 + positive)
        return Derivatives(
            value, score[:, None], curvature[:, None, None], own_score[:, None], None, own_curvature
        )

    def start(self, outcome: Floats, weights: Floats) -> Floats:
        return np.delete(super().start(outcome, weights), 1)

    def own_prior(self, own: Floats, jacobian: bool = True) -> tuple[Floats, Floats, Floats]:
        return normal_prior(own, PRIOR_CENTRES[:1], PRIOR_SCALES[:1])


class OutlyingCounts(NegativeBinomial):
    """A few people have many times the rate of others like them, and so sway no slope."""

    def _parts(self, eta: Floats) -> list[Floats]:
        return [eta, eta + np.log(_OUTLYING_RATE)]

    def log_likelihood(self, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        values = [
            NegativeBinomial.log_likelihood(self, outcome, at, own) for at in self._parts(eta)
        ]
        return np.logaddexp(*(np.stack(values) + _LOG_SHARES))

    def derivatives(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives:
        """The parts' curvatures, less the variance of their scores (Louis 1982)."""
        usual: Any
        rare: Any
        usual, rare = (
            NegativeBinomial.derivatives(self, outcome, at, own) for at in self._parts(eta)
        )
        logs = np.stack([usual.value, rare.value]) + _LOG_SHARES
        share = sigmoid(logs[1] - logs[0])

        def mean(first: Floats, second: Floats) -> Floats:
            return first + share[:, None] * (second - first)

        lost = (share * (1 - share))[:, None] * (rare.score - usual.score) ** 2
        curvature = mean(usual.curvature[:, 0], rare.curvature[:, 0]) - lost
        return Derivatives(
            np.logaddexp(*logs),
            mean(usual.score, rare.score),
            np.maximum(curvature, 0.0)[:, None],
            mean(usual.own_score, rare.own_score),
            None,
            lambda w: usual.own_curvature(w * (1 - share)) + rare.own_curvature(w * share),
        )


def for_typical_outcomes(family: LogLinked) -> LogLinked:
    """A likelihood that a few huge outcomes cannot sway. An amount's own reads their logarithms."""
    return (
        family.straight if isinstance(family, TwoPart) else OutlyingCounts.like(family, worth=1.0)
    )


def worth_of(family: LogLinked) -> float:
    """Of a count, or of a positive amount."""
    return family.worth * (family.positive_worth if isinstance(family, QuasiTwoPart) else 1.0)


def _worth(squares: Floats, weights: Floats) -> float:
    """One over the mean of the `squared_scores`. Under a long tail a few rows make that up, so it
    has few degrees of freedom (Satterthwaite 1946). It is raised until a normal's 95% limits are
    Student's."""
    from scipy.special import ndtri, stdtrit

    if len(squares) < 2 or not (mean := np.average(squares, weights=weights)) > 0:
        return 1.0
    freedom = 2 * weights.sum() / (np.average((squares / mean - 1) ** 2, weights=weights) + 1e-12)
    return min(float((ndtri(0.975) / stdtrit(max(freedom, 2.0), 0.975)) ** 2 / mean), 1.0)


def left_out(
    family: Family, outcome: Floats, weights: Floats, eta: Floats, own: Floats, matrix: Floats
) -> Floats:
    """Each person's `eta` in a fit of `matrix` without them, by one Newton step (Pregibon 1981).
    A fit leans towards a huge outcome, whose residual then understates the tail."""
    rows = family.derivatives(outcome, eta, own)
    curvatures = rows.curvature_diagonal()[0, 0]
    information = plus_diagonal((matrix * curvatures * weights) @ matrix.T, np.ones(len(matrix)))
    variances = np.einsum("cr,cr->r", matrix, np.linalg.inv(information) @ matrix)
    eta = eta.copy()
    eta[0, 0] -= rows.score[0, 0] * variances / np.maximum(1 - curvatures * variances, 0.5)
    return eta


def _ratios(
    family: TwoPart, outcome: Floats, weights: Floats, eta: Floats
) -> tuple[Floats, Floats]:
    """Positive amounts over their means, whatever the level of the fit; and their weights."""
    positive = outcome > 0
    ratios, weights = (outcome / family.exp_predictor(eta)[0])[positive], weights[positive]
    return ratios / (np.average(ratios, weights=weights) if len(ratios) else 1.0), weights


def squared_scores(
    family: LogLinked, outcome: Floats, weights: Floats, eta: Floats, own: Floats
) -> tuple[Floats, Floats]:
    """Over the mean that the dispersion `own[0, 0]` claims for them; and their weights."""
    if isinstance(family, TwoPart):
        ratios, weights = _ratios(family, outcome, weights, eta)
        return (ratios - 1) ** 2 * np.exp(-2 * own[0, 0]), weights
    rows = family.derivatives(outcome, eta, own)
    claimed = np.average(rows.curvature_diagonal()[0, 0], weights=weights)
    return rows.score[0, 0] ** 2 / max(claimed, 1e-300), weights


def quasi(
    family: LogLinked,
    outcome: Floats,
    weights: Floats,
    eta: Floats,
    own: Floats,
    mixtures: bool = False,
) -> LogLinked:
    """Given one fit of the `family` to these rows. No row is worth more than it claims. Rows that
    are `mixtures` have one worth for both parts of an amount, which leaves their shares alone."""
    if not isinstance(family, TwoPart):
        return replace(family, worth=_worth(*squared_scores(family, outcome, weights, eta, own)))
    (ratios, people), spread = _ratios(family, outcome, weights, eta), own[:, :1]
    if len(ratios) > 1:
        gap = np.average(-np.log(ratios), weights=people) + 1e-12
        claimed = 12 * gap / (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap))  # σ² (Minka 2002)
        spread = np.full((1, 1), np.log(claimed) / 2)
    form = float(own[0, 0] - spread[0, 0]), float(own[0, 1])
    worth = _worth(*squared_scores(family, outcome, weights, eta, spread))
    whole, positive = (worth, 1.0) if mixtures else (1.0, worth)
    return QuasiTwoPart.like(family, worth=whole, positive_worth=positive, form=form)
