"""The trial's say in the model's form."""

import numpy as np

from trialfuse.arrays import Ints, Mask
from trialfuse.fusion.predictive import Draws, Predictive
from trialfuse.fusion.wald import excludes_zero
from trialfuse.models.bending import further_bends
from trialfuse.models.problem import Problem
from trialfuse.models.search.centring import centred_screen
from trialfuse.models.search.posterior import UNREPORTED_TOLERANCE, Search, laplace_search
from trialfuse.models.search.screen import Screen
from trialfuse.outcomes.bent import BentOdds, bent


def trial_screen(problem: Problem) -> tuple[Screen, Mask]:
    """Over all the covariates that the trial measured."""
    covariates = problem.dataset.schema.covariates
    lacking = [index for index, column in enumerate(covariates) if not column.in_trial]
    space = problem.space(lacking, learned=False)
    return problem.once("trial screen", lambda: centred_screen(problem.trial, space))


def with_trial_bends(problem: Problem, search: Search, boundary: Ints) -> tuple[Problem, Search]:
    """With the bends that only the trial asks for, and the observational search under them."""
    if bent(problem.model.family) is None:
        return problem, search
    screen, state = trial_screen(problem)
    columns = np.union1d(boundary, screen.space.columns(state[None]))[None]
    point = problem.trial.fit(columns, screen.fit(columns).means, tolerance=0.05).means
    # A bend that the larger table did not show is unlikely, even of a covariate that matters.
    bends = further_bends(problem, problem.trial, columns[0], point, matter=np.arange(0))
    if not (bends and (family := bent(problem.model.family, bends))):
        return problem, search
    problem = problem.with_family(family)
    regression, seed = problem.observational, problem.options.seed
    start = centred_screen(regression, search.space)
    return problem, laplace_search(regression, start, seed, UNREPORTED_TOLERANCE)


def effect_varies_by_cut(posterior: Predictive) -> bool:
    """Whether the arms' bend is clear of zero. A slight one, or one that only a table that may be
    biased shows, is not."""
    if not (isinstance(posterior, Draws) and isinstance(posterior.family, BentOdds)):
        return False
    places = np.flatnonzero(posterior.family.of_arms)
    return bool(len(places)) and excludes_zero(posterior.points[:, places])
