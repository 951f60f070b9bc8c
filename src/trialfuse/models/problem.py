"""Everything that is fixed before any subset is scored: basis, prior, and the tables' rows."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar, cast

import numpy as np

from trialfuse.arrays import Floats, Ints, systematic_sample
from trialfuse.caching import knowing, known
from trialfuse.missing.model import COMPLETIONS_GIVEN_OUTCOME, GapModel, fit_gap_model
from trialfuse.models import splines
from trialfuse.models.basis import Basis
from trialfuse.models.basis_fitting import build_basis, with_expectations
from trialfuse.models.levels import LevelEffects, fit_level_effects
from trialfuse.models.misfit import Misfit
from trialfuse.models.model import Model
from trialfuse.models.noise_shape import NoiseShape
from trialfuse.models.priors import scale_mixture
from trialfuse.models.regression import Regression
from trialfuse.models.rows import (
    Blocking,
    LeftOut,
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
from trialfuse.models.take_up import TakeUp, fit_take_up
from trialfuse.options import ModelOptions, SearchOptions
from trialfuse.outcomes.family import Family
from trialfuse.prior_choice import NormalPrior
from trialfuse.tables.limits import refuse_too_large, wide_factors
from trialfuse.tables.table import GIGABYTE, Dataset, Parts, Schema, Table

# The screen is dense, so its cost grows with the square of the coefficients that are candidates.
_MOST_REFINING_COEFFICIENTS = 800
_PILOT_CELLS = 2**23
_TYPICAL_PEOPLE = 400

Found = TypeVar("Found")


@dataclass(frozen=True)
class Problem:
    dataset: Dataset
    options: ModelOptions
    basis: Basis
    model: Model
    levels: Mapping[Purpose, LevelEffects] = field(default_factory=dict)  # by the table they fit
    refined: int | None = None  # the covariates with curves and interactions, if not all have them
    misfit: Misfit | None = None
    noise: NoiseShape | None = None  # if it weights the observational completions
    shifts: dict[int, float] = field(default_factory=dict)  # for `Space.shifted`
    # Covariates that every subset holds on other evidence, and the probability that each matters.
    held: dict[int, float] = field(default_factory=dict)
    _found: dict[str, Any] = field(default_factory=dict, init=False)  # `replace` starts afresh

    def once(self, name: str, find: Callable[[], Found]) -> Found:
        """A search that every kind of borrowing needs of these tables, made only the first time."""
        if name not in self._found:
            self._found[name] = find()
        return cast(Found, self._found[name])

    @cached_property
    def gaps(self) -> GapModel:
        return fit_gap_model(self.dataset, self.options.seed, list(self.basis.level_errors))

    @property
    def doubts_its_form(self) -> bool:
        """The textbook prior goes with the textbook model."""
        options = self.options
        return (
            isinstance(options, SearchOptions) and options.interactions and self.basis.standardized
        )

    @cached_property
    def typical_values(self) -> Floats:
        """(covariates, rows): of a few observational people, from the centre outwards so that the
        rows' order is no matter. Each gap has a plain value."""
        table = self.dataset.sample.sampled(_PILOT_CELLS // self.basis.width)
        order = np.argsort(self.basis.distances(table.values), kind="stable")
        return self.basis.filled(table.evenly(order, _TYPICAL_PEOPLE).values)

    def left_out(self, purpose: Purpose) -> LeftOut | None:
        return self.levels[purpose].left_out if purpose in self.levels else None

    def with_trial_levels(self) -> "Problem":
        """With the wide factors that only the trial has learned from its present rows."""
        basis, trial = self.basis, self.dataset.trial
        own = [place for place in basis.level_errors if place in basis.trial_only]
        if not own or trial is None:
            return self
        found = fit_level_effects(self.model.family.straight, basis, own, trial)
        return replace(self, basis=found.applied_to(basis), levels={**self.levels, "trial": found})

    def with_basis(self, basis: Basis) -> "Problem":
        model = _model(self.options, self.model.family, basis)
        return knowing(replace(self, basis=basis, model=model), **known(self, "gaps"))

    def model_of(self, family: Family) -> Model:
        return _model(self.options, family, self.basis)

    def with_family(self, family: Family) -> "Problem":
        """With more bends or fewer, and the same rows."""
        if family is self.model.family:
            return self
        model, regressions = self.model_of(family), known(self, "observational", "trial")
        kept = {name: regression.under(model) for name, regression in regressions.items()}
        return knowing(replace(self, model=model), **known(self, "gaps", "take_up"), **kept)

    @property
    def straight(self) -> "Problem":
        return self.with_family(self.model.family.straight)

    def informed(self, shifts: dict[int, float], misfit: Misfit | None) -> "Problem":
        kept = known(self, "gaps", "observational")
        return knowing(replace(self, shifts=shifts, misfit=misfit), **kept)

    @cached_property
    def take_up(self) -> TakeUp | None:
        """None if the trial's arms are the treatments that the model is of."""
        trial = self.dataset.trial
        if trial is None or "received" not in trial.extras or self.dataset.alone:
            return None
        return fit_take_up(self.model.family, self.basis, trial)

    def _blocking(self, purpose: Purpose) -> Blocking | None:
        if purpose == "observational":
            return self.noise.blocks if self.noise else None
        return partial(self.take_up.blocks, self.model.family) if self.take_up else None

    def regression_on(self, table: Table, purpose: Purpose) -> Regression:
        encoding = self.left_out(purpose), self._blocking(purpose)
        blocks = encode(table, self.basis, lambda: self.gaps, purpose, *encoding)
        rows = MemoryRows(tuple(blocks))
        return Regression(
            self.model, rows, self.model.family.start(table.outcome_columns, table.weights)
        )

    @cached_property
    def observational(self) -> Regression:
        dataset, gappy = self.dataset, self.dataset.rows_with_gaps
        copies = COMPLETIONS_GIVEN_OUTCOME if gappy else 1
        cells = (len(dataset.observational) + (copies - 1) * gappy) * self.basis.width
        if not dataset.stream and 8 * cells <= self.options.memory * GIGABYTE / 2:
            return self.regression_on(dataset.observational, "observational")
        parts = dataset.stream.parts if dataset.stream else SlicedTable(dataset.observational)
        people, sample = float(dataset.outcome_moments.totals[0]), dataset.sample
        size = min(len(sample), _PILOT_CELLS // self.basis.width // copies + 1)
        sample = sample.take(systematic_sample(sample.weights, size))
        sample = replace(sample, weights=np.full(size, people / size))
        pilot = self.regression_on(sample, "observational")
        gaps = self.gaps if gappy else None
        mixed = copies * people * gappy / dataset.counts["observational"].used
        encoding = self.left_out("observational"), self._blocking("observational")
        rows = StreamedRows(parts, self.basis, gaps, people, mixed, *encoding)
        return StreamedRegression(self.model, rows, pilot.origin, pilot, size)

    @cached_property
    def trial(self) -> Regression:
        assert self.dataset.trial is not None
        return self.regression_on(self.dataset.trial, "trial")

    @cached_property
    def pooled(self) -> Regression:
        rows = StackedRows(self.observational.rows, self.trial.rows)
        return Regression(self.model, rows, self.observational.origin)

    def space(self, unavailable: Collection[int] = (), learned: bool = True) -> Space:
        always = (*self.dataset.schema.always, *(self.held if learned else ()))
        idle = {place for found in self.levels.values() for place in found.idle} - set(always)
        space = search_space(self.basis, always, {*unavailable, *idle}, learned)
        return space.shifted(self.shifts) if learned else space


def _model(options: ModelOptions, family: Family, basis: Basis) -> Model:
    return Model(family, scale_mixture(options.prior, family, basis.kind_names))


def outcome_family(dataset: Dataset, normal_scale: float | None = None) -> Family:
    found = dataset.outcome_moments
    return dataset.schema.outcome.family(found.centres, found.spreads, normal_scale)


def _level_effects(dataset: Dataset, basis: Basis, family: Family) -> dict[Purpose, LevelEffects]:
    parts = dataset.stream.parts if dataset.stream else None
    tables: dict[Purpose, tuple[Table | None, Parts | None]] = {
        "observational": (dataset.observational, parts),
        "trial": (dataset.trial, None),
    }
    found = {}
    for purpose, (table, rest) in tables.items():
        own = [c for c in basis.level_errors if (c in basis.trial_only) == (purpose == "trial")]
        if own and table is not None:
            found[purpose] = fit_level_effects(family, basis, own, table, rest)
    return found


def _problem(
    dataset: Dataset,
    options: ModelOptions,
    curved: Collection[int],
    modifying: Collection[int],
    levels: Mapping[Purpose, LevelEffects] | None = None,
) -> Problem:
    normal_scale = options.prior.scale if isinstance(options.prior, NormalPrior) else None
    shrunk = isinstance(options, SearchOptions)  # one regression reports every level
    refuse_too_large(dataset.schema, shrunk)
    basis = build_basis(
        dataset,
        curved=curved,
        modifying=modifying,
        standardized=not normal_scale,
        shrunk=shrunk,
    )
    family = outcome_family(dataset, normal_scale)
    levels = _level_effects(dataset, basis, family) if levels is None else levels
    for found in levels.values():
        basis = with_expectations(found.applied_to(basis), dataset.trial)
    return Problem(dataset, options, basis, _model(options, family, basis), levels)


def _most_promising(linear: Problem) -> Ints:
    """The covariates that are always kept, then the others as a linear search ranks them."""
    space = linear.space()
    screen, state = centred_screen(linear.observational, space)
    odds = screen.log_odds(climb(screen, state)[0][None])[0]
    always = np.array(linear.dataset.schema.always, dtype=np.intp)
    return np.append(always, space.covariates[np.argsort(-odds, kind="stable")])


def _refining_coefficients(schema: Schema, options: SearchOptions) -> Ints:
    """(covariates,): about how many each one's curve and interaction would take."""
    levels = np.array([len(column.levels) for column in schema.covariates], dtype=np.intp)
    widths = np.maximum(levels - 1, 1)
    widths[wide_factors(schema)] = 1
    columns = options.splines * splines.WIDTH * (levels == 0)
    columns += options.interactions * (schema.arm_count - 1) * widths
    return columns * schema.outcome.family().predictors


def build_problem(dataset: Dataset, options: ModelOptions) -> Problem:
    """With search options, splines and interactions are candidates: for every covariate, or for
    as many of the most promising as can be afforded."""
    if not isinstance(options, SearchOptions) or not (options.splines or options.interactions):
        return _problem(dataset, options, (), ())
    costs, levels = _refining_coefficients(dataset.schema, options), None
    refined: Ints = np.arange(len(costs))
    if costs.sum() > _MOST_REFINING_COEFFICIENTS:
        linear = _problem(dataset, options, (), ())
        ranked, levels = _most_promising(linear), linear.levels
        refined = ranked[np.cumsum(costs[ranked]) <= _MOST_REFINING_COEFFICIENTS]
    problem = _problem(
        dataset,
        options,
        refined.tolist() if options.splines else (),
        refined.tolist() if options.interactions else (),
        levels,
    )
    return problem if levels is None else replace(problem, refined=len(refined))
