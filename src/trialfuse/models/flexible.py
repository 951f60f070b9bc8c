"""From the additive problem to one that fits: first products, then a remainder."""

from dataclasses import replace
from math import copysign

from trialfuse.arrays import Mask
from trialfuse.models.boosting import learn_remainder
from trialfuse.models.problem import Problem
from trialfuse.models.residuals import Residuals, learning_sample, residuals_of
from trialfuse.models.search.centring import centred_screen
from trialfuse.models.search.screen import Screen
from trialfuse.models.shortlist import shortlist
from trialfuse.options import SearchOptions
from trialfuse.tables.table import Table

_ROUNDS = 4  # each sees what the noise of the one before hid
_MOST_COEFFICIENTS, _ROWS_PER_COEFFICIENT = 200, 25  # of all products together
_PLAIN, _CERTAIN = 3.5, 50.0  # log odds

Start = tuple[Screen, Mask]


def _start(problem: Problem, sample: Table | None = None) -> Start:
    rows = (
        problem.observational if sample is None else problem.regression_on(sample, "observational")
    )
    return centred_screen(rows, problem.space(unavailable=problem.basis.trial_only.tolist()))


def _residuals(problem: Problem, start: Start, sample: Table) -> Residuals:
    screen, state = start
    columns = screen.space.columns(state[None])
    return residuals_of(problem, sample, columns[0], screen.fit(columns).means)


def _settled(problem: Problem, start: Start) -> tuple[Problem, Start]:
    """With the products that are plainly in, or out, fixed so. Steps, curves and their products
    can stand in for each other in so many ways that chains over them would not mix."""
    (screen, state), products = start, problem.basis.products
    odds = screen.log_odds(state[None])[0, len(state) - len(products) :].tolist()
    products = tuple(
        replace(product, log_odds=copysign(_CERTAIN, each)) if abs(each) > _PLAIN else product
        for product, each in zip(products, odds, strict=True)
    )
    screen = replace(screen, space=replace(screen.space, products=products))
    return problem.with_basis(replace(problem.basis, products=products)), (screen, state)


def flexible_problem(problem: Problem) -> tuple[Problem, Start]:
    """The problem with what its observational rows call for, and its `centred_screen`. Additive
    rows pay only for a look at their residuals."""
    options, start = problem.options, _start(problem)
    if not (isinstance(options, SearchOptions) and options.interactions):
        return problem, start
    if not problem.basis.standardized:  # the textbook prior goes with the textbook model
        return problem, start
    additive, sample, predictors = (
        problem,
        learning_sample(problem),
        problem.model.family.predictors,
    )
    part = (
        None if sample is problem.dataset.observational and not problem.dataset.stream else sample
    )
    found = _residuals(problem, start, sample)
    most = min(_MOST_COEFFICIENTS, int(sample.weights.sum()) // _ROWS_PER_COEFFICIENT)
    for _ in range(_ROUNDS):
        basis = problem.basis
        room = most - (basis.width - additive.basis.width) * predictors
        if not (products := shortlist(found, predictors, room)):
            break
        problem = problem.with_basis(replace(basis, products=(*basis.products, *products)))
        start = _start(problem, part)
        found = _residuals(problem, start, sample)
    if remainder := learn_remainder(found, options.learner):
        problem = problem.with_basis(replace(problem.basis, remainder=remainder))
    if problem is additive:
        return problem, start
    return _settled(problem, _start(problem) if remainder or part else start)
