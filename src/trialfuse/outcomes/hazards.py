"""Piecewise-exponential regression: a hazard for each cause, with a baseline for each arm.

In piece k, cause c has the hazard exp(eta_c) · λ(c, arm, k). Each baseline adds up to one by the
horizon, so eta_c is the log of the cumulative hazard there, and the own parameters are only the
baselines' shapes. A row that enters at s and ends at t has the log likelihood

    Σ over causes of [c ends it] · log hazard_c(t) - ∫ from s to t of hazard_c.

Times are often recorded by the month, the year or the visit. An event at such a shared time came
at some point since the last one, and its t is the middle of that span, as in a life table. For
events at time zero that span is a `lead` before zero, without which they would cost no time at risk
and reward an infinite hazard.

The outputs are the risk by the horizon, the share of the horizon that is spent without any event
and, if others compete, their risk.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from trialfuse.arrays import Floats, Ints, contrasts, ratio_or_zero
from trialfuse.outcomes.family import Derivatives, Family, normal_prior
from trialfuse.outcomes.product_limit import FollowUp

# Prior deviations of the first cosine of a log baseline, and of two arms' difference in it. The
# j-th has 1/j of that, as in a random walk. Death after a stroke needs 1.3, and hazards that cross
# as Weibull's of shapes 0.7 and 1.5 do need 0.8.
_COMMON_SCALE, _ARM_SCALE = 1.5, 0.7
_MOST_ARM_SHAPES = 14  # with many arms, each has only the smoothest cosines to itself
# Events of one row. An early event at a rare level can throw a first guess far out, and under this
# cap its information still leaves the other rows' some digits.
_MOST_EXPECTED = 1e10
HIGHEST_PREDICTOR = 200.0  # keeps the square of a wild draw's hazard finite


def relative_hazards(eta: Floats) -> Floats:
    return np.exp(np.minimum(eta, HIGHEST_PREDICTOR))


def capped_hazards(eta: Floats, passed: Floats) -> Floats:
    """The `relative_hazards` of rows for which so much of the baseline has `passed`."""
    return np.minimum(relative_hazards(eta), _MOST_EXPECTED / (passed + 1e-100))


def _cosines(pieces: int) -> Floats:
    angles = np.outer(np.arange(pieces) + 0.5, np.arange(1, pieces)) * np.pi / pieces
    return np.sqrt(2) * np.cos(angles)


@cache
def _baseline_shapes(arms: int, pieces: int) -> tuple[Floats, Floats]:
    """(arms, pieces, shapes): what one cause's own parameters add to its log baselines. Then
    their prior deviations."""
    cosines, orders = _cosines(pieces), np.arange(1, pieces)
    few = _MOST_ARM_SHAPES // max(arms - 1, 1)
    by_arm = np.kron(contrasts(arms) / np.sqrt(2), cosines[:, :few])
    shapes = np.hstack([np.tile(cosines, (arms, 1)), by_arm])
    scales = np.append(_COMMON_SCALE / orders, np.tile(_ARM_SCALE / orders[:few], arms - 1))
    return shapes.reshape(arms, pieces, len(scales)), scales


class Exposure(NamedTuple):
    """Rows against the baselines, where eta is zero. There is a cell for each arm and piece."""

    events: Floats  # (causes, rows): whether each cause ends the row
    last: Floats  # (batch, causes, rows): the log hazard at that end
    passed: Floats  # (batch, causes, rows): the cumulative hazard while at risk
    cells: Ints  # (rows,): in which each ends
    parts: Floats  # (cells, rows) times at risk or, with a drift, `passed` by piece


@dataclass(frozen=True)
class Hazards(Family):
    own_are_nuisance = True

    horizon: float = 1.0
    knots: tuple[float, ...] = ()  # where pieces meet
    arms: int = 1
    causes: int = 1  # the first is of interest
    arm: int = 0  # whose baseline responses use
    time: float | None = None  # if given, the only output is the risk by then
    lead: float = 0.0  # by which the first piece starts before time zero
    ties: tuple[float, ...] = ()  # by piece: how long before their recorded time its events came

    @property
    def predictors(self) -> int:
        return self.causes

    @property
    def own_count(self) -> int:
        return self.causes * len(self._shapes[1])

    @property
    def gives_chances(self) -> bool:
        return True

    @property
    def outputs(self) -> int:
        return 2 + (self.causes > 1)

    def under(self, arm: int) -> Self:
        return replace(self, arm=arm)

    def offset(self, point: Floats, arm: int, against: int) -> float:
        own, time = point[:, : self.own_count], self.time or self.horizon
        rates, spent = self._until(own, time, [arm, against])
        return float(np.log(np.divide(*rates[0, 0] @ spent)))

    @cached_property
    def _starts(self) -> Floats:
        return np.array([-self.lead, *self.knots])

    def _spent(self, times: Floats) -> Floats:
        """(pieces, times): how much of each piece has passed, in horizons."""
        starts = self._starts[:, None] / self.horizon
        spent = times / self.horizon - starts
        return spent.clip(0.0, np.diff(starts, axis=0, append=np.inf), out=spent)

    @property
    def cosines(self) -> Floats:
        """(pieces, pieces - 1): of ever shorter waves."""
        return _cosines(len(self.knots) + 1)

    @property
    def _shapes(self) -> tuple[Floats, Floats]:
        return _baseline_shapes(self.arms, len(self.knots) + 1)

    @cached_property
    def _widths(self) -> Floats:
        return self._spent(np.array([self.horizon]))[:, 0]

    def baselines(self, own: Floats) -> Floats:
        """(batch, causes, arms, pieces): λ, for each horizon of time."""
        shapes = self._shapes[0]
        by_cause = own.reshape(len(own), self.causes, 1, shapes.shape[2], 1)
        rates = np.exp(np.clip((shapes @ by_cause)[..., 0], -50.0, 50.0))
        return rates / (rates @ self._widths)[..., None]

    def _of_rows(self, own: Floats, arms: Ints) -> Floats:
        """(batch, causes, rows, pieces): what multiplies exp(eta). One arm may stand for all."""
        return self.baselines(own)[:, :, arms]

    def _until(self, own: Floats, time: float, arms: list[int]) -> tuple[Floats, Floats]:
        """Those rates, in the pieces that have begun by a `time`, and how much of each has
        passed. Within a piece the cumulative hazard is a power of time, as Weibull's is, which the
        first piece takes from the second. All causes keep the first one's pace, or its risk could
        fall."""
        rates, spent = self._of_rows(own, np.array(arms)), self._spent(np.array([time]))[:, 0]
        ends = np.union1d(self.knots, self.horizon)
        if -self.lead < time < ends[-1] and len(ends) > 1 and time not in ends:
            piece, first = int(np.searchsorted(ends, time)), rates[:, :1]
            totals = first @ self._spent(ends)
            pair, clock = [max(piece, 1), max(piece, 1) - 1], ends + self.lead
            power = np.diff(np.log(totals[..., pair]))[..., 0] / np.diff(np.log(clock[pair]))
            reached = totals[..., piece] * ((time + self.lead) / clock[piece]) ** power
            rates[..., piece] *= 1 + (reached - first @ spent) / (first[..., piece] * spent[piece])
        return rates[..., spent > 0], spent[spent > 0]

    def at_risk(self, rows: FollowUp) -> tuple[Floats | float, Floats]:
        """From when, and until when."""
        entries: Floats | float = -self.lead
        if rows.entries is not None:
            entries = np.where(rows.entries > 0, rows.entries, entries)
        if not self.ties:
            return entries, rows.times
        pieces = np.searchsorted(self.knots, rows.times)
        halves = (rows.times - np.maximum(self._starts[pieces], entries)) / 2
        earlier = np.minimum(np.take(self.ties, pieces), halves)
        return entries, rows.times - earlier * (rows.endings > 0)

    def _by_piece(self, outcome: Floats) -> tuple[Floats, Ints, Ints, Floats]:
        """(pieces, rows) times at risk, each row's arm and last piece, and (causes, rows) whether
        each cause ends it."""
        rows = FollowUp.of(outcome)
        entries, ends = self.at_risk(rows)
        spent = self._spent(ends)
        pieces = (spent[1:] > 0).sum(axis=0, dtype=np.uint8).astype(np.intp)
        if isinstance(entries, np.ndarray):
            spent -= self._spent(entries)
        events = 1.0 * (rows.endings == np.arange(1, self.causes + 1)[:, None])
        return spent, rows.arms, pieces, events

    def _exposure(self, outcome: Floats, own: Floats) -> Exposure:
        spent, arms, pieces, events = self._by_piece(outcome)
        cells, members = pieces + arms * len(spent), arms == np.arange(self.arms)[:, None, None]
        spent = (1.0 * members * spent).reshape(-1, len(cells))
        rates = self.baselines(own).reshape(len(own), self.causes, -1)
        passed = (rates.reshape(-1, len(spent)) @ spent).reshape(*rates.shape[:2], -1)
        last = np.log(rates / self.horizon).take(cells, axis=2)
        return Exposure(events, last, passed, cells, spent)

    def log_likelihood(self, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        events, last, passed, *_ = self._exposure(outcome, own)
        return (events * (eta + last) - relative_hazards(eta) * passed).sum(axis=1)

    def _slopes(self, baselines: Floats) -> Floats:
        """(batch, causes, shapes, cells): those of log λ, in the own parameters."""
        shapes = self._shapes[0]
        slopes = shapes - (baselines * self._widths)[..., None, :] @ shapes
        return np.ascontiguousarray(slopes.reshape(*slopes.shape[:2], -1, shapes.shape[2]).mT)

    def derivatives(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives:
        return self._derivatives(self._exposure(outcome, own), eta, own)

    def _derivatives(self, exposure: Exposure, eta: Floats, own: Floats) -> Derivatives:
        """The bend of the baselines' normalizer multiplies each arm's score, and is left out."""
        (events, last, passed, cells, spent), (batch, causes, rows) = exposure, eta.shape
        by_arm = self.baselines(own)
        rates = by_arm.reshape(batch, causes, -1)
        relative = capped_hazards(eta, passed)
        expected = relative * passed
        value = (events * (eta + last) - expected).sum(axis=1)
        apart = np.eye(causes)
        found = Derivatives(value, events - expected, expected[:, :, None] * apart[..., None])
        if not self.own_count:
            return found
        slopes = self._slopes(by_arm)
        cross, own_score = np.empty((2, *slopes.shape[:3], rows))
        np.matmul(slopes * rates[:, :, None], spent, out=cross)
        cross *= relative[:, :, None]
        slopes.take(cells, axis=3, mode="clip", out=own_score)
        own_score *= events[:, None]
        own_score -= cross

        def own_curvature(weights: Floats) -> Floats:
            by_cell = rates * ((relative * weights[..., None, :]) @ spent.T)
            blocks = (slopes * by_cell[:, :, None]) @ slopes.mT
            return (blocks[:, :, :, None] * apart[:, None, :, None]).reshape(*own.shape, -1)

        crossed = cross[:, :, :, None] * apart[:, None, :, None] if causes > 1 else cross
        return replace(
            found,
            own_score=own_score.reshape(batch, -1, rows),
            cross_curvature=crossed.reshape(batch, -1, causes, rows),
            own_curvature=own_curvature,
        )

    def step_back(self, later: Floats, hazards: Floats, width: Floats | float) -> Floats:
        """What is still to come of each output (outputs, ...) for someone without an event, a
        `width` before it is `later`, under constant `hazards` (causes, ...)."""
        total = np.maximum(hazards.sum(axis=0), 1e-300)
        change = np.expm1(total * -width)
        spent = -change / total
        found = later * (1 + change)
        found[0] += hazards[0] * spent
        found[1] += spent
        found[2:] += (total - hazards[0]) * spent
        return found

    def without_lead(self, found: Floats, hazards: Floats) -> None:
        """Takes the lead, in which no time passes, out of the outputs that were `found` by stepping
        back through the first span, which has these `hazards`."""
        if self.lead:
            found[1] -= self.step_back(0 * found, hazards, self.lead / self.horizon)[1]

    def among_survivors(self, hazards: Floats, widths: Floats) -> Floats:
        """The mean hazards of those still at risk, from the model's (causes, spans, ...) in spans
        of these `widths` that follow each other from time zero."""
        return hazards

    def cut_at(self, times: Floats) -> Floats:
        """The edges of spans up to the last of some `times`, none of which passes one of those or a
        knot. The first span is the lead."""
        knots = [knot for knot in self.knots if knot < times.max()]
        return np.append(-self.lead, np.union1d(times, [0.0, *knots]))

    def between(self, edges: Floats, arms: Ints, eta: Floats, own: Floats) -> Floats:
        """(causes, spans, rows): the hazards of rows in these `arms`, between such edges."""
        rates = self._of_rows(own, arms)[0].mT[:, np.searchsorted(self.knots, edges[1:])]
        hazards = rates * np.exp(np.minimum(eta, 50.0))[:, None]
        return self.among_survivors(hazards, np.diff(edges) / self.horizon)

    def _marginal(self, cumulative: Floats) -> Floats:
        """The same for cumulative hazards (batch, causes, rows)."""
        return cumulative

    def outlook(self, eta: Floats, own: Floats, time: float) -> Floats:
        """(batch, outputs, rows), up to any `time`."""
        rates, widths = self._until(own, time, [self.arm])
        by_piece, relative = rates.transpose(1, 3, 0, 2), relative_hazards(eta).swapaxes(0, 1)
        hazards = self.among_survivors(by_piece * relative[:, None], widths)
        found: Floats = np.zeros((self.outputs, *relative.shape[1:]))
        for piece in reversed(range(len(widths))):
            found = self.step_back(found, hazards[:, piece], widths[piece])
        self.without_lead(found, hazards[:, :1].sum(axis=1))
        return found.swapaxes(0, 1)

    def response(self, eta: Floats, own: Floats) -> Floats:
        if self.time is None:
            return self.outlook(eta, own, self.horizon)
        if self.causes > 1:
            return self.outlook(eta, own, self.time)[:, :1]
        rates, spent = self._until(own, self.time, [self.arm])
        return -np.expm1(-self._marginal(relative_hazards(eta) * (rates @ spent)))

    def observed(self, outcome: Floats) -> Floats:
        """Each row's pseudo-values among these rows. They take censoring to be at random."""
        found = FollowUp.of(outcome).pseudo_values(np.ones(outcome.shape[1]), self.horizon)
        return found[: self.outputs]

    def cumulative(self, times: Floats, arms: Ints, eta: Floats, own: Floats) -> Floats:
        """(batch, causes, rows): each row's cumulative hazards by its own time."""
        passed = np.einsum("bcrk,kr->bcr", self._of_rows(own, arms), self._spent(times))
        return self._marginal(relative_hazards(eta) * passed)

    def shares_within(self, spans: Floats, own: Floats) -> Floats:
        """(arms, causes): of each baseline's cumulative hazard by the time of the risks, the part
        in its arm's span. `spans` is (arms, 2), and `own` one point."""
        times = np.append(np.where(spans > 0, spans, -self.lead), np.inf)
        spent = self._spent(times.clip(max=self.horizon if self.time is None else self.time))
        rates, within = self.baselines(own)[0], spent[:, 1::2] - spent[:, :-1:2]
        parts = np.einsum("cak,ka->ca", rates, within.clip(0.0))
        return ratio_or_zero(parts, rates @ spent[:, -1]).T

    def chances_below(self, edges: Floats, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        """Of any event by each edge, were nobody censored."""
        arms = FollowUp.of(outcome).arms
        totals = [self.cumulative(np.full(len(arms), edge), arms, eta, own) for edge in edges]
        return -np.expm1(-np.stack(totals, axis=1).sum(axis=2))

    def start(self, outcome: Floats, weights: Floats) -> Floats:
        """Each piece's events over its time at risk, with half an event added at the mean rate."""
        spent, _, ends, events = self._by_piece(outcome)
        pieces, times = len(spent), spent @ weights
        counts = np.array([np.bincount(ends, each * weights, pieces) for each in events])
        means = (counts.sum(axis=1, keepdims=True) + 0.5) / (times.sum() or 1.0)
        rates, own = (counts + 0.5) / (times + 0.5 / means), np.zeros(self.own_count)
        common = np.log(rates) @ self._shapes[0][0, :, : pieces - 1] / pieces
        own.reshape(self.causes, len(self._shapes[1]))[:, : pieces - 1] = common
        return np.append(own, np.log(rates @ self._widths))

    @property
    def own_scales(self) -> Floats:
        return np.tile(self._shapes[1], self.causes)

    def own_prior(self, own: Floats, jacobian: bool = True) -> tuple[Floats, Floats, Floats]:
        return normal_prior(own, [0.0], self.own_scales.tolist())

    @property
    def _ends(self) -> list[str]:
        """Of the names of each cause's coefficients."""
        return ["", *(f": competing {cause}" for cause in range(1, self.causes))]

    def coefficients(
        self, terms: Sequence[str], levels: Sequence[str], linear: Floats, own: Floats
    ) -> dict[str, Floats]:
        count, common = len(self._shapes[1]), len(self.knots)
        shapes = [f"baseline shape {order + 1}" for order in range(common)]
        shapes += [f"baseline shape by arm {order + 1}" for order in range(count - common)]
        named: dict[str, Floats] = {}
        for cause, end in enumerate(self._ends):
            named |= {term + end: linear[:, at, cause] for at, term in enumerate(terms)}
            named |= {name + end: own[:, cause * count + at] for at, name in enumerate(shapes)}
        return named
