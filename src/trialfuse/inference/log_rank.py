"""The log-rank score of two arms, whose root is Cox's estimate of their log hazard ratio θ:

    U(θ) = Σ over events of w · ([it is treated] - the treated's share of w·e^θ at risk).

Ties are Efron's (1977). A weight w may change from one cell of time to the next.
"""

import numpy as np

from trialfuse.arrays import Floats, Mask, from_here_on, sigmoid, sums_by
from trialfuse.inference.intervals import Interval, Student

_MOST_TIED = 64  # more ties are summed by the midpoint rule
_WIDEST = 20.0  # a log hazard ratio beyond it is infinite


class LogRank:
    def __init__(
        self,
        times: Floats,
        struck: Mask,
        treated: Mask,
        copies: Floats,
        weights: Floats,
        edges: Floats,
    ) -> None:
        """Each row is `copies` people, with `weights` (cells, rows). The cells end at `edges`."""
        self._grid = grid = np.unique(times[struck])
        size, self._weights, self._side = len(grid), weights, treated.astype(np.intp)
        self._passed = np.searchsorted(grid, times, side="right")  # events' times, by each row's
        self._bounds = np.append(0, np.searchsorted(grid, edges, side="right"))
        at_risk = np.zeros((2, size))
        for own, low, high in zip(weights, self._bounds[:-1], self._bounds[1:], strict=True):
            if width := high - low:
                places = np.clip(self._passed - low, 0, width) + self._side * (width + 1)
                leaving = np.bincount(places, own * copies, 2 * (width + 1)).reshape(2, -1)
                at_risk[:, low:high] = from_here_on(leaving)[:, 1:]

        self._struck = rows = np.flatnonzero(struck)
        places = self._passed[rows] - 1
        self._final = weights[np.searchsorted(edges, times[rows]), rows]
        ended = np.bincount(places + size * treated[rows], self._final * copies[rows], 2 * size)
        ended, tied = ended.reshape(2, -1), np.bincount(places, copies[rows], size)
        self._steps = steps = np.clip(np.round(tied), 1, _MOST_TIED).astype(np.intp)
        self._time = time = np.repeat(np.arange(size), steps)
        order = np.arange(len(time)) - (np.cumsum(steps) - steps)[time]
        self._gone = np.maximum((order + 0.5) / steps[time] - 0.5 / tied[time], 0.0)
        self._left = np.maximum(at_risk[:, time] - self._gone * ended[:, time], 1e-200)
        self._masses, self._observed = (ended.sum(axis=0) / steps)[time], ended[1].sum()
        self._log_odds = np.log(self._left[1] / self._left[0])

    def score(self, log_ratio: float) -> tuple[float, float]:
        """U, and its information."""
        shares = sigmoid(self._log_odds + log_ratio)
        return self._observed - self._masses @ shares, self._masses @ (shares * (1 - shares))

    def root(self, level: float = 0.0) -> float:
        """Where U is `level`; infinite if an arm has no event while the other is at risk."""
        high, low = (self.score(end)[0] - level for end in (-_WIDEST, _WIDEST))
        if not (high > 1e-6 and low < -1e-6):
            return np.inf if high > 1e-6 else -np.inf if low < -1e-6 else np.nan
        found = 0.0
        for _ in range(100):
            score, information = self.score(found)
            found += (step := float(np.clip((score - level) / information, -1.0, 1.0)))
            if abs(step) < 1e-10:
                break
        return found

    def _terms(self, log_ratio: float) -> tuple[Floats, Floats]:
        """At each event: the treated's share, and (2, events) what it takes from the part of a
        control and of a treated person who are at risk."""
        shares = sigmoid(self._log_odds + log_ratio)
        hazards = self._masses / (self._left[0] + np.exp(log_ratio) * self._left[1])
        return shares, np.array([-shares * hazards, (1 - shares) * hazards * np.exp(log_ratio)])

    def stakes(self, log_ratio: float, edges: Floats) -> Floats:
        """(2, spans, rows): between these `edges`, what an event adds to each person's part, and
        what being at risk throughout takes from it."""
        (shares, terms), times = self._terms(log_ratio), self._grid[self._time]
        gains = np.arange(2)[:, None] - np.interp((edges[:-1] + edges[1:]) / 2, times, shares)
        costs = sums_by(np.searchsorted(edges[1:], times), terms, len(edges) - 1)
        return np.array([gains.T, costs.T])[..., self._side]

    def residuals(self, log_ratio: float) -> Floats:
        """(rows,): each person's part of U, ∫ w (treated - their share) dM (Lin and Wei 1989)."""
        (shares, terms), size = self._terms(log_ratio), len(self._steps)
        expected, spared = (
            np.array([np.bincount(self._time, each * factor, size) for each in terms])
            for factor in (1.0, self._gone)
        )
        expected, found = np.pad(expected.cumsum(axis=1), ((0, 0), (1, 0))), np.zeros(1)
        for own, low, high in zip(self._weights, self._bounds[:-1], self._bounds[1:], strict=True):
            reached = expected[self._side, np.clip(self._passed, low, high)]
            found = found - own * (reached - expected[self._side, low])
        side, places = self._side[self._struck], self._passed[self._struck] - 1
        mean_shares = np.bincount(self._time, shares, size) / self._steps
        found[self._struck] += self._final * (side - mean_shares[places] + spared[side, places])
        return found


class ScoreInterval(Interval):
    """All θ that the log-rank test accepts. It needs no finite estimate."""

    def __init__(self, test: LogRank) -> None:
        self.estimate, self.standard_error = test.root(), np.nan
        self._tried = np.linspace(-_WIDEST / 2, _WIDEST / 2, 401)
        scores, informations = np.array([test.score(each) for each in self._tried]).T
        self._statistics = np.maximum.accumulate(-scores / np.sqrt(informations + 1e-300))

    def quantile(self, chances: Floats) -> Floats:
        critical = Student(0.0, 1.0).quantile(chances)
        return np.interp(critical, self._statistics, self._tried, -np.inf, np.inf)

    def below(self, value: float) -> float:
        return Student(0.0, 1.0).below(float(np.interp(value, self._tried, self._statistics)))
