"""The design of a planned trial, and drawing one trial of it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from trialfuse.analyses.planning.world import World
from trialfuse.analyses.subgroups.groups import groups_by_value
from trialfuse.arrays import Floats, Ints
from trialfuse.checks.design import complete_strata
from trialfuse.errors import InputError
from trialfuse.models.problem import outcome_family
from trialfuse.options import Protocol
from trialfuse.tables.findings import Findings
from trialfuse.tables.table import Table

_RANKS = 32  # outcomes drawn for each person in a cluster; they can carry a correlation near 0.9
_PILOT = 4000  # people on whom that correlation is set, to about a twentieth of itself
_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(61)


def _ranked_outcomes(
    world: World, people: Table, means: Floats, rng: np.random.Generator
) -> tuple[Table, Floats]:
    """_RANKS outcomes of each person in rising order, and (people, ranks) their residuals."""
    rows = np.arange(len(people)).repeat(_RANKS)
    drawn = world.sample(replace(people, values=people.values[:0]).take(rows), means[:, rows], rng)
    observed = outcome_family(world.dataset).observed(drawn.outcome_columns)
    residuals = drawn.exposure_shares * (world.scores @ (observed - means[:, rows]))
    order = residuals.reshape(-1, _RANKS).argsort(axis=1) + _RANKS * np.arange(len(people))[:, None]
    return drawn.take(order.ravel()), residuals[order]


def rank_correlation(world: World, wanted: float) -> float:
    """A cluster's people share a normal variable, which picks the rank of each one's outcome among
    their own draws. So it changes no one's distribution, in any family. This is its share of the
    variance that gives the untreated's outcomes the `wanted` correlation."""
    from scipy.optimize import brentq

    rng = np.random.default_rng(world.options.seed)
    rows = world.chosen(_PILOT, rng)
    people = replace(world.people.take(rows), weights=np.ones(_PILOT))
    means = world.means[world.control][:, rows]
    residuals = _ranked_outcomes(world, people, means, rng)[1]
    by_rank, edges = residuals.mean(axis=0), ndtri(np.arange(_RANKS + 1) / _RANKS)
    variance = residuals.var() + np.var(world.scores @ means)

    def correlation(share: float) -> float:
        below = ndtr((edges - share**0.5 * _NODES[:, None]) / (1 - share) ** 0.5)
        shifts = np.diff(below) @ (by_rank - by_rank.mean())
        return float(np.average(shifts**2, weights=_MASSES) / variance)

    if wanted >= (most := correlation(0.99)):
        raise InputError(
            f"A `cluster_correlation` of {wanted:g} is more than the covariates leave to clusters"
            f" for this outcome. Give one below {np.floor(100 * most) / 100:g}."
        )
    return float(brentq(lambda share: correlation(share) - wanted, 0.0, 0.99))


def strata_of(world: World, names: tuple[str, ...]) -> Ints:
    """Of the world's people: each covariate's levels or thirds, and its gaps, crossed."""
    people, columns = world.people, world.dataset.schema.covariates
    codes = np.zeros((len(columns) + 1, len(people)), np.intp)
    for place in (at for at, column in enumerate(columns) if column.name in names):
        groups = groups_by_value(columns[place], people.values[place], people.weights)
        codes[place] = np.arange(1, len(groups) + 1) @ np.array([inside for _, inside in groups])
    return np.unique(codes[codes.any(axis=1)], axis=1, return_inverse=True)[1].ravel()


@dataclass(frozen=True)
class Recruiter:
    world: World
    protocol: Protocol
    strata: tuple[str, ...]
    stratum: Ints | None  # of the world's people
    shared: float  # see `rank_correlation`

    @staticmethod
    def of(world: World, protocol: Protocol, strata: tuple[str, ...]) -> "Recruiter":
        wanted = protocol.cluster_correlation
        stratum = strata_of(world, strata) if strata else None
        return Recruiter(
            world, protocol, strata, stratum, rank_correlation(world, wanted) if wanted else 0.0
        )

    def _randomized(self, size: int, rng: np.random.Generator) -> tuple[Ints, Table]:
        """Clusters are formed within strata, and every stratum gets its share of each arm."""
        world, protocol = self.world, self.protocol
        rows, extras = world.chosen(size, rng), {}
        if self.stratum is not None:
            rows = rows[np.argsort(self.stratum[rows], kind="stable")]
        count = round(size / protocol.cluster_size)
        unit, share = np.arange(size) * count // size, round(count * protocol.treated_share) / count
        treated = np.diff(np.floor(np.arange(count + 1) * share + rng.random())) > 0
        arm = np.where(treated, 1 - world.control, world.control)[unit]
        people = replace(world.people.take(rows), arm=arm, weights=np.ones(size))
        if protocol.cluster_size > 1:
            extras["cluster"] = 1.0 * unit
        if self.stratum is not None:  # a cluster on a border goes with its first person
            codes = np.unique(self.stratum[rows][unit.searchsorted(unit)], return_inverse=True)[1]
            named = replace(world.options, strata=self.strata)
            stratified = replace(people, extras={"stratum": 1.0 * codes})
            extras["stratum"] = 1.0 * complete_strata(stratified, 2, named, Findings())
        if protocol.take_up < 1:
            took = rng.random(size) < protocol.take_up
            extras["received"] = 1.0 * np.where(took, arm, world.control)
        return rows, replace(people, extras={**people.extras, **extras})

    def trial(self, true: Floats, size: int, rng: np.random.Generator) -> Table:
        """Everyone who is randomized, where `true` is (arms, outputs, the world's people)."""
        rows, people = self._randomized(size, rng)
        means = true[people.extras.get("received", people.arm).astype(np.intp), :, rows].T
        if self.shared:
            cluster = people.extras["cluster"].astype(np.intp)
            own, common = rng.standard_normal((2, size))
            normal = self.shared**0.5 * common[cluster] + (1 - self.shared) ** 0.5 * own
            ranks = np.minimum(_RANKS * ndtr(normal), _RANKS - 1).astype(np.intp)
            drawn = _ranked_outcomes(self.world, people, means, rng)[0]
            trial = replace(drawn.take(_RANKS * np.arange(size) + ranks), values=people.values)
        else:
            trial = self.world.sample(people, means, rng)
        lost = rng.random(size) < self.protocol.dropout
        if len(np.unique(trial.arm[~lost])) < 2:
            raise InputError("Everyone in an arm dropped out. Give larger `sizes`.")
        return replace(trial, outcome=np.where(lost, np.nan, trial.outcome))
