"""The evidence for a term from its score against the residuals.

A score U with information H and variance V has the Bayes factor N(U; 0, V + τ² H²) / N(U; 0, V)
under a slope of N(0, τ²). The model says that V = H. The sandwich's V (White 1980) also holds under
unequal noise, but is erratic where events are few. So the lesser of the two factors counts.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.engines.newton import plus_diagonal, times, whitened
from trialfuse.models.residuals import Residuals

SLOPE = 0.25  # τ, in logits or residual deviations
_MOST_ROWS = 2**15  # for H and V; U is summed over all
_BEYOND_DOUBT = 15.0  # a log Bayes factor


@dataclass(frozen=True)
class ScoreTests:
    """Of some columns, by linear predictor."""

    score: Floats  # (predictors, columns)
    information: Floats  # (predictors, columns, columns)
    variance: Floats

    @staticmethod
    def of(found: Residuals, terms: Iterable[Floats], given: Ints) -> "ScoreTests":
        """`terms`, each (columns, rows), less their regression on the basis's `given` columns.
        Only one term is held at a time on all rows."""
        weights, fitted, moments = found.table.weights, found.matrix[given], []
        few = slice(None, None, step := 1 + len(weights) // _MOST_ROWS)
        scores = found.scores * found.unit
        counted = weights * scores
        pulls, thinned = zip(*((counted @ t.T, t[:, few].copy()) for t in terms), strict=True)
        known, new, people = fitted[:, few].copy(), np.vstack(thinned), step * weights[few]
        for score, curvature, raw in zip(scores, found.curvatures, np.hstack(pulls), strict=True):
            bends = people * curvature[few] * found.unit**2
            weighted = known * bends
            gram = plus_diagonal(weighted @ known.T, np.full(len(known), 1e-2))
            slopes = np.linalg.solve(gram, weighted @ new.T).T
            rest = new - slopes @ known
            model, sandwich = rest * np.sqrt(bends), rest * (np.sqrt(people) * score[few])
            pull = raw - slopes @ (fitted @ (weights * score))
            moments.append((pull, model @ model.T, sandwich @ sandwich.T))
        return ScoreTests(*map(np.array, zip(*moments, strict=True)))

    def log_bayes_factors(self, term: slice) -> Floats:
        """By the model's variance, and by the sandwich's."""
        score, information = self.score[:, term], self.information[:, term, term]
        null = np.stack([information, self.variance[:, term, term]])
        variances = np.stack([null, null + SLOPE**2 * information @ information])
        floors = np.full(variances.shape[:-1], 1e-9 * (1 + information.max()))
        costs = np.add(*whitened(variances, np.broadcast_to(score, floors.shape), floors))
        return (costs[0] - costs[1]).sum(axis=1)

    def given(self, term: slice) -> "ScoreTests":
        """Once the term is fitted too: every column becomes its residual on the term's."""
        inside = self.information[:, term, term] + SLOPE**-2 * np.eye(term.stop - term.start)
        sweep = np.tile(np.eye(self.score.shape[1]), (len(self.score), 1, 1))
        sweep[:, :, term] -= np.linalg.solve(inside, self.information[:, term]).mT
        information, variance = (sweep @ m @ sweep.mT for m in (self.information, self.variance))
        return ScoreTests(times(sweep, self.score), information, variance)


def overstatement(found: Residuals, columns: Ints) -> float:
    """How far the model's log Bayes factor for a term of the basis, fitted or not, exceeds the
    sandwich's; zero if it does not, or if the term is beyond doubt either way."""
    tests = ScoreTests.of(found, [found.matrix[columns]], np.setdiff1d(found.columns, columns))
    slopes = found.slopes @ (found.columns[:, None] == columns) / found.unit
    without = ScoreTests(
        tests.score + times(tests.information, slopes), tests.information, tests.variance
    )
    model, sandwich = without.log_bayes_factors(slice(None)).tolist()
    return max(model - sandwich, 0.0) if sandwich < _BEYOND_DOUBT else 0.0
