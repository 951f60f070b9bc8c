"""A factor of many levels, such as hospitals, as a column of shrunken level effects.

Level j adds u_j ~ N(0, τ²) to the linear predictor of a pilot regression on the other covariates.
Its rows' scores and curvatures sum to S_j and H_j, so its posterior is normal with precision
H_j + 1/τ² and mean S_j over that (Breslow and Clayton 1993). No matrix has a row for each level.

A row's own outcome is taken out of its level's sums before the search sees it. So a factor enters
the boundary only as far as the other people at a level predict a person's outcome.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, pairwise

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, Ints, logsumexp, ratio_or_zero, sums_by
from trialfuse.disclosure import FEWEST_PEOPLE
from trialfuse.engines.newton import Quadratic, maximize, plus_diagonal, whitened
from trialfuse.models.basis import Basis
from trialfuse.models.likelihood import expansions, predictors
from trialfuse.models.rows import Block, in_slices
from trialfuse.outcomes.family import Family
from trialfuse.tables.table import Parts, Table

_SPREADS = 2.0 ** np.arange(-6.0, 3.1, 0.25)  # of τ, in the family's units, equally likely
_MOST_DIRECTIONS = 3  # columns for one factor, and ways in which levels differ in their arms
_PILOT_COEFFICIENTS = 100  # the pilot only has to take out what the levels' people have in common
_PILOT_ROWS = 2**16
_ROUNDS = 4  # of backfitting; the level effects move by under a tenth of their error after these
_SOME_EVIDENCE = 1.0  # a log Bayes factor; where levels have the same arms, it lies about zero
_LONGEST_STEP = 2.0  # in the family's units, since Newton's method overshoots from a flat tail


def _codes(values: Floats, unknown: int) -> Ints:
    return np.where(np.isnan(values), unknown, values).astype(np.intp)


@dataclass(frozen=True)
class _Factor:
    """Arrays over levels end with the unknown one."""

    covariate: int
    counted: Floats  # (levels,): one for a level with people enough, else zero
    arm_mix: Floats  # (directions, levels): how a level's shares of the arms depart from the whole
    centres: Floats  # (predictors, levels): the effects at which the likelihood is expanded
    sums: Floats  # (2, predictors, levels): S and H
    variances: Floats  # (predictors, 1): τ²
    log_bayes_factor: float = 0.0  # of τ > 0 against τ = 0

    def codes(self, table: Table) -> Ints:
        unknown = len(self.counted) - 1
        codes = _codes(table.values[self.covariate], unknown)
        return np.where(self.counted[codes] > 0, codes, unknown)

    def shrunken(self, sums: Floats) -> Floats:
        return sums[0] / (np.maximum(sums[1], 0.0) + 1 / self.variances)

    def updated(self, sums: Floats, unit: float) -> "_Factor":
        """With the likeliest τ for each predictor, from S_j ~ N(0, H_j + τ² H_j²)."""
        score, curvature = sums[..., None]
        variances = (unit * _SPREADS) ** 2
        gains = score**2 / (curvature + 1 / variances) - np.log1p(curvature * variances)
        by_spread = 0.5 * gains.sum(axis=1)
        # Each predictor is as likely as not to have no level effects, so one of many may show.
        mixed = np.logaddexp(0.0, logsumexp(by_spread) - np.log(len(variances))) - np.log(2.0)
        likeliest = variances[by_spread.argmax(axis=1), None]
        return replace(self, sums=sums, variances=likeliest, log_bayes_factor=float(mixed.sum()))

    def recentred(self, unit: float) -> "_Factor":
        step = (self.shrunken(self.sums) - self.centres) / unit
        return replace(
            self, centres=self.centres + unit * np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        )


@dataclass(frozen=True)
class _Pilot:
    """The regression on arms, covariates and each level's mix of arms. The mix makes the arms be
    compared within levels, so that shrinking leaves no confounding by level (Mundlak 1978)."""

    family: Family
    basis: Basis
    columns: Ints  # of the basis
    factors: tuple[_Factor, ...]
    point: Floats  # (1, own parameters + coefficients)
    precision: Floats  # of the point's posterior

    def matrix(self, table: Table) -> Floats:
        main = self.basis.main_with_gaps(table.values, 0.0)[0]
        base = np.vstack([np.ones(len(table)), self.basis.arm_codes[:, table.arm]])
        mixes = [factor.arm_mix[:, factor.codes(table)] for factor in self.factors]
        return np.vstack([base, main[self.columns], *mixes])

    def terms(self, table: Table) -> tuple[list[Ints], list[Floats]]:
        """By factor: each row's level, and what one of its people adds to S and H."""
        codes = [factor.codes(table) for factor in self.factors]
        effects = [factor.centres[:, at] for factor, at in zip(self.factors, codes, strict=True)]
        eta, own = predictors(self.family, self.point, self.matrix(table))
        rows = self.family.derivatives(table.outcome_columns, eta + sum(effects), own)
        curvature = np.abs(rows.curvature_diagonal()[0])
        return codes, [
            np.stack([rows.score[0] + curvature * effect, curvature]) * factor.counted[at]
            for factor, at, effect in zip(self.factors, codes, effects, strict=True)
        ]

    def sums(self, place: int, table: Table) -> Floats:
        def of(part: Table) -> Floats:
            codes, terms = self.terms(part)
            size = len(self.factors[place].counted)
            return sums_by(codes[place], terms[place] * part.weights, size)

        return reduce(operator.add, map(of, in_slices(table)))

    def left_out(self, table: Table) -> list[Floats]:
        """By factor (predictors, rows): each row's level effect, without one of its people."""
        person = np.minimum(table.weights, 1.0)
        return [
            factor.shrunken(factor.sums[..., codes] - terms * person)
            for factor, codes, terms in zip(self.factors, *self.terms(table), strict=True)
        ]

    def with_factor(self, place: int, factor: _Factor) -> "_Pilot":
        return replace(self, factors=(*self.factors[:place], factor, *self.factors[place + 1 :]))

    @property
    def unit(self) -> float:
        return float(self.family.unit(self.point[:, : self.family.own_count])[0])

    def refitted(self, table: Table) -> "_Pilot":
        """The coefficients under a unit ridge, with the level effects as an offset."""
        family, size = self.family, self.point.shape[1]
        blocks = []
        for part in in_slices(table):
            offset = np.sum(self.left_out(part), axis=0)
            matrix = np.vstack([self.matrix(part), np.zeros(len(part))])
            blocks.append(Block(matrix, part.outcome_columns, part.weights, offset=offset))
        columns = np.arange(len(matrix) - 1)[None]
        ridge = np.where(np.arange(size) < family.own_count + family.predictors, 0.01, 1.0)[None]

        def expand(_: Ints, at: Floats) -> Quadratic:
            return reduce(operator.add, (expansions(family, columns, at, b) for b in blocks))

        point, found = maximize(expand, self.point, lambda *_: ridge, 0.05, 20)
        return replace(self, point=point, precision=plus_diagonal(found.information, ridge)[0])

    def _mix_places(self) -> list[slice]:
        sizes = [len(factor.arm_mix) * self.family.predictors for factor in self.factors]
        edges = accumulate(sizes, initial=self.point.shape[1] - sum(sizes))
        return [slice(*ends) for ends in pairwise(edges)]

    def mixed_in(self) -> list[Floats]:
        """By factor (predictors, levels): the part of the level effects that their arms predict."""
        return [
            self.point[0, place].reshape(-1, self.family.predictors).T @ factor.arm_mix
            for factor, place in zip(self.factors, self._mix_places(), strict=True)
        ]

    def mix_evidences(self) -> list[float]:
        """By factor, the log Bayes factor for that part, by the Savage-Dickey ratio."""
        covariance = np.linalg.inv(self.precision)
        return [
            float(sum(whitened(covariance[place, place], self.point[0, place])))
            for place in self._mix_places()
        ]


