"""The Kaplan-Meier estimate and, with competing events, Aalen and Johansen's (1978).

An `ending` is 0 for censoring, 1 for the event of interest, and more for a competing one. At a tied
time, events come first.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, from_here_on, ratio_or_zero

Rows = Ints | Mask | slice
Span = tuple[float, float]  # of time. It holds its end, and its start only if that is zero
ALWAYS = (0.0, np.inf)


class ProductLimit:
    def __init__(
        self, times: Floats, endings: Floats, weights: Floats, entries: Floats | None = None
    ) -> None:
        self.times, self.places = np.unique(times, return_inverse=True)
        self.kinds, self.weights = np.minimum(endings, 2).astype(np.intp), weights
        size = len(self.times)
        # (3, times): the censored, the events of interest, and the competing ones.
        self.ended = np.bincount(self.kinds * size + self.places, weights, 3 * size).reshape(3, -1)
        # Who enters at a time is at risk only after it, unless their follow-up also ends there.
        self.firsts = np.zeros(len(times), np.intp)
        if entries is not None:
            late = np.searchsorted(self.times, entries, side="right") * (entries > 0)
            self.firsts = np.minimum(late, self.places)

    def risk_sums(self, values: Floats) -> Floats:
        """(times,): the total of the rows' `values` over those at risk."""
        size = len(self.times)
        unentered = np.bincount(self.firsts, values, size + 1)[1:]
        return from_here_on(np.bincount(self.places, values, size) - unentered)

    @cached_property
    def at_risk(self) -> Floats:
        return self.risk_sums(self.weights)

    @cached_property
    def hazards(self) -> Floats:
        """(2, times): of the event of interest, and of the competing ones."""
        return ratio_or_zero(self.ended[1:], self.at_risk)

    @cached_property
    def survival(self) -> Floats:
        """(1 + times,): the chance of no event at the start, then after each time."""
        left = 1 - self.hazards.sum(axis=0)
        return np.append(1.0, np.cumprod(left * (left > 1e-12)))

    @cached_property
    def incidences(self) -> Floats:
        """(2, 1 + times)."""
        return np.pad(np.cumsum(self.survival[:-1] * self.hazards, axis=1), ((0, 0), (1, 0)))

    @cached_property
    def censoring_steps(self) -> Floats:
        """(times,): the steps of -log G, for the reverse Kaplan-Meier estimate G."""
        chances = ratio_or_zero(self.ended[0], self.at_risk - self.ended[1:].sum(axis=0))
        return -np.log(np.maximum(1 - chances, 1e-12))

    def after(self, times: Floats | float) -> Ints:
        """The places of `times` in `survival` and `incidences`."""
        return np.asarray(np.searchsorted(self.times, times, side="right"))

    def pseudo_values(self, horizon: float) -> Floats:
        """(3, rows): the risk by the horizon, the share of it that is spent without an event, and
        the competing risk, each plus a row's influence on it (the infinitesimal jackknife):

            Σ S(t-) / R(t) · Σ over causes (Y if it strikes at t - E[Y | none by t]) · dM(t).

        Their mean is the estimate, and for one cause their variance is Greenwood's."""
        count = int(self.after(horizon))
        shares, alive = self.times[:count] / horizon, self.survival[: count + 1]
        spent = np.cumsum(alive * np.diff(shares, prepend=0.0, append=1.0))
        risks = self.incidences[:, : count + 1]
        values = np.array([risks[0, -1], spent[-1], risks[1, -1]])
        to_come = ratio_or_zero(
            values[:, None] - [risks[0, 1:], spent[:-1], risks[1, 1:]], alive[1:]
        )
        jumps = np.zeros((3, 3, len(self.times)))  # by output, kind of ending and time
        jumps[:, 1:, :count] = (
            np.array([[1, 0], [0, 0], [0, 1]])[..., None] - to_come[:, None]
        ) * (ratio_or_zero(alive[:-1], self.at_risk[:count]))
        expected = np.pad(
            (jumps[:, 1:] * self.hazards).sum(axis=1).cumsum(axis=1), ((0, 0), (1, 0))
        )
        own = expected.take(self.places + 1, axis=1) - expected.take(self.firsts, axis=1)
        return values[:, None] + self.weights.sum() * (jumps[:, self.kinds, self.places] - own)


@dataclass(frozen=True)
class FollowUp:
    """The rows of a `Table.outcome_columns` of times to an event."""

    times: Floats
    endings: Floats
    entries: Floats | None
    arms: Ints

    @staticmethod
    def of(columns: Floats) -> "FollowUp":
        entries = columns[2] if len(columns) == 4 and columns[2].any() else None
        return FollowUp(columns[0], columns[1], entries, columns[-1].astype(np.intp))

    def take(self, rows: Rows) -> "FollowUp":
        entries = None if self.entries is None else self.entries[rows]
        return FollowUp(self.times[rows], self.endings[rows], entries, self.arms[rows])

    def within(self, span: Span) -> "FollowUp":
        """As if observed only then. A row that lies outside is censored as it enters."""
        if span == ALWAYS:
            return self
        (start, end), times = span, self.times
        entries = np.maximum(0 * times if self.entries is None else self.entries, start)
        inside = ((times > start) | (start == 0)) & (entries < end)
        endings = self.endings * (inside & (times <= end))
        return FollowUp(np.where(inside, times.clip(max=end), entries), endings, entries, self.arms)

    def product_limit(self, weights: Floats, rows: Rows = slice(None)) -> ProductLimit:
        part = self.take(rows)
        return ProductLimit(part.times, part.endings, weights[rows], part.entries)

    def pseudo_values(self, weights: Floats, horizon: float) -> Floats:
        """(3, rows): each within its own arm. Rows of no weight get zeros."""
        found = np.zeros((3, len(weights)))
        for arm in np.flatnonzero(np.bincount(self.arms, weights)):
            rows = np.flatnonzero((self.arms == arm) & (weights > 0))
            found[:, rows] = self.product_limit(weights, rows).pseudo_values(horizon)
        return found
