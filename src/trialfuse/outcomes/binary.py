"""Logistic regression: logit P(Y = 1) = eta."""

import numpy as np

from trialfuse.arrays import Floats, sigmoid
from trialfuse.column import Label
from trialfuse.outcomes.family import Derivatives, Family, logistic_loss, logistic_loss_derivatives
from trialfuse.outcomes.measures import Measure, odds_ratio, risk_difference, risk_ratio
from trialfuse.outcomes.outcome import Ranked


class Logistic(Family):
    def log_likelihood(self, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        loss = logistic_loss(eta[:, 0] * (1.0 - 2.0 * outcome))[0]
        return np.negative(loss, out=loss)

    def derivatives(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives:
        sign = 2.0 * outcome - 1.0
        loss, slope, curvature = logistic_loss_derivatives(eta * -sign)
        return Derivatives(-loss[:, 0], slope * sign, curvature[:, None])

    def response(self, eta: Floats, own: Floats) -> Floats:
        probability = np.empty((2, len(eta), eta.shape[2]))
        probability[1] = sigmoid(eta[:, 0])
        np.subtract(1.0, probability[1], out=probability[0])
        return probability.transpose(1, 0, 2)

    def start(self, outcome: Floats, weights: Floats) -> Floats:
        return np.diff(np.log(self.level_shares(outcome, weights)))


class Binary(Ranked):
    kind, likelihood = "binary", Logistic
    model_name = "logistic regression"
    shown_by_level, counts_events = False, True

    @property
    def scores(self) -> Floats:
        return np.array([0.0, 1.0])

    def measures(self, better: str | None = None) -> list[Measure]:
        return [self.difference(), risk_ratio(1), odds_ratio(1)]

    def difference(self, level: Label | None = None) -> Measure:
        return risk_difference(1)

    @property
    def description(self) -> str:
        return f"binary, the event being {self.levels[-1]}"

    @property
    def chances_name(self) -> str:
        return f"chance of {self.column.having(self.levels[-1])}"
