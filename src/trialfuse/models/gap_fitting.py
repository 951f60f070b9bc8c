"""A search's model of the gaps, mended so that no term has to make up for it.

Noise that is not normal gets its own shape (`noise_shape`), and the fit a shift against the bias
that is left (`remasking`). Other outcomes get a tilt of the covariates' distribution (`joint_fit`).
"""

from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.caching import knowing
from trialfuse.missing.model import COMPLETIONS_GIVEN_OUTCOME, WIDE_COMPLETIONS
from trialfuse.missing.tails import FEWEST_GAPS, skewed_with_gaps
from trialfuse.missing.tilt import Tilt
from trialfuse.models.basis import MAIN
from trialfuse.models.bending import some_rows
from trialfuse.models.flexible import (
    Start,
    best_fit,
    capped_start,
    flexible_problem,
    for_means,
    recentred,
    start_of,
)
from trialfuse.models.joint_fit import BLANK_COMPLETIONS, JointFit
from trialfuse.models.noise_law import has_noise
from trialfuse.models.noise_shape import NoiseShape, Pilot, fit_noise_shape, has_normal_noise
from trialfuse.models.problem import Problem
from trialfuse.models.regression import Regression
from trialfuse.models.remasking import remasked
from trialfuse.outcomes.bent import bends_of
from trialfuse.outcomes.continuous import Linear
from trialfuse.tables.table import Table

# These bound the cost to a few seconds.
_MOST_CELLS, _MOST_COVARIATES, LINKS_IN_A_SEARCH = 2**26, 4, 6
_SHAPE_ROWS, _SHAPE_CELLS = 2**16, 2**24
_PILOT_CELLS = 2**23


def affordable(problem: Problem, tilt: Tilt) -> int:
    """The people that a tilt can be fitted to."""
    cells = (len(tilt.slopes) + 2 * len(problem.basis.centres)) * BLANK_COMPLETIONS
    cells += (len(tilt.slopes) + 2 * problem.basis.width) * COMPLETIONS_GIVEN_OUTCOME
    return _MOST_CELLS // cells + 1


def some_people(problem: Problem, most: int) -> Table:
    """A row for each person or for at `most` so many, whatever the order of the rows."""
    table = problem.dataset.sample
    people, order = (
        float(table.weights.sum()),
        np.lexsort([*table.values, table.arm, table.outcome]),
    )
    return table.evenly(order, min(max(round(people), len(table)), most)).as_sample(people)


def weightiest(problem: Problem, columns: Ints, point: Floats) -> Ints:
    """The numbers and two-level factors whose gaps hide most of the linear predictor."""
    basis, table = problem.basis, problem.dataset.sample
    slopes = point[problem.model.family.own_count :].reshape(len(columns), -1)
    hidden = np.zeros(len(table.values))
    for covariate, values in enumerate(table.values):
        main = (basis.owners[columns] == covariate) & (basis.kinds[columns] == MAIN)
        share = np.average(gaps := np.isnan(values), weights=table.weights)
        if main.sum() == 1 and covariate not in basis.level_errors and FEWEST_GAPS <= share < 1:
            spread = values[~gaps].var() > 0 if basis.standardized else values[~gaps].var()
            hidden[covariate] = share * spread * np.sum(slopes[main] ** 2)
    return np.argsort(-hidden, kind="stable")[: min(np.count_nonzero(hidden), _MOST_COVARIATES)]


def _skewed(problem: Problem) -> Ints:
    gaps, table = problem.gaps, problem.dataset.sample
    return np.flatnonzero(skewed_with_gaps(gaps.joint.coding, table, gaps.in_observational))


def _with_gaps(
    problem: Problem, noise: NoiseShape | None = None, tilt: Tilt | None = None
) -> Problem:
    gaps = replace(problem.gaps, tilt=tilt, wide=bool(noise))
    return knowing(replace(problem, noise=noise), gaps=gaps)


def _best(problem: Problem, start: Start) -> Pilot:
    return Pilot(problem.model.family, problem.basis, *best_fit(start))