@dataclass(frozen=True)
class LevelEffects:
    """The wide factors of one table. Each has a column for each leading direction of its effects
    among the family's predictors, standardized."""

    pilot: _Pilot
    axes: tuple[Floats, ...]  # by factor: (columns, predictors)

    @property
    def idle(self) -> list[int]:
        """The covariates whose levels differ no more than chance would have them."""
        return [
            factor.covariate
            for factor, of_mix in zip(self.pilot.factors, self.pilot.mix_evidences(), strict=True)
            if factor.log_bayes_factor <= 0 and of_mix <= _SOME_EVIDENCE
        ]

    def applied_to(self, basis: Basis) -> Basis:
        codes, errors = dict(basis.codes), dict(basis.level_errors)
        factors = zip(self.pilot.factors, self.axes, self.pilot.mixed_in(), strict=True)
        for factor, axes, mixed in factors:
            codes[factor.covariate] = axes @ (mixed + factor.shrunken(factor.sums))
            variances = 1 / (factor.sums[1] + 1 / factor.variances)
            # Of an unknown level, not even the mix of arms is known.
            variances += np.outer(mixed**2 @ factor.counted, 1 - factor.counted) / max(
                factor.counted.sum(), 1.0
            )
            errors[factor.covariate] = np.sqrt(axes**2 @ variances)
        return replace(basis, codes=codes, level_errors=errors)

    def left_out(self, basis: Basis, table: Table) -> tuple[Basis, Table]:
        """A basis and a table in which each row is a level of its own, whose effect owes nothing
        to the row's outcome. The rows must be among those that the effects were learned from."""
        pilot, codes, values = self.pilot, dict(basis.codes), table.values.copy()
        for factor, axes, mixed, effects in zip(
            pilot.factors, self.axes, pilot.mixed_in(), pilot.left_out(table), strict=True
        ):
            codes[factor.covariate] = axes @ (mixed[:, factor.codes(table)] + effects)
            values[factor.covariate] = np.arange(len(table))
        return replace(basis, codes=codes), replace(table, values=values)


