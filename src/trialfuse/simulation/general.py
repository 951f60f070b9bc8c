"""One scenario with a setting for each thing that can help or mislead an analysis."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.column import Label
from trialfuse.errors import InputError
from trialfuse.simulation.laws import Law, Noise, Unordered, standard_laws
from trialfuse.simulation.model import Columns, Hidden, IndexModel, Values, row_count
from trialfuse.simulation.settings import choice, count, number

if TYPE_CHECKING:
    from trialfuse.graph.graph import Graph

_STRONGEST_CONFOUNDING = 5.0
_FAMILIES_OF = {
    "baseline_risk": ("binary",),
    "levels": ("ordinal", "categorical"),
    "nonproportional": ("ordinal", "survival"),
    "heteroskedastic": ("continuous",),
    "noise": ("continuous", "count", "amount"),
}


@dataclass(frozen=True, kw_only=True)
class General(IndexModel):
    """Covariates x1, x2, ... of unit variance, of which the first `relevant` matter.

    docs/studies.md explains each setting.
    """

    family: str = choice(*standard_laws())
    levels: int | None = count(None, 3, 26)
    covariates: int = count(8, 1, 10_000)
    relevant: int | None = count(None, 0, 10_000)
    slope: float = number(0.5)
    selection: float = number(0.8)
    correlation: float = number(0.0, -0.9999, 0.9999)
    factors: int = count(0, 0, 10_000)
    factor_levels: int = count(3, 2, 26)
    arms: int = count(2, 2, 20)
    effect: float = number(-0.5)
    modification: float = number(0.0)
    intercept: float = number(0.0)
    baseline_risk: float | None = number(None, 1e-4, 1 - 1e-4)
    confounding: float = number(0.0, -_STRONGEST_CONFOUNDING, _STRONGEST_CONFOUNDING)
    bias: float | None = number(None)
    subgroup_confounding: float | None = number(
        None, -_STRONGEST_CONFOUNDING, _STRONGEST_CONFOUNDING
    )
    instruments: int = count(0, 0, 100)
    m_bias: float = number(0.0, -_STRONGEST_CONFOUNDING, _STRONGEST_CONFOUNDING)
    trial_shift: float = number(0.0)
    trial_slopes: float = number(1.0)
    curved: float = number(0.0)
    nonproportional: float = number(0.0, -3, 3)
    heteroskedastic: float = number(0.0, -3, 3)
    noise: Noise = choice("normal", "heavy-tailed", "skewed")  # noqa: RUF009

    def __post_init__(self) -> None:
        for name, families in _FAMILIES_OF.items():
            if getattr(self, name) != getattr(General, name) and self.family not in families:
                raise InputError(f"{name} needs family {' or '.join(map(repr, families))}.")
        for name in ("relevant", "factors"):
            if (getattr(self, name) or 0) > self.covariates:
                raise InputError(f"{name} cannot exceed covariates, which is {self.covariates}.")
        for target, solved in (("bias", "confounding"), ("baseline_risk", "intercept")):
            if getattr(self, target) is not None and getattr(self, solved):
                raise InputError(f"Give {target} or {solved}, not both: one sets the other.")
        if self.curved and self.columns["x1"]:
            raise InputError("curved bends x1, which must be numeric: ask for fewer factors.")

    def calibrated(self) -> "General":
        """The same model, with the intercept and confounding that meet its targets."""
        if self.baseline_risk is None and self.bias is None:
            return self
        free = replace(self, baseline_risk=None, bias=None)
        people = self.population()

        def with_confounding(strength: float) -> General:
            model = replace(free, confounding=strength)
            if self.baseline_risk is None:
                return model

            def risk(intercept: float) -> float:
                return replace(model, intercept=intercept).interventional(people, 0)[:, 1].mean()

            return replace(model, intercept=_solve("baseline_risk", self.baseline_risk, risk, 20))

        def bias(signed_square: float) -> float:
            model = with_confounding(_signed_root(signed_square))
            gaps = [
                model.observational(people, a) - model.interventional(people, a) for a in (0, 1)
            ]
            return float((gaps[1] - gaps[0]).mean(axis=0) @ self.law.scores)

        if self.bias is None:
            return with_confounding(self.confounding)
        # The bias is nearly linear in the square of the strength, so the root comes quickly.
        square = _solve("bias", self.bias, bias, _STRONGEST_CONFOUNDING**2)
        return with_confounding(_signed_root(square))

    @property
    def arm_labels(self) -> tuple[Label, ...]:
        return tuple(range(self.arms))

    @cached_property
    def columns(self) -> Columns:
        # Every second covariate becomes a factor first, so that both kinds are among the relevant.
        order = [*range(1, self.covariates, 2), *reversed(range(0, self.covariates, 2))]
        factors = set(order[: self.factors])
        labels = tuple("ABCDEFGHIJKLMNOPQRSTUVWXYZ"[: self.factor_levels])
        columns: dict[str, tuple[Label, ...]] = {
            f"x{place + 1}": labels if place in factors else () for place in range(self.covariates)
        }
        columns |= dict.fromkeys(self._instruments, ())
        if self.m_bias:
            columns["collider"] = ()
        if self.subgroup_confounding is not None:
            columns["subgroup"] = ("no", "yes")
        return columns

    @cached_property
    def law(self) -> Law:
        levels = self.levels or (5 if self.family == "ordinal" else 3)
        return standard_laws(levels, self.noise)[self.family]

    @cached_property
    def _relevant(self) -> list[str]:
        size = (self.covariates + 1) // 2 if self.relevant is None else self.relevant
        return [f"x{place + 1}" for place in range(size)]

    @cached_property
    def _instruments(self) -> list[str]:
        return [f"instrument{place + 1}" for place in range(self.instruments)]

    @cached_property
    def _chain(self) -> list[tuple[str, str]]:
        numeric = [name for name in list(self.columns)[: self.covariates] if not self.columns[name]]
        return list(pairwise(numeric)) if self.correlation else []

    def causal_graph(self) -> "Graph":
        x, y = self.treatment_name, self.outcome_name
        to_treatment = self._instruments + (self._relevant if self.selection else [])
        if self.subgroup_confounding not in (None, self.confounding):
            to_treatment.append("subgroup")
        to_outcome = set(self._relevant if self.slope else [])
        if self.modification or self.curved or self.nonproportional or self.heteroskedastic:
            to_outcome.add("x1")
        directed = [(name, x) for name in to_treatment] + [(name, y) for name in sorted(to_outcome)]
        bidirected = [(x, y)] if self.confounding or self.subgroup_confounding else []
        if self.m_bias:
            bidirected += [(x, "collider"), ("collider", y)]
        return self.graph_with(directed + self._chain, bidirected)

    def covariates_from(self, normals: Floats) -> Values:
        values = dict(zip(self.columns, normals, strict=True))
        fresh = np.sqrt(1 - self.correlation**2)
        for parent, child in self._chain:
            values[child] = self.correlation * values[parent] + fresh * values[child]
        for name, labels in self.columns.items():
            if labels:
                values[name] = 1.0 * np.searchsorted(_equal_cuts(len(labels)), values[name])
        return values

    def preference(self, values: Values) -> Floats:
        preference = self.selection * self._total(values, self._relevant)
        preference /= np.sqrt(max(len(self._relevant), 1))
        preference += self._total(values, self._instruments) / np.sqrt(max(self.instruments, 1))
        return preference + abs(self.m_bias) * _collider_part(values)

    def location(self, values: Values, arms: Ints, in_trial: bool) -> Floats:
        first = self._score(values, "x1")
        slope = self.slope * (self.trial_slopes if in_trial else 1)
        return (
            self.intercept
            + self.trial_shift * in_trial
            + slope * self._total(values, self._relevant)
            + self.curved * (first**2 - 1) / np.sqrt(2)
            + (self.effect + self.modification * first) * arms / (self.arms - 1)
            + self.m_bias * _collider_part(values)
        )

    def shape(self, values: Values, arms: Ints) -> Floats:
        if isinstance(self.law, Unordered):
            odd, even = self._relevant[::2], self._relevant[1::2]
            return self.slope * (self._total(values, odd) - self._total(values, even)) / 2
        strength = self.nonproportional + self.heteroskedastic
        return strength * ((arms > 0) - 0.5 + np.tanh(self._score(values, "x1")) / 2)

    def hidden(self, values: Values) -> Hidden:
        on_outcome = max(abs(self.confounding), abs(self.subgroup_confounding or 0))
        on_treatment: Floats | float = self.confounding
        if self.subgroup_confounding is not None:
            on_treatment = np.where(values["subgroup"], self.subgroup_confounding, on_treatment)
        # Given the collider, its two hidden causes have variance 5/9 and covariance -4/9.
        variance, covariance = self.m_bias**2 * 5 / 9, -self.m_bias * abs(self.m_bias) * 4 / 9
        return Hidden.from_moments(
            on_outcome**2 + variance,
            on_treatment**2 + variance,
            on_outcome * on_treatment + covariance,
        )

    def _score(self, values: Values, name: str) -> Floats:
        """A covariate with mean 0 and variance 1; a factor's levels zigzag, as no dose would."""
        size = len(self.columns[name])
        if not size:
            return values[name]
        ranks = np.array([*range(0, size, 2), *range(1, size, 2)])
        return ((ranks - ranks.mean()) / ranks.std())[values[name].astype(int)]

    def _total(self, values: Values, names: list[str]) -> Floats:
        return sum((self._score(values, name) for name in names), np.zeros(row_count(values)))


def _collider_part(values: Values) -> Floats | float:
    """The mean of either hidden cause, A or B, given collider = (2A + 2B + noise) / 3."""
    return values["collider"] * 2 / 3 if "collider" in values else 0.0


def _equal_cuts(levels: int) -> list[float]:
    return [NormalDist().inv_cdf(step / levels) for step in range(1, levels)]


def _signed_root(value: float) -> float:
    return float(np.sign(value) * np.sqrt(abs(value)))


def _solve(name: str, target: float, rising: Callable[[float], float], limit: float) -> float:
    """Where, within ±`limit`, a rising function meets its target."""
    from scipy.optimize import brentq

    miss = cache(lambda value: rising(value) - target)
    if abs(miss(0.0)) < 1e-9:
        return 0.0
    direction = -np.sign(miss(0.0))
    for near, far in pairwise(direction * limit * np.array([0, 0.04, 0.2, 1])):
        if miss(near) * miss(far) <= 0:
            return float(brentq(miss, near, far, xtol=1e-5))
    raise InputError(
        f"{name} = {target:g} is out of reach: these settings go only to {miss(far) + target:.3g}."
    )
