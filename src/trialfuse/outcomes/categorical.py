"""Multinomial logistic regression, with one linear predictor fewer than there are levels."""

from collections.abc import Sequence

import numpy as np

from trialfuse.arrays import Floats, contrasts, logsumexp
from trialfuse.column import Label
from trialfuse.outcomes.family import Derivatives, Family, LevelCovariance
from trialfuse.outcomes.measures import Measure
from trialfuse.outcomes.outcome import Levelled


class Multinomial(Family):
    @property
    def predictors(self) -> int:
        return self.level_count - 1

    @property
    def _coding(self) -> Floats:
        """(levels, predictors): the levels' logits are `coding @ eta`."""
        if self.normal_scale:
            return np.eye(self.level_count)[:, 1:]
        return contrasts(self.level_count) / np.sqrt(2.0)

    def log_likelihood(self, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        logits = self._coding @ eta
        chosen = logits[:, outcome.astype(np.intp), np.arange(len(outcome))]
        return chosen - logsumexp(logits, axis=1)

    def derivatives(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives:
        coding, level = self._coding, outcome.astype(np.intp)
        logits = coding @ eta
        logits -= logits.max(axis=1, keepdims=True)
        chances = np.exp(logits)
        totals = chances.sum(axis=1)
        chances /= totals[:, None]
        return Derivatives(
            value=logits[:, level, np.arange(len(level))] - np.log(totals),
            score=coding.T.take(level, axis=1) - coding.T @ chances,
            curvature=LevelCovariance(coding, chances),
        )

    def response(self, eta: Floats, own: Floats) -> Floats:
        chances = self._coding @ eta
        chances -= chances.max(axis=1, keepdims=True)
        np.exp(chances, out=chances)
        chances *= 1 / chances.sum(axis=1, keepdims=True)
        return chances

    def start(self, outcome: Floats, weights: Floats) -> Floats:
        logits, coding = np.log(self.level_shares(outcome, weights)), self._coding
        return np.linalg.solve(coding[1:] - coding[0], logits[1:] - logits[0])

    def coefficients(
        self, terms: Sequence[str], levels: Sequence[str], linear: Floats, own: Floats
    ) -> dict[str, Floats]:
        logits = linear @ (self._coding - self._coding[0]).T
        return {
            f"{term}: {levels[level]} vs {levels[0]}": logits[:, index, level]
            for level in range(1, self.level_count)
            for index, term in enumerate(terms)
        }


class Categorical(Levelled):
    kind, likelihood = "categorical", Multinomial
    model_name = "multinomial logistic regression"

    @property
    def scores(self) -> None:
        return None

    def measures(self, better: str | None = None) -> list[Measure]:
        return self.by_level()

    def difference(self, level: Label | None = None) -> Measure:
        return next(measure for measure in self.by_level() if measure.level == level)
