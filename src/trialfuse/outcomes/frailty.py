"""Hazard ratios that fade with time, because the frailest people have their events first.

An unseen gamma factor of mean one and variance θ multiplies a person's hazard of a cause (Vaupel,
Manton and Stallard 1979). Where `Hazards` has the hazard h and the cumulative hazard H, those who
are still at risk have h / (1 + θH) and log(1 + θH) / θ. So θ = 0 is proportional hazards, and
θ = 1 is proportional odds (Dabrowska and Doksum 1988), which log-normal times are close to.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.outcomes.family import Derivatives, Family
from trialfuse.outcomes.hazards import HIGHEST_PREDICTOR, Exposure, Hazards, relative_hazards
from trialfuse.outcomes.product_limit import FollowUp


def _log1p_ratio(values: Floats) -> Floats:
    """log(1 + x) / x, which is one at zero."""
    values = np.maximum(values, 1e-100)
    return np.log1p(values) / values


def _squares(values: Floats, weights: Floats) -> Floats:
    """Σ w v v' over the causes and rows of (batch, own, causes, rows)."""
    flat = (values * np.sqrt(weights)[:, None]).reshape(*values.shape[:2], -1)
    return flat @ flat.mT


@dataclass(frozen=True)
class FrailHazards(Hazards):
    variances: tuple[float, ...] = (1.0,)  # θ, for each cause

    @cached_property
    def straight(self) -> Hazards:
        return Hazards.like(self)

    @property
    def _theta(self) -> Floats:
        return np.array(self.variances)[:, None]

    def _until_entry(self, outcome: Floats, own: Floats) -> Exposure | None:
        """Of the rows as if they were censored when they entered. None if all entered at zero."""
        rows = FollowUp.of(outcome)
        if rows.entries is None:
            return None
        return self._exposure(np.stack([self.at_risk(rows)[0], 0 * rows.entries, rows.arms]), own)

    def _terms(
        self, exposure: Exposure, before: Exposure | None, eta: Floats
    ) -> tuple[Floats, ...]:
        """(batch, causes, rows) each: the log likelihood, the mean frailty at entry, and the events
        that this frailty leads one to expect from then on."""
        events, last, passed, *_ = exposure
        # An event's reward must stop rising where its cost does, or wild points would seem best.
        eta = np.minimum(eta, HIGHEST_PREDICTOR)
        relative, entering = relative_hazards(eta), np.ones(1)
        if before:
            entering = 1 / (1 + self._theta * relative * before.passed)
        expected = entering * relative * passed
        value = events * (eta + np.log(entering) + last)
        value -= (1 + self._theta * events) * expected * _log1p_ratio(self._theta * expected)
        return value, entering, expected

    def log_likelihood(self, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        exposures = self._exposure(outcome, own), self._until_entry(outcome, own)
        return self._terms(*exposures, eta)[0].sum(axis=1)

    def derivatives(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives:
        """Those of `Hazards` at each row's posterior mean frailty, less the information that the
        frailty's variance takes (Louis 1982). The mean frailty at entry comes in by the chain rule,
        whose second derivative multiplies a score and is left out."""
        exposure, before = self._exposure(outcome, own), self._until_entry(outcome, own)
        value, entering, expected = self._terms(exposure, before, eta)
        kept = 1 / (1 + self._theta * expected)
        frailty = entering * (1 + self._theta * exposure.events) * kept
        known = self._derivatives(exposure, eta + np.log(frailty), own)
        assert isinstance(known.curvature, np.ndarray)
        found = Derivatives(
            value.sum(axis=1),
            known.score * entering,
            known.curvature * (kept * entering**2)[:, None],
        )
        if not self.own_count:
            return found
        cross, own_score, whole = known.cross_curvature, known.own_score, known.own_curvature
        assert cross is not None and own_score is not None and whole is not None
        curvature, chained = known.curvature_diagonal() + 1e-100, cross
        if before:
            early = self._derivatives(before, eta + np.log(entering), own).cross_curvature
            assert early is not None
            slopes = -self._theta * early  # of the log of `entering`, in the own parameters
            own_score = own_score + (slopes * known.score[:, None]).sum(axis=2)
            chained = cross + slopes * curvature[:, None]

        def own_curvature(weights: Floats) -> Floats:
            shares = weights[..., None, :] / curvature
            if chained is cross:
                return whole(weights) - _squares(cross, shares * (1 - kept))
            return whole(weights) - _squares(cross, shares) + _squares(chained, shares * kept)

        return replace(
            found,
            own_score=own_score,
            cross_curvature=chained * (kept * entering)[:, None],
            own_curvature=own_curvature,
        )

    def among_survivors(self, hazards: Floats, widths: Floats) -> Floats:
        theta = self._theta.reshape(-1, *[1] * (hazards.ndim - 1))
        steps = theta * hazards * widths.reshape(-1, *[1] * (hazards.ndim - 2))
        frailty = np.ones_like(steps)
        frailty[:, 1:] /= 1 + steps[:, :-1].cumsum(axis=1)
        return hazards * frailty * _log1p_ratio(steps * frailty)

    def _marginal(self, cumulative: Floats) -> Floats:
        return cumulative * _log1p_ratio(self._theta * cumulative)


def frailties_of(family: Family) -> tuple[float, ...]:
    return family.variances if isinstance(family, FrailHazards) else ()