def _people(covariate: int, levels: int, arms: int, table: Table) -> Floats:
    """(levels + 1, arms)."""
    cells = _codes(table.values[covariate], levels) * arms + table.arm
    return sums_by(cells, table.weights, (levels + 1) * arms).reshape(-1, arms)


def _person_shares(covariate: int, levels: int, sample: Table) -> Floats:
    """(levels + 1,): people for each row. Of a streamed table only the sample knows whose rows are
    whose, so a level that it lacks gets its least share."""
    codes = _codes(sample.values[covariate], levels)
    heads, rows = (sums_by(codes, w, levels + 1) for w in (sample.headcounts, sample.weights))
    return np.where(rows > 0, ratio_or_zero(heads, rows), sample.person_shares.min())


def _new_factor(covariate: int, people: Floats, width: int, sample: Table) -> _Factor:
    sizes = people.sum(axis=1)
    heads = (sizes * _person_shares(covariate, len(sizes) - 1, sample)).round(6)
    # A rare level counts as unknown: its effect would all but tell its people's outcomes.
    counted = np.append(heads[:-1] >= FEWEST_PEOPLE, 0.0)
    departures = people / np.maximum(sizes, 1e-9)[:, None] - people.sum(axis=0) / sizes.sum()
    departures *= counted[:, None]
    axes = np.linalg.eigh((departures.T * sizes) @ departures)[1].T[:0:-1][:_MOST_DIRECTIONS]
    zeros = np.zeros((2, width, len(sizes)))
    no_spread = np.full((width, 1), 1e-12)
    return _Factor(covariate, counted, axes @ departures.T, zeros[0], zeros, no_spread)


def _leading_columns(family: Family, basis: Basis, table: Table, origin: Floats) -> Ints:
    """The main columns with the steepest gradients at the model without covariates."""
    rows = table.take(slice(None, None, 1 + len(table) * len(basis.centres) // 2**22))
    main, owners = basis.main_with_gaps(rows.values, 0.0)
    at = predictors(family, origin[None], np.ones((1, len(rows))))
    scores = family.derivatives(rows.outcome_columns, *at).score[0] * rows.weights
    spreads = main.std(axis=1)
    slopes = np.linalg.norm(main @ scores.T, axis=1) / np.maximum(spreads, 1e-300)
    order = np.argsort(-slopes, kind="stable")
    usable = (spreads > 0) & ~np.isin(owners, list(basis.level_errors))
    return np.sort(order[usable[order]][: max(_PILOT_COEFFICIENTS // family.predictors, 2)])


def _axes(factor: _Factor, mixed: Floats, sizes: Floats) -> Floats:
    effects = mixed + factor.shrunken(factor.sums)
    variances, axes = np.linalg.eigh((effects * sizes) @ effects.T / sizes.sum())
    leading = slice(None, -1 - _MOST_DIRECTIONS, -1)
    return axes.T[leading] / np.sqrt(np.maximum(variances[leading, None], factor.variances.min()))


def fit_level_effects(
    family: Family,
    basis: Basis,
    covariates: Sequence[int],
    sample: Table,
    parts: Parts | None = None,
) -> LevelEffects:
    """The effects of these wide `covariates` in a table: `sample` itself, or all of `parts`."""

    def total(function: Callable[[Table], Floats]) -> Floats:
        return parts.fold(function, operator.add, "Summing by level") if parts else function(sample)

    few = sample.take(slice(None, None, 1 + len(sample) // _PILOT_ROWS))
    origin = family.start(few.outcome_columns, few.weights)
    people = [
        total(partial(_people, covariate, basis.codes[covariate].shape[1] - 1, basis.base_width))
        for covariate in covariates
    ]
    factors = tuple(
        map(partial(_new_factor, width=family.predictors, sample=sample), covariates, people)
    )
    columns = _leading_columns(family, basis, few, origin)
    pilot = _Pilot(family, basis, columns, factors, origin, np.empty((0, 0)))
    size = family.own_count + len(pilot.matrix(few.take(slice(1)))) * family.predictors
    pilot = replace(pilot, point=np.pad(origin, (0, size - len(origin)))[None])
    for done in range(_ROUNDS):
        pilot = pilot.refitted(few)
        for place in range(len(factors)):
            factor = pilot.factors[place].updated(total(partial(pilot.sums, place)), pilot.unit)
            # The last sums stay with the expansion that gave them, so that a row can be taken out.
            last = done == _ROUNDS - 1
            pilot = pilot.with_factor(place, factor if last else factor.recentred(pilot.unit))
        progress.advance("Shrinking levels", done + 1, _ROUNDS)
    sizes = [each.sum(axis=1) for each in people]
    return LevelEffects(pilot, tuple(map(_axes, pilot.factors, pilot.mixed_in(), sizes)))
