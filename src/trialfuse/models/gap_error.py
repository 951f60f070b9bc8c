"""What the model for gaps gets wrong in one regression, and what is left in doubt.

A regression's posterior is shifted against that error. The variance that this adds goes to the
posterior, and to the observational table's estimate of an effect. The error is found by hiding more
values if the noise has a shape of its own (`remasking`), and otherwise by a tilt (`joint_fit`).
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.models.gap_fitting import (
    LINKS_IN_A_SEARCH,
    affordable,
    people_for,
    some_people,
    weightiest,
    with_shape,
)
from trialfuse.models.joint_fit import JointFit
from trialfuse.models.likelihood import lost_information
from trialfuse.models.noise_shape import Pilot
from trialfuse.models.problem import Problem
from trialfuse.models.remasking import remasked

_LINKS = 40  # a coefficient's variance needs its own covariate's link
_FINEST = 4  # times the completions; with the usual ones, their noise adds a fifth to a variance
_PEOPLE_FOR_A_VARIANCE = 1500


def _excess(precision: Floats, covariance: Floats) -> Floats:
    """A root of what a `covariance` has over that of a `precision`, in the directions in which it
    has more. Its further coordinates are passed over."""
    root, size = np.linalg.cholesky(precision), len(precision)
    ratios, axes = np.linalg.eigh(root.T @ covariance[:size, :size] @ root)
    return np.linalg.solve(root.T, axes * np.sqrt(np.maximum(ratios - 1, 0)))


def _doubt_by_tilt(problem: Problem, columns: Ints, point: Floats) -> Floats:
    """The root of `gap_doubt`, found among a few people. The gaps' own part falls with all the
    rows, and their model's with those that a tilt would be fitted to."""
    table = some_people(problem, _PEOPLE_FOR_A_VARIANCE)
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
    if not len(covariates := weightiest(problem, columns, point)):
        return root
    tilt = problem.gaps.tilt or problem.gaps.unfitted_tilt(covariates, LINKS_IN_A_SEARCH)
    covariance = JointFit(problem, columns, fixed, tilt, table, fineness=1).first_covariance
    learned = min(everyone, affordable(problem, tilt))
    return np.hstack([root, _excess(precision, covariance) * np.sqrt(few / learned)])


def gap_doubt(problem: Problem, columns: Ints, point: Floats) -> tuple[Pilot, Floats]:
    """The fit `point` of the subset `columns`, or one near it. Then a root of the covariance that
    gaps add to that fit, over that of complete rows."""
    if problem.noise and problem.noise.remasked:
        return problem.noise.pilot, problem.noise.remasked.doubt
    pilot = Pilot(problem.model.family, problem.basis, columns, point[None])
    return pilot, _doubt_by_tilt(problem, columns, point)


@dataclass(frozen=True)
class GapError:
    """In the coordinates of the regression's points."""

    shift: Floats
    root: Floats  # of the covariance that is added

    def added_to(self, draws: Floats, seed: int) -> Floats:
        noise = np.random.default_rng(seed).standard_normal(draws.shape)
        return draws + self.shift + (noise - noise.mean(axis=(0, 1))) @ self.root.T


def gap_error(problem: Problem, columns: Ints, point: Floats) -> GapError | None:
    """For the regression on `columns`, whose posterior mean is `point`. None if the noise has no
    shape of its own, and no covariate of one column has many gaps."""
    if not problem.dataset.rows_with_gaps:
        return None
    pilot = Pilot(problem.model.family, problem.basis, columns, point[None])
    shaped = with_shape(problem, pilot, problem.observational)
    if noise := shaped.noise:
        found = remasked(shaped, noise, table := people_for(shaped, noise.pilot))
        fixed = problem.regression_on(table, "observational").fit(columns[None], point[None])
        shift = (noise.pilot.point - fixed.means)[0] + found.shift
        total = found.without_gaps + found.doubt @ found.doubt.T
        return GapError(shift, _excess(fixed.precisions[0], total))
    if not len(covariates := weightiest(problem, columns, point)):
        return None
    tilt = problem.gaps.unfitted_tilt(covariates, _LINKS)
    table = some_people(problem, most := affordable(problem, tilt))
    fixed = problem.regression_on(table, "observational").fit(columns[None], point[None])
    fit = JointFit(problem, columns, fixed, tilt, table, min(most // len(table), _FINEST))
    mode, covariance = fit.mode() or (fit.start, fit.first_covariance)
    return GapError(mode[: len(point)] - fixed.means[0], _excess(fixed.precisions[0], covariance))
