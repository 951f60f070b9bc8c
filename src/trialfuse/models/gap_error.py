"""What the model for gaps gets wrong, and what is left in doubt.

A search keeps a tilt of that model (`joint_fit`), and holds its terms against the noise's own shape
(`noise_shape`). One regression's posterior gets the tilt's shift. The variance that the tilt adds
goes to that posterior, and to the observational table's estimate of an effect.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.caching import knowing
from trialfuse.missing.model import COMPLETIONS_GIVEN_OUTCOME
from trialfuse.missing.tails import FEWEST_GAPS, skewed_with_gaps
from trialfuse.missing.tilt import Tilt
from trialfuse.models.basis import MAIN
from trialfuse.models.bending import some_rows
from trialfuse.models.flexible import Start, flexible_problem, no_richer_than, start_of
from trialfuse.models.joint_fit import BLANK_COMPLETIONS, JointFit
from trialfuse.models.likelihood import lost_information
from trialfuse.models.noise_shape import NoiseShape, fit_noise_shape
from trialfuse.models.problem import Problem
from trialfuse.models.regression import Regression
from trialfuse.models.search.centring import centred_screen
from trialfuse.models.search.screen import Screen
from trialfuse.outcomes.bent import bends_of
from trialfuse.tables.table import Table

# These bound the cost to a few seconds. A coefficient's variance needs its own covariate's link.
_MOST_CELLS, _MOST_COVARIATES, _LINKS_IN_A_SEARCH, _LINKS = 2**26, 4, 6, 40
_FINEST = 4  # times the completions; with the usual ones, their noise adds a fifth to a variance
_PEOPLE_FOR_A_VARIANCE = 1500


def _affordable(problem: Problem, tilt: Tilt) -> int:
    """The people that a tilt can be fitted to."""
    cells = (len(tilt.slopes) + 2 * len(problem.basis.centres)) * BLANK_COMPLETIONS
    cells += (len(tilt.slopes) + 2 * problem.basis.width) * COMPLETIONS_GIVEN_OUTCOME
    return _MOST_CELLS // cells + 1


def _people(problem: Problem, most: int) -> Table:
    """A row for each person or for at `most` so many, whatever the order of the rows."""
    table = problem.dataset.sample
    people, order = (
        float(table.weights.sum()),
        np.lexsort([*table.values, table.arm, table.outcome]),
    )
    return table.evenly(order, min(max(round(people), len(table)), most)).as_sample(people)


def _weightiest(problem: Problem, columns: Ints, point: Floats) -> Ints:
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
    if not problem.dataset.rows_with_gaps:
        return np.zeros(0, np.intp)
    gaps, table = problem.gaps, problem.dataset.sample
    return np.flatnonzero(skewed_with_gaps(gaps.joint.coding, table, gaps.in_observational))


def _fitted_tilt(problem: Problem, screen: Screen, state: Mask) -> Tilt | None:
    columns = screen.space.columns(state[None])
    fixed = screen.fit(columns)
    covariates = _weightiest(problem, columns[0], fixed.means[0])
    if not np.isin(covariates, _skewed(problem)).any():
        return None
    tilt = problem.gaps.unfitted_tilt(covariates, _LINKS_IN_A_SEARCH)
    table = _people(problem, _affordable(problem, tilt))
    fit = JointFit(problem, columns[0], fixed, tilt, table, fineness=1)
    found = fit.mode() if fit.is_worth_it() else None
    return replace(tilt, slopes=found[0][fit.size :]) if found else None


def _with_tilt(problem: Problem, tilt: Tilt | None) -> Problem:
    return knowing(replace(problem), gaps=replace(problem.gaps, tilt=tilt))


def _tilted(problem: Problem) -> Problem:
    """With the tilt that suits the best straight terms. A curve or a modifier then has to earn
    its place from what no distribution of the gaps explains."""
    if not len(_skewed(problem)):
        return problem
    mains = np.flatnonzero(problem.basis.kinds <= MAIN)
    straight = problem.with_basis(problem.basis.narrowed(mains)[0])
    return _with_tilt(problem, _fitted_tilt(straight, *start_of(straight)))


def _is_refined(problem: Problem, start: Start) -> bool:
    screen, state = start
    terms = (screen.space.kinds[state] > MAIN).any()
    return bool(terms or problem.basis.remainder or bends_of(problem.model.family))


def _noise_shape(problem: Problem, start: Start) -> NoiseShape | None:
    (screen, state), regression = start, problem.observational
    columns = screen.space.columns(state[None])
    sample = Regression(problem.model, some_rows(regression), regression.origin)
    return fit_noise_shape(sample, problem.basis, columns[0], screen.fit(columns).means)


def flexible_with_gaps(additive: Problem) -> tuple[Problem, Start]:
    """The `flexible_problem`, less what only makes up for a wrong model of the gaps."""
    problem, start = flexible_problem(additive := _tilted(additive))
    if not (problem.dataset.rows_with_gaps and _is_refined(problem, start)):
        return problem, start
    if noise := _noise_shape(problem, start):
        del problem  # a large table has room for one matrix only
        imputed = knowing(replace(additive, noise=noise), gaps=additive.gaps)
        problem, start = no_richer_than(additive, *flexible_problem(imputed))
    if not (problem.gaps.tilt and _is_refined(problem, start)):
        return problem, start
    # The tilt gives back what it took of the terms that did earn a place.
    problem = _with_tilt(problem, _fitted_tilt(problem, *start))
    return problem, centred_screen(problem.observational, start[0].space)


def _excess(precision: Floats, covariance: Floats) -> Floats:
    """A root of what a `covariance` has over that of a `precision`, in the directions in which it
    has more. Its further coordinates are passed over."""
    root, size = np.linalg.cholesky(precision), len(precision)
    ratios, axes = np.linalg.eigh(root.T @ covariance[:size, :size] @ root)
    return np.linalg.solve(root.T, axes * np.sqrt(np.maximum(ratios - 1, 0)))


def gap_doubt(problem: Problem, columns: Ints, point: Floats) -> Floats:
    """A root of the covariance that gaps add to the fit `point` of the subset `columns`, over that
    of complete rows. It is found among a few people. The gaps' own part falls with all the rows,
    and their model's with those that a tilt would be fitted to."""
    table = _people(problem, _PEOPLE_FOR_A_VARIANCE)
    regression, few = problem.regression_on(table, "observational"), table.weights.sum()
    fixed, everyone = (
        regression.fit(columns[None], point[None], 0.05),
        problem.observational.rows.count,
    )
    lost = regression.rows.total(
        partial(lost_information, problem.model.family, columns, fixed.means[0])
    )
    precision = fixed.precisions[0]
    root = _excess(precision + lost, np.linalg.inv(precision)) * np.sqrt(few / everyone)
    if not len(covariates := _weightiest(problem, columns, point)):
        return root
    tilt = problem.gaps.tilt or problem.gaps.unfitted_tilt(covariates, _LINKS_IN_A_SEARCH)
    covariance = JointFit(problem, columns, fixed, tilt, table, fineness=1).first_covariance
    learned = min(everyone, _affordable(problem, tilt))
    return np.hstack([root, _excess(precision, covariance) * np.sqrt(few / learned)])


@dataclass(frozen=True)
class GapError:
    """In the coordinates of the regression's points."""

    shift: Floats
    root: Floats  # of the covariance that is added

    def added_to(self, draws: Floats, seed: int) -> Floats:
        noise = np.random.default_rng(seed).standard_normal(draws.shape)
        return draws + self.shift + (noise - noise.mean(axis=(0, 1))) @ self.root.T


def gap_error(problem: Problem, columns: Ints, point: Floats) -> GapError | None:
    """For the regression on `columns`, whose posterior mean is `point`. None if no covariate of
    one column has many gaps."""
    if not problem.dataset.rows_with_gaps:
        return None
    if not len(covariates := _weightiest(problem, columns, point)):
        return None
    tilt = problem.gaps.unfitted_tilt(covariates, _LINKS)
    table = _people(problem, most := _affordable(problem, tilt))
    fixed = problem.regression_on(table, "observational").fit(columns[None], point[None])
    fit = JointFit(problem, columns, fixed, tilt, table, min(most // len(table), _FINEST))
    mode, covariance = fit.mode() or (fit.start, fit.first_covariance)
    return GapError(mode[: len(point)] - fixed.means[0], _excess(fixed.precisions[0], covariance))
