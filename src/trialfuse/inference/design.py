"""How a table's people were sampled and randomized, and what that makes of their errors."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, ratio_or_zero, sums_by
from trialfuse.inference.estimate import Estimate, Influence, Units
from trialfuse.tables.table import Table


def _renumbered(codes: Floats | Ints) -> Ints:
    whole = codes.astype(np.intp)
    return (np.cumsum(np.bincount(whole) > 0) - 1)[whole]


def _freedom(variances: Floats, copies: Floats, group: Ints, groups: int) -> Floats:
    """(groups,): Bell and McCaffrey's (2002) degrees of freedom of CR2 for a mean, from each
    unit's variance if people were independent. Like units give their number less one."""
    share = ratio_or_zero(variances, sums_by(group, copies * variances, groups)[group])
    odds = share**2 / np.maximum(1 - share, 1e-9)
    squares, first, second = sums_by(group, copies * np.array([share**2, odds, odds**2]), groups)
    return 1 / np.maximum(squares + np.maximum(first**2 - second, 0.0), 1e-300)


@dataclass(frozen=True, eq=False)
class Design:
    """A *unit* is what was randomized: a cluster, or else a row. A *cell* is one arm of one
    stratum. A stratum with a lone unit in some arm, such as a pair, shows no spread within that
    arm; it is *thin*, and counts as one unit of the variance, which is conservative."""

    table: Table
    arms: int

    @staticmethod
    def of_sample(table: Table, roles: Iterable[str] = ("cluster", "sampling_weight")) -> "Design":
        """Of people who were not randomized: one arm, and of the extras only these `roles`."""
        extras = {role: table.extras[role] for role in roles if role in table.extras}
        return Design(replace(table, arm=np.zeros(len(table), np.intp), extras=extras), 1)

    @cached_property
    def weights(self) -> Floats:
        return self.table.sampling_weights

    @cached_property
    def cluster(self) -> Ints | None:
        codes = self.table.extras.get("cluster")
        return None if codes is None else _renumbered(codes)

    def by_unit(self, values: Floats) -> Floats:
        """(..., rows) for each person, to (..., units) for each unit."""
        if self.cluster is None:
            return values
        return sums_by(self.cluster, values * self.table.weights, int(self.cluster.max()) + 1)

    def _of_units(self, codes: Ints) -> Ints:
        if self.cluster is None:
            return codes
        found = np.empty(self.cluster.max() + 1, dtype=np.intp)
        found[self.cluster] = codes
        return found

    @cached_property
    def _arm(self) -> Ints:
        return self._of_units(self.table.arm)

    @cached_property
    def copies(self) -> Floats:
        return self.table.weights if self.cluster is None else np.ones(len(self._arm))

    @cached_property
    def stratum(self) -> Ints:
        """(rows,)."""
        return _renumbered(self.table.extras.get("stratum", np.zeros(len(self.table))))

    @cached_property
    def _cell(self) -> Ints:
        return self._of_units(self.stratum) * self.arms + self._arm

    @cached_property
    def _counts(self) -> Floats:
        """(strata, arms): the units in each cell."""
        cells = (self.stratum.max() + 1) * self.arms
        return sums_by(self._cell, self.copies, cells).reshape(-1, self.arms)

    @cached_property
    def thin(self) -> Mask:
        """(strata,)."""
        return (self._counts.min(axis=1) <= 1) & (len(self._counts) > 1)

    @cached_property
    def chances(self) -> Floats:
        """(rows,): π, the chance of the arm that was given: as stated, or the cell's share of
        its stratum's units."""
        if "probability" in self.table.extras:
            return self.table.extras["probability"]
        shares = self._counts / self._counts.sum(axis=1, keepdims=True)
        return shares[self.stratum, self.table.arm]

    def _pooled(self, values: Floats) -> Floats:
        """(..., units), with each thin stratum's summed and put last."""
        if not self.thin.any():
            return values
        stratum = self._cell // self.arms
        totals = sums_by(stratum, values * self.copies, len(self.thin))
        return np.concatenate([values[..., ~self.thin[stratum]], totals[..., self.thin]], axis=-1)

    @cached_property
    def units(self) -> Units:
        """Grouped by arm, and the thin strata as one group more."""
        own, pooled = ~self.thin[self._cell // self.arms], int(self.thin.sum())
        return Units(
            np.append(self.copies[own], np.ones(pooled)),
            np.append(self._arm[own], np.full(pooled, self.arms)),
            are_people=self.cluster is None and not pooled,
        )

    def effective_sizes(self, shares: Floats) -> Floats:
        """(arms,): Kish's number of units, where each person has these `shares` of their arm."""
        squares = sums_by(self._arm, self.copies * self.by_unit(shares) ** 2, self.arms)
        return ratio_or_zero(np.ones(self.arms), squares)

    def influence(self, shares: Floats, residuals: Floats, of_people: Floats) -> Influence:
        """Of arm means, where each person has these `shares` of their arm's mean residual.

        `residuals` (outputs, rows) are about that mean. `of_people` (arms, outputs, rows) is what
        each person adds by being in the table, whatever their arm. A unit's total u is centred in
        its cell of G units (Ye, Shao, Yi and Zhao 2023), and corrected for its leverage h (CR2;
        Pustejovsky and Tipton 2018): (u - ū) · √(G/(G - 1) · (1 - h̄)/(1 - h)).
        """
        cell, copies, counts = self._cell, self.copies, self._counts.ravel()
        totals, leverage = self.by_unit(shares * residuals), self.by_unit(shares)
        centred = ~self.thin.repeat(self.arms)
        means = ratio_or_zero(
            sums_by(cell, copies * np.vstack([totals, leverage]), len(counts)), counts
        )
        scale = np.where(centred, ratio_or_zero(counts, counts - 1) * (1 - means[-1]), 1.0)
        totals = totals - (means[:-1] * centred).take(cell, axis=1)
        totals *= np.sqrt(ratio_or_zero(scale[cell], 1 - leverage))
        values = (
            self.by_unit(of_people) + (self._arm == np.arange(self.arms)[:, None, None]) * totals
        )

        variances = self._pooled(self.by_unit(shares**2))
        freedom = _freedom(variances, self.units.copies, self.units.group, self.arms + 1)
        thick = self._counts[~self.thin]  # each cell's mean costs a degree of freedom
        freedom[:-1] *= ratio_or_zero(thick.sum(axis=0) - len(thick), thick.sum(axis=0) - 1)
        return Influence(self.units, self._pooled(values), freedom)

    def mean(self, values: Floats, among: Floats | Mask | float = 1.0) -> Estimate:
        """Of (..., rows) values over the people, or `among` some. It leaves strata uncentred,
        which is conservative."""
        shares = self.weights * among
        shares = shares / (shares @ self.table.weights)
        mean = values @ (shares * self.table.weights)
        totals = self._pooled(self.by_unit(shares * (values - mean[..., None])))
        leverage, variances = self._pooled(self.by_unit(np.array([shares, shares**2])))
        copies, group = self.units.copies, self.units.group
        freedom = _freedom(variances, copies, 0 * group, 1)
        # The one sum of squares has these degrees of freedom; each group takes its part of them.
        parts = ratio_or_zero(sums_by(group, copies * variances, self.arms + 1), copies @ variances)
        corrected = totals * np.sqrt(ratio_or_zero(np.ones(1), 1 - leverage))
        return Estimate(mean, (Influence(self.units, corrected, freedom * parts),))
