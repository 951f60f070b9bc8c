"""Everything that is fixed before any subset is scored: basis, prior, and the tables' rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import systematic_sample
from trialfuse.missing.model import GapModel, fit_gap_model
from trialfuse.models.basis import Basis, build_basis
from trialfuse.models.model import Model
from trialfuse.models.priors import scale_mixture
from trialfuse.models.regression import Regression
from trialfuse.models.rows import (
    MemoryRows,
    Purpose,
    SlicedTable,
    StackedRows,
    StreamedRows,
    encode,
)
from trialfuse.models.search.centring import centred_screen
from trialfuse.models.search.climb import climb
from trialfuse.models.search.space import Space, search_space
from trialfuse.models.streamed import StreamedRegression
from trialfuse.options import ModelOptions, SearchOptions
from trialfuse.outcomes.family import Family
from trialfuse.prior_choice import NormalPrior
from trialfuse.tables.limits import refuse_too_many_parameters
from trialfuse.tables.table import GIGABYTE, Dataset, Table

MOST_REFINED = 200
_PILOT_CELLS = 2**23


@dataclass(frozen=True)
class Problem:
    dataset: Dataset
    options: ModelOptions
    basis: Basis
    model: Model

    @cached_property
    def gaps(self) -> GapModel:
        return fit_gap_model(self.dataset, self.options.seed)

    def regression_on(self, table: Table, purpose: Purpose) -> Regression:
        rows = MemoryRows(tuple(encode(table, self.basis, lambda: self.gaps, purpose)))
        return Regression(self.model, rows, self.model.family.start(table.outcome, table.weights))

    @cached_property
    def observational(self) -> Regression:
        dataset, gappy = self.dataset, self.dataset.rows_with_gaps
        cells = (len(dataset.observational) + 7 * gappy) * self.basis.width  # eight completions
        if not dataset.stream and 8 * cells <= self.options.memory * GIGABYTE / 2:
            return self.regression_on(dataset.observational, "observational")
        parts = dataset.stream.parts if dataset.stream else SlicedTable(dataset.observational)
        people, sample = float(dataset.outcome_moments.totals[0]), dataset.sample
        size = min(len(sample), _PILOT_CELLS // self.basis.width // (8 if gappy else 1) + 1)
        sample = sample.take(systematic_sample(sample.weights, size))
        sample = replace(sample, weights=np.full(size, people / size))
        pilot = self.regression_on(sample, "observational")
        rows = StreamedRows(parts, self.basis, self.gaps if gappy else None, people)
        return StreamedRegression(self.model, rows, pilot.origin, pilot, size)

    @cached_property
    def trial(self) -> Regression:
        assert self.dataset.trial is not None
        return self.regression_on(self.dataset.trial, "trial")

    @cached_property
    def pooled(self) -> Regression:
        rows = StackedRows(self.observational.rows, self.trial.rows)
        return Regression(self.model, rows, self.observational.origin)

    def space(self, unavailable: Collection[int] = ()) -> Space:
        return search_space(self.basis, self.dataset.schema.always, unavailable)


def outcome_family(dataset: Dataset, normal_scale: float | None = None) -> Family:
    found = dataset.outcome_moments
    centre, spread = found.centres[0], found.spreads[0]
    return dataset.schema.outcome.family(float(centre), float(spread) or 1.0, normal_scale)


def _problem(
    dataset: Dataset, options: ModelOptions, curved: Collection[int], modifying: Collection[int]
) -> Problem:
    normal_scale = options.prior.scale if isinstance(options.prior, NormalPrior) else None
    basis = build_basis(dataset, curved=curved, modifying=modifying, standardized=not normal_scale)
    family = outcome_family(dataset, normal_scale)
    plainer = "Pass interactions=False or splines=False, or name fewer covariates."
    refuse_too_many_parameters(family.own_count + family.predictors * basis.width, plainer)
    model = Model(family, scale_mixture(options.prior, family, basis.kind_names))
    return Problem(dataset, options, basis, model)


def _most_promising(linear: Problem) -> list[int]:
    space = linear.space()
    screen, state = centred_screen(linear.observational, space)
    states = climb(screen, state)[0][None]
    odds = screen.log_odds(states)[0]
    leading = space.covariates[np.argsort(-odds, kind="stable")[:MOST_REFINED]]
    return sorted({*leading.tolist(), *linear.dataset.schema.always})


def build_problem(dataset: Dataset, options: ModelOptions) -> Problem:
    """With search options, splines and interactions are candidates: for every covariate, or for
    the MOST_REFINED that a linear search ranks highest."""
    if not isinstance(options, SearchOptions) or not (options.splines or options.interactions):
        return _problem(dataset, options, (), ())
    refined = list(range(len(dataset.schema.covariates)))
    if len(refined) > MOST_REFINED:
        refined = _most_promising(_problem(dataset, options, (), ()))
    return _problem(
        dataset,
        options,
        refined if options.splines else (),
        refined if options.interactions else (),
    )
