"""What stands in for a censored outcome: its augmented inverse-probability-of-censoring transform,

    y* = M(0) + ∫ dM(t) / G(t | arm, x), over the time that a person is observed

(Robins and Rotnitzky 1992). M(t) is what the model of hazards expects of the outcome, given all
that happened up to t, and G the chance of being under observation then. The mean of y* is the
outcome's if either model is right. Without censoring it is the outcome itself.
"""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints, contrasts, ratio_or_zero, systematic_sample
from trialfuse.models.ridge import LEVEL_SCALE, fit_ridge
from trialfuse.models.rows import Block
from trialfuse.outcomes.hazards import Hazards
from trialfuse.outcomes.product_limit import FollowUp, ProductLimit

# G is constant within cells that hold equally many censorings, and fewer cells serve many rows.
_CELLS, _MOST_VALUES = (12, 64), 2**17
_MOST_FITTED_ROWS, _MOST_COLUMNS, _MOST_BY_ARM = 6000, 48, 24
_FEWEST_CENSORED = 10  # from which their covariates are modelled
# The prior log odds that censoring is unrelated to the covariates. A slope that is shrunk away
# biases the hazard ratio, and a needless one costs next to nothing, so it is never assumed.
_UNRELATED = -8.0
_FEWEST_AT_RISK = 10.0  # so that the first to enter cannot end the curve by one event
_ROWS_AT_ONCE = 4096


def _cuts(times: Floats, most: int) -> Floats:
    distinct = np.unique(times)
    if len(distinct) <= most:
        return distinct
    return np.quantile(times, np.linspace(0, 1, most + 1), method="inverted_cdf")


def _entry_cuts(entries: Floats, most: int) -> Floats:
    """Between two of these, the number who have entered grows by the same factor."""
    first = np.mean(entries == entries.min())
    return np.quantile(entries, np.geomspace(first, 1, most + 1), method="inverted_cdf")


