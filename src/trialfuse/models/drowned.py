"""Terms whose slopes a long tail drowns.

A quasi-likelihood judges a term by the mean alone, and a few huge outcomes can hide even a strong
one. The typical outcome still shows it. Left out, its slope would be taken for zero, and the limits
of predictions would lack its error.
"""

from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats, Mask, sigmoid
from trialfuse.caching import knowing, known
from trialfuse.models.bending import some_rows
from trialfuse.models.flexible import Start, best_fit, room_for_products, start_of
from trialfuse.models.problem import Problem
from trialfuse.models.regression import Regression
from trialfuse.models.residuals import residuals_of
from trialfuse.models.search.centring import centred_screen
from trialfuse.models.search.screen import Screen
from trialfuse.models.shortlist import shortlist
from trialfuse.outcomes.family import LogLinked
from trialfuse.outcomes.quasi import for_typical_outcomes, worth_of

_LONG_TAILED = 0.75  # the worth above which there is too little to gain for a second search
_PLAIN = 3.5  # log odds
_MOVES_THE_MEAN = np.log(9.0)  # the prior log odds, for what moves the typical outcome


def _typical_start(problem: Problem, family: LogLinked, start: Start) -> Start:
    sample, rows = problem.dataset.sample, some_rows(problem.observational)
    origin, (columns, point) = family.start(sample.outcome_columns, sample.weights), best_fit(start)
    point = np.hstack(
        [origin[None, : family.own_count], point[:, start[0].model.family.own_count :]]
    )
    regression = Regression(problem.model_of(family), rows, origin)
    near = columns, regression.fit(columns[None], point, tolerance=0.1).means
    return centred_screen(regression, start[0].space, near)


def _with_products(problem: Problem, typical: Start) -> Problem:
    basis = problem.basis
    same_rows = knowing(replace(problem, model=typical[0].model), **known(problem, "gaps"))
    found = residuals_of(same_rows, *best_fit(typical))
    if not (products := shortlist(found, room_for_products(found))):
        return problem
    del found, vars(problem)["observational"]  # a large table has room for one matrix only
    return problem.with_basis(replace(basis, products=(*basis.products, *products)))


def _agreement(of_means: Screen, typical: Screen, state: Mask) -> Floats:
    """(terms,): the log likelihood ratio of the mean's having a term's typical slopes, against
    its having none."""
    space, found = of_means.space, np.zeros(len(state))
    ours, theirs = (each.fit(space.columns(state[None])) for each in (of_means, typical))
    covariance = np.linalg.inv(ours.precisions[0])
    for term in np.flatnonzero(state).tolist():
        at, there = (
            np.isin(fit.coordinates[0], screen.model.coefficients_of(space.columns_of_terms[term]))
            for fit, screen in ((ours, of_means), (theirs, typical))
        )
        slopes = theirs.means[0, there]
        pull = np.linalg.solve(covariance[np.ix_(at, at)], ours.means[0, at] - slopes / 2)
        found[term] = slopes @ pull
    return found


def with_drowned(problem: Problem, start: Start) -> tuple[Problem, Start]:
    """With the terms that likelier than not move the typical outcome, and the mean with it. Every
    subset holds such a main effect, and any other term gets those odds."""
    family = problem.model.family
    if not (isinstance(family, LogLinked) and worth_of(family) < _LONG_TAILED):
        return problem, start
    family = for_typical_outcomes(family)
    typical = _typical_start(problem, family, start)
    if problem.doubts_its_form and (wider := _with_products(problem, typical)) is not problem:
        problem, start = wider, start_of(wider)
        typical = _typical_start(problem, family, start)
    (screen, seen), space = typical, start[0].space
    ours, theirs = (each.log_odds(seen[None])[0] for each in (start[0], screen))
    odds = np.minimum(theirs, _MOVES_THE_MEAN + _agreement(start[0], screen, seen))
    held, shifts = {}, dict(problem.shifts)
    for term in np.flatnonzero(seen & (odds > 0) & (ours < _PLAIN)).tolist():
        if term < space.main_count:
            held[int(space.covariates[term])] = float(sigmoid(np.maximum(ours, odds))[term])
        elif odds[term] > ours[term]:
            column = int(space.columns_of_terms[term][0])
            shifts[column] = shifts.get(column, 0.0) + float(odds[term] - ours[term])
    if not held and shifts == problem.shifts:
        return problem, start
    same_rows = known(problem, "gaps", "observational")
    problem = knowing(replace(problem, held=held, shifts=shifts), **same_rows)
    return problem, start_of(problem, best_fit(start))
