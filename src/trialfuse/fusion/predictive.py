"""Posterior draws of what happens to a person under an arm."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Protocol

import numpy as np
from scipy.special import ndtri

from trialfuse.arrays import Floats, Ints, systematic_sample
from trialfuse.engines.newton import cholesky
from trialfuse.missing.model import GapModel
from trialfuse.missing.noise import row_keys
from trialfuse.models.basis import Basis
from trialfuse.models.likelihood import predictors
from trialfuse.models.misfit import Misfit
from trialfuse.models.model import Fits
from trialfuse.models.problem import Problem
from trialfuse.models.tails import Tails
from trialfuse.models.take_up import Taken, TakeUp, by_arm, treatments_of
from trialfuse.models.unseen import Unseen
from trialfuse.outcomes.bent import BentLinear, bends_of
from trialfuse.outcomes.family import Family
from trialfuse.tables.table import Table

DRAWS = 1000
_COMPLETED_AT_ONCE = 128
_SHOCKS = 251  # streams of errors that a wide factor's levels share


class Predictive(Protocol):
    @property
    def covariates(self) -> Ints:
        """Those that a prediction depends on."""

    def responses(self, table: Table, arms: Sequence[int]) -> Floats:
        """(arms, draws, outputs, rows): each level's probability, or the mean as the only output.
        The table's own outcomes and arms are not read."""

    def thinned(self, draws: int) -> "Predictive":
        """The same posterior, by fewer draws."""


