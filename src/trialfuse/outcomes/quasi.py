"""Quasi-likelihoods of counts and amounts, which hold under any distribution (Wedderburn 1974).

A score that is linear in the outcome finds the right mean. The log likelihood is then multiplied by
a row's `worth`, the information that it claims over the score's variance in the table, so that a
long tail is not taken for the work of covariates.
"""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.outcomes.amount import PRIOR_CENTRES, PRIOR_SCALES, Form, TwoPart
from trialfuse.outcomes.family import Derivatives, LogLinked, normal_prior


@dataclass(frozen=True)
class QuasiTwoPart(TwoPart):
    """Positive amounts are gamma, the only power whose score is linear in them. The own parameter
    is its log σ. The model checks still get the generalized gamma that fitted best."""

    form: tuple[float, float] = (0.0, 0.0)  # `TwoPart`'s own parameters, less that log σ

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
        return self._density(outcome, eta, Form(np.ones(own.shape), spread**-2, spread))

    def _derivatives_of_positive(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives:
        """The cross curvature has mean zero, and is left out."""
        from scipy.special import digamma, zeta

        value, logs, excess = self._positive_part(outcome, eta, own)
        shape, positive = np.exp(-2 * np.clip(own, -8.0, 8.0)), np.sign(outcome)
        own_score = 2 * shape * (excess - logs + (digamma(shape) - np.log(shape)) * positive)

        def own_curvature(weights: Floats) -> Floats:
            expected = 4 * shape * (shape * zeta(2, shape) - 1) * (weights @ positive)[..., None]
            return np.maximum(expected, np.abs(np.vecdot(weights, own_score))[:, None])[..., None]

        # Halfway between the observed curvature and the expected, no Newton step exceeds two.
        score, curvature = shape * excess, shape * (excess / 2 + positive)
        return Derivatives(
            value, score[:, None], curvature[:, None, None], own_score[:, None], None, own_curvature
        )

    def start(self, outcome: Floats, weights: Floats) -> Floats:
        return np.delete(super().start(outcome, weights), 1)

    def own_prior(self, own: Floats, jacobian: bool = True) -> tuple[Floats, Floats, Floats]:
        return normal_prior(own, PRIOR_CENTRES[:1], PRIOR_SCALES[:1])


def quasi(
    family: LogLinked, outcome: Floats, weights: Floats, eta: Floats, own: Floats
) -> LogLinked:
    """Given one fit of the `family` to these rows. No row is worth more than it claims."""
    if not isinstance(family, TwoPart):
        rows = family.derivatives(outcome, eta, own)
        claimed, seen = rows.curvature_diagonal()[0, 0] @ weights, rows.score[0, 0] ** 2 @ weights
        return replace(family, worth=float(claimed / seen) if seen > claimed else 1.0)
    positive, worth, spread = outcome > 0, 1.0, own[0, 0]
    ratios, weights = (outcome / family.exp_predictor(eta)[0])[positive], weights[positive]
    if len(ratios) > 1:
        ratios /= np.average(ratios, weights=weights)
        gap, seen = np.average([-np.log(ratios), (ratios - 1) ** 2], 1, weights) + 1e-12
        claimed = 12 * gap / (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap))  # σ² (Minka 2002)
        worth, spread = min(float(claimed / seen), 1.0), np.log(claimed) / 2
    form = float(own[0, 0] - spread), float(own[0, 1])
    return QuasiTwoPart.like(family, worth=worth, form=form)
