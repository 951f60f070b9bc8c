"""Linear regression with normal errors. The own parameter is the log of their deviation."""

from collections.abc import Sequence

import numpy as np

from trialfuse.arrays import LOG_TWO_PI, Floats
from trialfuse.outcomes.family import Derivatives, Family, normal_prior
from trialfuse.outcomes.measures import Measure, ratio_of_means
from trialfuse.outcomes.outcome import Outcome

# The prior on the log of the residual deviation, as a share of the outcome's deviation.
_PRIOR_CENTRE, _PRIOR_SCALE = -0.5, 1.5
# Added to each squared residual, so that an outcome that is fitted exactly has a finite evidence.
_ROUNDING = 1e-9


class Linear(Family):
    mean_link = "identity"

    @property
    def own_count(self) -> int:
        return 1

    @property
    def _origin(self) -> float:
        return 0.0 if self.normal_scale else self.centre

    @property
    def _step(self) -> float:
        """The outcome's units per unit of the linear predictor."""
        return 1.0 if self.normal_scale else self.spread

    def log_normalizer(self, own: Floats) -> Floats:
        """(batch,): the part of a row's log likelihood that does not depend on its residual."""
        return -np.log(self.unit(own) * self._step) - 0.5 * LOG_TWO_PI

    def residuals(self, outcome: Floats, eta: Floats, own: Floats) -> tuple[Floats, Floats]:
        """Residuals in deviations, and their squares. `own` may be (batch, rows)."""
        precision = np.exp(-self._bounded(own))
        residual = (outcome - self._origin) / self._step - eta[:, 0]
        residual *= precision * (self._step / self.spread)
        return residual, residual * residual + _ROUNDING * precision**2

    def log_likelihood(self, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        return self.log_normalizer(own)[:, None] - 0.5 * self.residuals(outcome, eta, own)[1]

    def derivatives(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives:
        residual, square = self.residuals(outcome, eta, own)
        deviation = self.unit(own)[:, None]
        # The larger of the observed and the expected curvature keeps Newton's steps short.
        return Derivatives(
            value=self.log_normalizer(own)[:, None] - 0.5 * square,
            score=(residual / deviation)[:, None],
            curvature=np.broadcast_to(deviation**-2, square.shape)[:, None, None],
            own_score=(square - 1.0)[:, None],
            own_curvature=lambda weights: (
                2.0 * np.maximum(np.vecdot(weights, square), weights.sum(axis=-1))[:, None, None]
            ),
        )

    def response(self, eta: Floats, own: Floats) -> Floats:
        return self._origin + self._step * eta

    def observed(self, outcome: Floats) -> Floats:
        return outcome[None]

    def chances_below(self, edges: Floats, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        from scipy.special import ndtr

        deviation = self._step * self.unit(own)[:, None, None]
        return ndtr((edges[:, None] - self.response(eta, own)) / deviation)

    def moments(self, outcome: Floats, eta: Floats, own: Floats) -> tuple[Floats, Floats]:
        means = self.response(eta, own)[:, 0]
        return means, np.broadcast_to((self._step * self.unit(own)[:, None]) ** 2, means.shape)

    def start(self, outcome: Floats, weights: Floats) -> Floats:
        return np.array([0.0, (np.average(outcome, weights=weights) - self._origin) / self._step])

    def own_prior(self, own: Floats, jacobian: bool = True) -> tuple[Floats, Floats, Floats]:
        return normal_prior(own, [_PRIOR_CENTRE], [_PRIOR_SCALE])

    @staticmethod
    def _bounded(own: Floats) -> Floats:
        return np.clip(own, -100.0, 100.0)

    def unit(self, own: Floats) -> Floats:
        return np.exp(self._bounded(own)[:, 0]) * (self.spread / self._step)

    def coefficients(
        self, terms: Sequence[str], levels: Sequence[str], linear: Floats, own: Floats
    ) -> dict[str, Floats]:
        linear = linear * self._step
        linear[:, 0] += self._origin
        named = super().coefficients(terms, levels, linear, own)
        return named | {"residual sd": self.unit(own) * self._step}


class Continuous(Outcome):
    kind, likelihood = "continuous", Linear
    model_name = "linear regression"

    def measures(self, better: str | None = None) -> list[Measure]:
        return [self.difference()]

    def optional_measures(self) -> list[Measure]:
        return [ratio_of_means("mean_ratio")]