def over_gaps(
    table: Table, used: Ints, gaps: GapModel, function: Callable[[Floats], Floats]
) -> Floats:
    """`function` of covariate values (rows last), averaged over gaps in the `used` covariates."""
    blank = np.isnan(table.values)
    if not blank.any():
        return function(table.values)
    result = function(np.where(blank, 0.0, table.values))
    rows = np.flatnonzero(blank[used].any(axis=0))
    if len(rows):
        filled = gaps.complete(table.take(rows), "prediction", used.tolist())
        shares, total = np.exp(filled.log_weights.T), np.zeros(1)
        step = max(1, _COMPLETED_AT_ONCE // len(rows))
        for first in range(0, len(shares), step):
            copies = slice(first, first + step)
            found = function(filled.values[:, :, copies].mT.reshape(len(table.values), -1))
            by_copy = found.reshape(*found.shape[:-1], -1, len(rows))
            total = total + np.einsum("...cr,cr->...r", by_copy, shares[copies])
        result[..., rows] = total
    return result


@lru_cache(maxsize=64)
def _level_shocks(factor: int, draws: int, columns: int) -> Floats:
    """(draws, columns, streams): standard normals in antithetic pairs."""
    half = np.random.default_rng(factor).standard_normal((draws // 2, columns, _SHOCKS))
    return np.stack([half, -half], axis=1).reshape(-1, columns, _SHOCKS)


@lru_cache(maxsize=8)
def _error_shocks(draws: int, codes: int, predictors: int) -> Floats:
    """(predictors, draws, codes): standard normals in antithetic pairs, from a Latin hypercube so
    that the limits which they give have little noise."""
    sizes = ndtri(0.5 + (np.arange(draws // 2) + 0.5) / draws)
    random, shape = np.random.default_rng(0), (predictors, draws // 2, codes)
    half = random.permuted(np.broadcast_to(sizes[:, None], shape), axis=1)
    half *= random.choice([-1.0, 1.0], shape)
    return np.stack([half, -half], axis=2).reshape(predictors, draws, codes)


def _under_each(basis: Basis, values: Floats, arms: Sequence[int]) -> Floats:
    return basis.matrix(np.tile(values, len(arms)), np.repeat(arms, values.shape[1]))


@dataclass(frozen=True)
class Draws:
    """A regression posterior, averaged over subsets: a column that a draw lacks has a zero.
    Its linear predictors are of the treatments taken, and its responses of the arms assigned."""

    basis: Basis
    family: Family
    gaps: GapModel
    columns: Ints
    points: Floats  # (draws, own parameters + coefficients), in antithetic pairs
    misfit: Misfit | None = None
    tails: Tails | None = None
    take_up: TakeUp | None = None  # None if everyone takes their arm's treatment
    unseen: Unseen | None = None

    @cached_property
    def covariates(self) -> Ints:
        bending = [at for bend in bends_of(self.family) for at in bend.columns]
        read = self.basis.read_by(np.append(self.columns, np.array(bending, dtype=np.intp)))
        return np.union1d(read, self.take_up.covariates) if self.take_up else read

    def taken(self, values: Floats, arms: Sequence[int]) -> list[Taken]:
        """What complete rows take under each of the `arms`."""
        if self.take_up is None:
            return [Taken(arm, [arm]) for arm in arms]
        return [self.take_up.under(arm, self.basis, values) for arm in arms]

    @cached_property
    def _straight(self) -> Basis:
        return self.basis.narrowed(np.arange(1))[0]

    def family_at(self, values: Floats, arms: Sequence[int]) -> Family:
        """For complete rows under each of the `arms` in turn."""
        if not bends_of(self.family):
            return self.family
        return self.family.at(_under_each(self._straight, values, arms))

    @cached_property
    def _narrowed(self) -> tuple[Basis, Ints]:
        return self.basis.narrowed(self.columns)

    @cached_property
    def _mean(self) -> Floats:
        return self.points.mean(axis=0, keepdims=True)

    def _matrix(self, values: Floats, arms: Sequence[int]) -> Floats:
        return _under_each(self._narrowed[0], values, arms)

    def _predictors(self, points: Floats, matrix: Floats, arms: int) -> Floats:
        parts = np.split(matrix[self._narrowed[1]], arms, axis=1)
        found = [predictors(self.family, points, part)[0] for part in parts]
        return found[0][None] if len(found) == 1 else np.stack(found)

    def predictors_at(self, points: Floats, values: Floats, arms: Sequence[int]) -> Floats:
        """(arms, points, predictors, rows)."""
        return self._predictors(points, self._matrix(values, arms), len(arms))

    def with_tails(self, typical: Floats) -> "Draws":
        """With the error of its link, judged among people of these covariate values."""
        eta = self.predictors_at(self._mean, typical, range(self.basis.base_width))[:, 0]
        family = self.family.straight if bends_of(self.family) else self.family
        return replace(self, tails=Tails.of(family, eta, self._mean[:, : family.own_count]))

    def with_unseen(self, spans: Floats, typical: Floats) -> "Draws":
        """With its error outside each treatment's span of time."""
        eta = self.predictors_at(self._mean, typical, range(self.basis.base_width))[:, 0]
        return replace(self, unseen=Unseen(spans, eta.mean(axis=2), eta.std(axis=2)))

    @property
    def has_errors(self) -> bool:
        return bool(self.misfit or self.tails or self.take_up or self.unseen)

    def with_errors(
        self, points: Floats, values: Floats, taken: list[Taken]
    ) -> tuple[Floats, Floats]:
        """`predictors_at` the treatments `taken`, and their loadings (treatments, errors,
        predictors, rows) on the errors of the model's form, of its link and of who complies."""
        arms = treatments_of(taken)
        basis, matrix = self._narrowed[0], self._matrix(values, arms)
        found = self._predictors(points, matrix, len(arms))
        errors = [found[:, :0]]
        if self.misfit:
            noise: Floats = np.ones(1)
            if isinstance(self.family, BentLinear):
                own = self._mean[:, : self.family.own_count]
                noise = self.family.at(matrix).relative_deviations(own)
            by_row = self.misfit.deviations(basis, matrix, noise)
            errors.append(np.stack(np.split(by_row, len(arms), axis=2)))
        if self.tails:
            eta = self._predictors(self._mean, matrix, len(arms))[:, 0]
            errors.append(self.tails.deviations(eta, arms))
        if self.unseen:
            eta = self._predictors(self._mean, matrix, len(arms))[:, 0]
            own = self._mean[:, : self.family.own_count]
            errors.append(self.unseen.deviations(self.family, own, eta, arms))
        if self.take_up and self.take_up.selection:
            moves = [move for each in taken for move in each.offsets(0.5) - each.offsets(-0.5)]
            errors.append(np.stack(np.broadcast_arrays(found[0, 0], *moves)[1:])[:, None])
        return found, np.hstack(errors)

    def _level_error(self, factor: int, levels: Ints) -> Floats:
        """(draws, predictors, rows): how far a wide factor's levels lie from their shrunken
        effects. A draw is the same for all people at a level, whatever their arm or batch."""
        owners, kinds = self.basis.owners[self.columns], self.basis.kinds[self.columns]
        slopes = self.points[:, self.family.own_count :].reshape(len(self.points), len(owners), -1)
        slopes = slopes[:, (owners == factor) & (kinds == 0)]
        errors = self.basis.level_errors[factor][: slopes.shape[1], levels]
        # Keyed by the level's effect, not its code, which changes when rare levels are dropped.
        keys = row_keys(np.rint(2**20 * self.basis.codes[factor][:, levels]))
        shocks = _level_shocks(factor, len(slopes), len(errors)).take(keys % _SHOCKS, axis=2)
        shocks *= errors
        return slopes.mT * shocks if len(errors) == 1 else slopes.mT @ shocks

    def _wide_factors(self) -> list[int]:
        return sorted(self.basis.level_errors.keys() & self.basis.owners[self.columns].tolist())

    def level_deviations(self, values: Floats) -> Floats:
        """(wide factors, rows): the deviation of each level's error, in the first predictor."""
        found = np.empty((len(factors := self._wide_factors()), values.shape[1]))
        for deviations, factor in zip(found, factors, strict=True):
            levels, places = np.unique(values[factor].astype(np.intp), return_inverse=True)
            deviations[:] = self._level_error(factor, levels)[:, 0].std(axis=0)[places]
        return found

    def _with_levels(self, eta: Floats, values: Floats) -> Floats:
        for factor in self._wide_factors():
            eta += self._level_error(factor, values[factor].astype(np.intp))
        return eta

    def linear(self, values: Floats, arms: Sequence[int]) -> Floats:
        """(arms, draws, predictors, rows): the linear predictors of complete rows."""
        return self._with_levels(self.predictors_at(self.points, values, arms), values)

    def _assigned(
        self, values: Floats, taken: list[Taken], eta: Floats, keenness: Floats | None = None
    ) -> Floats:
        """Each arm's responses, from the `eta` of its treatments."""
        treatments, own = treatments_of(taken), self.points[:, : self.family.own_count]
        family = self.family_at(values, treatments)
        if self.take_up is None:
            return family.responses(eta, own, treatments)
        pairs = zip(taken, by_arm(taken, eta), strict=True)
        eta = np.concatenate([part + each.offsets()[:, None] for each, part in pairs])
        pairs = zip(taken, by_arm(taken, family.responses(eta, own, treatments)), strict=True)
        return np.stack([each.mean(list(part), keenness) for each, part in pairs])

    def responses(self, table: Table, arms: Sequence[int]) -> Floats:
        def complete(values: Floats) -> Floats:
            taken = self.taken(values, arms)
            return self._assigned(values, taken, self.linear(values, treatments_of(taken)))

        return over_gaps(table, self.covariates, self.gaps, complete)

    def responses_and_errors(self, table: Table, arms: Sequence[int]) -> Floats:
        """(2, ...): the `responses`, and those of draws that also hold the model's own error and
        that of take-up."""

        def complete(values: Floats) -> Floats:
            taken = self.taken(values, arms)
            eta, errors = self.with_errors(self.points, values, taken)
            eta, (count, width) = self._with_levels(eta, values), errors.shape[1:3]
            shocks = _error_shocks(len(self.points), count + bool(self.take_up), width)
            blurred = eta + (shocks[..., :count] @ errors.swapaxes(1, 2)).swapaxes(1, 2)
            assigned = partial(self._assigned, values, taken)
            return np.stack([assigned(eta), assigned(blurred, shocks[0, :, count:, None])])

        return over_gaps(table, self.covariates, self.gaps, complete)

    def mean_predictors(self, table: Table) -> Floats:
        """(arms, predictors, rows): the posterior mean of the linear predictors."""
        mean, arms = self._mean, range(self.basis.base_width)
        return over_gaps(
            table, self.covariates, self.gaps, lambda at: self.predictors_at(mean, at, arms)[:, 0]
        )

    def held_out(self, table: Table) -> Iterator[tuple["Draws", Ints | slice]]:
        """Rows of the observational table by fold, each with a posterior whose remainder never
        saw them."""
        for basis, rows in self.basis.held_out(table.values):
            yield replace(self, basis=basis), rows

    def thinned(self, draws: int) -> "Draws":
        pairs = self.points.reshape(-1, 2, self.points.shape[1])
        kept = pairs[systematic_sample(np.ones(len(pairs)), min(draws // 2, len(pairs)), 0.25)]
        return replace(self, points=kept.reshape(-1, kept.shape[2]))


@dataclass(frozen=True)
class Components:
    """Weighted normal posteriors, one for each of some subsets."""

    columns: Ints  # (components, widest), padded
    means: Floats
    precisions: Floats
    weights: Floats

    @staticmethod
    def of(columns: Ints, fits: Fits, weights: Floats) -> "Components":
        return Components(columns, fits.means, fits.precisions, weights)


@lru_cache(maxsize=8)
def _noise(seed: int, size: int) -> Floats:
    """Normal noise whose covariance is exactly the identity, where there are draws enough."""
    noise = np.random.default_rng(seed).standard_normal((size, DRAWS // 2))
    if size > DRAWS // 12:
        return noise.T
    for half in (noise[:, ::2], noise[:, 1::2]):  # so that every second pair is as good
        half[:] = np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half)
    return noise.T


def draw(problem: Problem, parts: Sequence[Components], assigned: bool = True) -> Draws:
    """Draws from a mixture, each component getting its share to within a pair. Its arms are
    those `assigned` in the trial, or else the treatments taken."""
    model = problem.model
    picks = systematic_sample(np.concatenate([part.weights for part in parts]), DRAWS // 2)
    points, first = np.zeros((DRAWS // 2, 2, model.size)), 0
    used = np.zeros(model.width + 1, dtype=bool)
    for part in parts:
        pairs = np.flatnonzero((picks >= first) & (picks < first + len(part.weights)))
        members, starts = np.unique(picks[pairs] - first, return_index=True)
        first += len(part.weights)
        if not len(pairs):
            continue
        noise = _noise(problem.options.seed, part.means.shape[1])
        roots = np.linalg.inv(cholesky(part.precisions[members]))
        steps = np.vstack(
            [
                noise[these] @ root
                for these, root in zip(np.split(pairs, starts[1:]), roots, strict=True)
            ]
        )
        owner = picks[pairs] - (first - len(part.weights))
        where = model.coordinates(part.columns)[owner]
        for side, sign in enumerate((1.0, -1.0)):
            points[pairs[:, None], side, where] = part.means[owner] + sign * steps
        used[part.columns[members]] = True
    columns, take_up = np.flatnonzero(used[:-1]), problem.take_up if assigned else None
    kept = points.reshape(DRAWS, -1)[:, model.coordinates(columns)]
    found = Draws(
        problem.basis, model.family, problem.gaps, columns, kept, problem.misfit, take_up=take_up
    )
    doubted = problem.doubts_its_form and model.family.gives_chances
    return found.with_tails(problem.typical_values) if doubted else found