def _slopes(
    rows: FollowUp, censored: Floats, weights: Floats, columns: Floats, arms: int
) -> Floats:
    """(arms, columns): of the log hazard of censoring, shrunk together and towards none. On the
    clock of an arm's own cumulative hazard the baseline is smooth, however visits were timed."""
    if not len(columns) or weights @ censored < _FEWEST_CENSORED:
        return np.zeros((arms, len(columns)))
    clock = np.zeros((2, len(weights)))
    for arm in np.unique(rows.arms):
        own = rows.arms == arm
        curve = rows.product_limit(weights, own)
        passed = np.bincount(curve.places, (weights * censored)[own], len(curve.times))
        passed = np.append(0.0, np.cumsum(ratio_or_zero(passed, curve.at_risk)))
        clock[:, own] = passed[curve.places + 1], passed[curve.firsts]
    kept, counted = np.flatnonzero(clock[0] > clock[1]), weights
    if len(kept) > _MOST_FITTED_ROWS:
        kept = kept[np.lexsort((np.round(columns[0, kept], 9), rows.times[kept], censored[kept]))]
        kept = kept[systematic_sample(weights[kept], _MOST_FITTED_ROWS)]
        counted = np.ones(len(weights))
    if not len(ends := clock[0, kept][censored[kept] > 0]):
        return np.zeros((arms, len(columns)))
    codes, arm = contrasts(arms).T, rows.arms[kept]
    varying = min(len(columns), _MOST_BY_ARM // max(arms - 1, 1))
    products = (columns[:varying, None, kept] * codes[:, arm]).reshape(-1, len(kept))
    matrix = np.vstack([np.ones(len(kept)), codes[:, arm], columns[:, kept], products, 0 * arm])
    knots = np.setdiff1d(np.quantile(ends, [1 / 3, 2 / 3]).round(9), [0.0, ends.max().round(9)])
    family = Hazards(horizon=float(ends.max()), knots=tuple(knots))
    outcome = np.array([clock[0], censored, clock[1], 0 * censored])[:, kept].round(9)
    groups = [(len(columns), _UNRELATED), (len(products), _UNRELATED)]
    prior = np.zeros((arms, 1)), np.full(arms, LEVEL_SCALE)
    mode = fit_ridge(family, Block(matrix, outcome, counted[kept]), *prior, groups).mode
    shared, by_arm = np.split(mode[0, family.own_count + arms :], [len(columns)])
    slopes = np.tile(shared, (arms, 1))
    slopes[:, :varying] += (by_arm.reshape(varying, arms - 1) @ codes).T
    return slopes


def _relative_hazards(slopes: Floats, columns: Floats, arms: Ints) -> Floats:
    linear = np.take_along_axis(slopes @ columns[: slopes.shape[1]], arms[None], 0)[0]
    return np.exp(np.clip(linear, -20.0, 20.0))


def _observed_share(rows: FollowUp, weights: Floats, curve: ProductLimit, times: Floats) -> Floats:
    """With delayed entry, G is the share who are at risk over the share who have had no event."""
    assert rows.entries is not None
    at_risk = ((rows.entries <= times[:, None]) & (times[:, None] <= rows.times)) @ weights
    hazards = curve.ended[1:].sum(axis=0) / np.maximum(curve.at_risk, _FEWEST_AT_RISK)
    alive = np.exp(-np.append(0.0, np.cumsum(hazards)))[np.searchsorted(curve.times, times)]
    return at_risk / weights.sum() / alive


@dataclass(frozen=True)
class Censoring:
    """G in each cell of time, by a Cox model with a baseline for each arm. It holds no row."""

    edges: Floats  # (cells + 1,); a cell holds its upper edge, and the first has no width
    slopes: Floats  # (arms, columns)
    baseline: Floats  # (arms, cells): -log G where the columns are zero
    marginal: Floats  # (arms, cells): -log G over everyone
    inverse: Floats  # (arms, cells): one over the chance of being observed, over everyone
    caps: Floats  # (arms,): √n, on a weight against its arm's (Ionides 2008)

    @staticmethod
    def fit(
        rows: FollowUp, weights: Floats, columns: Floats, arms: int, window: tuple[float, float]
    ) -> "Censoring":
        """From the censoring within a `window` of time. Standardized `columns` (columns, rows) come
        the most promising first."""
        (start, end), columns = window, columns[:_MOST_COLUMNS]
        censored = (rows.endings == 0) & (start <= rows.times) & (rows.times < end)
        most = int(np.clip(_MOST_VALUES // len(weights), *_CELLS))
        cuts = [_cuts(rows.times[censored], most), np.array(window)]
        if rows.entries is not None:
            few = max(2 * most // max(arms, 2), 3)
            cuts += [_entry_cuts(rows.entries[rows.arms == at], few) for at in np.unique(rows.arms)]
        edges = np.append(start, np.unique(np.concatenate(cuts).clip(start, end)))
        middles = (edges[:-1] + edges[1:]) / 2
        slopes = _slopes(rows, 1.0 * censored, weights, columns, arms)
        relative = _relative_hazards(slopes, columns, rows.arms)
        baseline, marginal = np.zeros((2, arms, len(middles)))
        inverse, caps = np.ones(marginal.shape), np.ones(arms)
        for arm in np.unique(rows.arms):
            own = rows.arms == arm
            curve, weighted = rows.product_limit(weights, own), (weights * relative)[own]
            steps = curve.censoring_steps * (curve.times >= start)
            means = ratio_or_zero(curve.risk_sums(weighted), curve.at_risk)
            before = np.searchsorted(curve.times, middles)
            for found, each in ((marginal, steps), (baseline, ratio_or_zero(steps, means))):
                found[arm] = np.append(0.0, np.cumsum(each))[before]
            caps[arm], inverse[arm] = np.sqrt(weights[own].sum() + 1), np.exp(marginal[arm])
            if rows.entries is not None:
                shares = _observed_share(rows, weights * own, curve, middles)
                inverse[arm] = 1 / np.maximum(shares, 1 / caps[arm])
        return Censoring(edges, slopes, baseline, marginal, inverse, caps)

    def stabilized(self, columns: Floats, arms: Ints) -> Floats:
        """(cells, rows): the arm's G over each person's."""
        own = self.baseline.T[:, arms] * _relative_hazards(self.slopes, columns, arms)
        return np.exp(np.minimum(own - self.marginal.T[:, arms], np.log(self.caps)[arms]))

    def completed(
        self,
        family: Hazards,
        rows: FollowUp,
        columns: Floats,
        eta: Floats,
        own: Floats,
        assigned: Ints | None = None,
    ) -> Floats:
        """(outputs, rows): y*, given the model's `eta` (causes, rows) under each row's own arm. G
        is of the arms `assigned`, if those differ."""
        found = np.empty((family.outputs, len(rows.times)))
        for first in range(0, len(rows.times), _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            arms = (rows.arms if assigned is None else assigned)[part]
            weights = self.stabilized(columns[:, part], arms) * self.inverse.T[:, arms]
            found[:, part] = self._completed(
                family.take(part), rows.take(part), weights, eta[:, part], own
            )
        return found

    def _completed(
        self, family: Hazards, rows: FollowUp, weights: Floats, eta: Floats, own: Floats
    ) -> Floats:
        horizon, everyone = family.horizon, np.arange(len(rows.times))
        edges = family.cut_at(self.edges)
        hazards = family.between(edges, rows.arms, eta, own)
        path = np.zeros((family.outputs, len(edges), len(everyone)))
        for cell, width in reversed(list(enumerate(np.diff(edges) / horizon))):
            path[:, cell] = family.step_back(path[:, cell + 1], hazards[:, cell], width)
        family.without_lead(path[:, 0], hazards[:, 0])

        def expected(times: Floats) -> tuple[Ints, Floats]:
            """The cell of each time, and M there for someone without an event."""
            times = np.minimum(times, horizon)
            cells = np.searchsorted(edges[1:], times)
            later, width = path[:, cells + 1, everyone], (edges[cells + 1] - times) / horizon
            found = family.step_back(later, hazards[:, cells, everyone], width)
            found[1] += times / horizon
            return cells, found

        last, final = expected(rows.times)
        first, initial = 0 * last, path[:, 0]
        if rows.entries is not None:
            first, entering = expected(rows.entries)
            initial = np.where(rows.entries > 0, entering, initial)
        outcomes = np.array([rows.endings == 1, rows.times / horizon, rows.endings > 1])
        final = np.where((rows.endings > 0) & (rows.times <= horizon), outcomes[: len(path)], final)

        # Summed by parts: the weights at the two ends, less M wherever the weight steps between.
        weights = weights[np.searchsorted(self.edges[1:], edges[1:])]
        inner = np.arange(1, len(weights))[:, None]
        steps = np.diff(weights, axis=0) * ((first < inner) & (inner <= last))
        passed = np.einsum("ocr,cr->or", path[:, 1:-1], steps)
        passed[1] += edges[1:-1] / horizon @ steps
        ends = weights[last, everyone] * final - weights[first, everyone] * initial
        return path[:, 0] + ends - passed
