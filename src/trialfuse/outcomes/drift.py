"""Hazard ratios that drift with time: they may stop, reverse or grow.

The hazard of `Hazards` in piece k is multiplied by exp(Σ over j of cos_j(k) · Γ_j · z), where z
holds a few standardized columns (Gray 1992; Hastie and Tibshirani 1993). Each cosine averages zero
over the pieces before the horizon, so to first order eta is still the log cumulative hazard there.
Γ follows the baselines' shapes in a point, by column, then by cause, and then by cosine.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.outcomes.bent import Bend, Varying, carried
from trialfuse.outcomes.family import Derivatives
from trialfuse.outcomes.frailty import FrailHazards
from trialfuse.outcomes.hazards import Exposure, Hazards, capped_hazards

# The prior deviation of the first cosine's slope; the j-th has 1/j of it. A hazard ratio of 2 for
# each deviation of a covariate, which ends halfway through the events, needs 0.3.
DRIFT_SCALE = 0.3


@dataclass(frozen=True)
class DriftingHazards(Varying, Hazards):
    @cached_property
    def straight(self) -> Hazards:
        return Hazards.like(self)

    @cached_property
    def _waves(self) -> Floats:
        """(pieces, cosines)."""
        return self.cosines - self.cosines[self._widths > 0].mean(axis=0)

    @cached_property
    def own_count(self) -> int:
        columns = sum(len(bend.columns) for bend in self.bends)
        return self.straight.own_count + columns * self.causes * len(self.knots)

    @property
    def own_scales(self) -> Floats:
        shared, scales = self.straight.own_scales, DRIFT_SCALE / np.arange(1, len(self.knots) + 1)
        return np.append(shared, np.resize(scales, self.own_count - len(shared)))

    def _by_cause(self, own: Floats) -> Floats:
        """(batch, causes, columns, cosines): Γ."""
        slopes = own[:, self.straight.own_count :]
        return slopes.reshape(len(own), -1, self.causes, len(self.knots)).swapaxes(1, 2)

    def baselines(self, own: Floats) -> Floats:
        return self.straight.baselines(own[:, : self.straight.own_count])

    def _of_rows(self, own: Floats, arms: Ints) -> Floats:
        logs = self.features.T @ (self._by_cause(own) @ self._waves.T)
        rates = np.exp(logs.clip(-50.0, 50.0, out=logs), out=logs)
        return rates * super()._of_rows(own, arms)

    def _exposure(self, outcome: Floats, own: Floats) -> Exposure:
        spent, arms, pieces, events = self._by_piece(outcome)
        logs = (self._by_cause(own) @ self._waves.T).mT @ self.features
        rates = np.exp(logs.clip(-50.0, 50.0, out=logs), out=logs)
        rates *= self.baselines(own).mT.take(arms, axis=3)
        ends = pieces * len(arms) + np.arange(len(arms))
        last = np.log(rates.reshape(*rates.shape[:2], -1).take(ends, axis=2) / self.horizon)
        rates *= spent
        return Exposure(events, last, rates.sum(axis=2), pieces + arms * len(spent), rates)

    def _derivatives(self, exposure: Exposure, eta: Floats, own: Floats) -> Derivatives:
        """An own parameter's slope in a row's log hazard is one of the cell, times one or a z."""
        (events, last, passed, cells, by_piece), (batch, causes, rows) = exposure, eta.shape
        relative, apart = capped_hazards(eta, passed), np.eye(causes)
        members = cells // len(self._starts) == np.arange(self.arms)[:, None, None]
        due = by_piece[:, :, None] * (members * relative[:, :, None, None])
        due, expected = due.reshape(batch, causes, -1, rows), relative * passed

        shared, z = self._slopes(self.baselines(own)), np.vstack([np.ones(rows), self.features])
        waves = np.tile(self._waves.T, (batch, causes, len(self.features), self.arms))
        slopes = np.concatenate([shared, waves], axis=2)
        owners = np.repeat(range(len(z)), [shared.shape[2], *[len(self.knots)] * (len(z) - 1)])

        # The cosines are the same for every z, so they meet the rows once.
        count, once = shared.shape[2], slopes[:, :, : shared.shape[2] + len(self.knots)]
        expecting = once @ due
        scores = once.take(cells, axis=3) * events[:, None] - expecting

        def in_order(values: Floats) -> Floats:
            """(batch, own, rows)."""
            found = np.empty((batch, self.own_count, rows))
            found[:, : causes * count] = values[:, :, :count].reshape(batch, -1, rows)
            drifts = found[:, causes * count :].reshape(batch, len(z) - 1, causes, -1, rows)
            np.multiply(values[:, None, :, count:], z[1:, None, None], out=drifts)
            return found

        places = np.arange(self.own_count)
        first = places[: causes * count].reshape(causes, -1)
        order = np.argsort(
            np.hstack([first, self._by_cause(1.0 * places[None]).reshape(causes, -1)]), None
        )

        def own_curvature(weights: Floats) -> Floats:
            pairs = (z[:, None] * z).reshape(-1, rows)
            moments = pairs @ (due * weights[..., None, None, :]).mT
            moments = moments.reshape(batch, causes, len(z), len(z), -1)[
                :, :, owners[:, None], owners
            ]
            blocks = np.einsum("bcpk,bcqk,bcpqk->bcpq", slopes, slopes, moments)
            whole = (blocks[:, :, :, None] * apart[:, None, :, None]).reshape(*own.shape, -1)
            return whole[:, order[:, None], order]

        crossed = in_order(expecting)[:, :, None]
        if causes > 1:
            crossed = crossed * apart[order // len(owners), :, None]
        return Derivatives(
            (events * (eta + last) - expected).sum(axis=1),
            events - expected,
            expected[:, :, None] * apart[..., None],
            in_order(scores),
            crossed,
            own_curvature,
        )

    def start(self, outcome: Floats, weights: Floats) -> Floats:
        return carried(self.straight.start(outcome, weights), self.straight, self)

    def coefficients(
        self, terms: Sequence[str], levels: Sequence[str], linear: Floats, own: Floats
    ) -> dict[str, Floats]:
        columns, slopes = [label for b in self.bends for label in b.labels], self._by_cause(own)
        return self.straight.coefficients(terms, levels, linear, own) | {
            f"drift {order + 1}: {columns[at]}{self._ends[cause]}": slopes[:, cause, at, order]
            for cause, at, order in np.ndindex(slopes.shape[1:])
        }


@dataclass(frozen=True)
class FrailDriftingHazards(FrailHazards, DriftingHazards):
    """The frailty multiplies hazards that drift."""


def drifting(family: Hazards, bends: Sequence[Bend]) -> DriftingHazards:
    kind = FrailDriftingHazards if isinstance(family, FrailHazards) else DriftingHazards
    return kind.like(family, bends=tuple(bends))