def people_for(problem: Problem, pilot: Pilot) -> Table:
    """Those whom a noise's shape is learned from."""
    cells = pilot.basis.width * WIDE_COMPLETIONS
    return some_people(problem, min(_SHAPE_ROWS, _SHAPE_CELLS // cells))


def with_shape(problem: Problem, pilot: Pilot, rows: Regression) -> Problem:
    """With the noise's shape around a fit of these `rows`, or with none if that noise is normal."""
    if not has_noise(pilot.family) or (
        isinstance(pilot.family.straight, Linear) and has_normal_noise(some_rows(rows), pilot)
    ):
        return _with_gaps(problem) if problem.noise else problem
    plain = knowing(replace(problem, noise=None), gaps=replace(problem.gaps, tilt=None, wide=True))
    plain = plain.with_basis((pilot := pilot.narrowed()).basis)
    regression = plain.regression_on(people_for(plain, pilot), "observational")
    return _with_gaps(problem, fit_noise_shape(regression, pilot))


def _fitted_tilt(problem: Problem, pilot: Pilot) -> Tilt | None:
    covariates = weightiest(problem, pilot.columns, pilot.point[0])
    if not np.isin(covariates, _skewed(problem)).any():
        return None
    tilt = problem.gaps.unfitted_tilt(covariates, LINKS_IN_A_SEARCH)
    table = some_people(problem, affordable(problem, tilt))
    fixed = problem.regression_on(table, "observational").fit(
        pilot.columns[None], pilot.point, 0.05
    )
    fit = JointFit(problem, pilot.columns, fixed, tilt, table, fineness=1)
    found = fit.mode() if fit.is_worth_it() else None
    return replace(tilt, slopes=found[0][fit.size :]) if found else None


def _tilted(problem: Problem) -> Problem:
    """With the tilt that suits the best straight terms. A curve or a modifier then has to earn
    its place from what no distribution of the gaps explains."""
    if problem.noise or not len(_skewed(problem)):
        return problem
    mains = np.flatnonzero(problem.basis.kinds <= MAIN)
    straight = problem.with_basis(problem.basis.narrowed(mains)[0])
    tilt = _fitted_tilt(straight, _best(straight, start_of(straight)))
    return _with_gaps(problem, tilt=tilt) if tilt else problem


def _first_pilot(problem: Problem) -> tuple[Pilot, Regression]:
    """The best subset's fit to the table or, if that costs much, to a few of its people."""
    most = _PILOT_CELLS // (problem.basis.width * COMPLETIONS_GIVEN_OUTCOME)
    if len(problem.dataset.observational) > most or problem.dataset.stream:
        rows = problem.regression_on(some_people(problem, most), "observational")
    else:
        rows = problem.observational
    return _best(problem, start_of(problem, capped_start(problem), rows)), rows


def _is_refined(problem: Problem, start: Start) -> bool:
    screen, state = start
    terms = (screen.space.kinds[state] > MAIN).any()
    return bool(terms or problem.basis.remainder or bends_of(problem.model.family))


def flexible_with_gaps(additive: Problem) -> tuple[Problem, Start]:
    """The `flexible_problem`, less what only makes up for a wrong model of the gaps."""
    additive = for_means(additive)
    if not additive.dataset.rows_with_gaps:
        return flexible_problem(additive)
    near = None
    if has_noise(additive.model.family):
        pilot, rows = _first_pilot(additive)
        additive, near = with_shape(additive, pilot, rows), (pilot.columns, pilot.point)
        del rows
        additive = for_means(additive.straight)  # gaps had explained part of its long tail
    problem, start = flexible_problem(additive := _tilted(additive), near)
    del additive  # a large table has room for one matrix only
    # The shape or the tilt gives back what it took of the terms that did earn a place.
    mended = with_shape(problem, pilot := _best(problem, start), problem.observational)
    if noise := mended.noise:
        found = remasked(mended, noise, people_for(mended, noise.pilot))
        mended = _with_gaps(mended, replace(noise, remasked=found))
    elif problem.noise or (problem.gaps.tilt and _is_refined(problem, start)):
        mended = _with_gaps(mended, tilt=_fitted_tilt(mended, pilot))
    if mended is problem:
        return problem, start
    del problem
    return recentred(mended, (pilot.columns, pilot.point))
