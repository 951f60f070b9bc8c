"""From the additive problem to one that fits: first products, then a remainder."""

from dataclasses import replace
from itertools import compress
from math import copysign

from trialfuse.arrays import Mask
from trialfuse.models.boosting import learn_remainder
from trialfuse.models.misfit import misfit_variances
from trialfuse.models.problem import Problem
from trialfuse.models.products import Product
from trialfuse.models.residuals import residuals_of
from trialfuse.models.search.centring import centred_screen
from trialfuse.models.search.screen import Screen
from trialfuse.models.shortlist import shortlist
from trialfuse.options import SearchOptions

_ROUNDS = 4  # each sees what the noise of the one before hid
_MOST_COEFFICIENTS, _ROWS_PER_COEFFICIENT = 200, 25  # of all products together
_PLAIN, _CERTAIN = 3.5, 50.0  # log odds

Start = tuple[Screen, Mask]


def _start(problem: Problem) -> Start:
    space = problem.space(unavailable=problem.basis.trial_only.tolist())
    return centred_screen(problem.observational, space)


def _settled(products: tuple[Product, ...], start: Start) -> tuple[Product, ...]:
    """With those that are plainly in, or out, fixed so. Steps, curves and their products can
    stand in for each other in so many ways that chains over them would not mix."""
    screen, state = start
    odds = screen.log_odds(state[None])[0, len(state) - len(products) :].tolist()
    return tuple(
        replace(product, log_odds=copysign(_CERTAIN, each)) if abs(each) > _PLAIN else product
        for product, each in zip(products, odds, strict=True)
    )


def flexible_problem(additive: Problem) -> tuple[Problem, Start]:
    """The problem with what its observational rows call for, and its `centred_screen`. Additive
    rows pay only for a look at their residuals."""
    options, (screen, state) = additive.options, _start(additive)
    # The textbook prior goes with the textbook model.
    if not (
        isinstance(options, SearchOptions) and options.interactions and additive.basis.standardized
    ):
        return additive, (screen, state)
    problem, columns = additive, screen.space.columns(state[None])
    found = residuals_of(additive, columns[0], screen.fit(columns).means)
    most = min(_MOST_COEFFICIENTS, int(found.table.weights.sum()) // _ROWS_PER_COEFFICIENT)
    for _ in range(_ROUNDS):
        basis = problem.basis
        room = most - (basis.width - additive.basis.width) * found.family.predictors
        if not (products := shortlist(found, room)):
            break
        problem = problem.with_basis(replace(basis, products=(*basis.products, *products)))
        found = found.with_products(problem)
    remainder = learn_remainder(found, options.learner)
    if not (remainder or problem.basis.products):
        return additive, (screen, state)

    basis = replace(problem.basis, remainder=remainder)
    information = found.matrix[: basis.base_width] ** 2 @ (found.curvatures * found.table.weights).T
    del found, vars(additive)["observational"]  # a large table has room for one matrix only
    problem = problem.with_basis(basis)
    screen, state = _start(problem)
    products = _settled(basis.products, (screen, state))
    chosen = compress(products, state[len(state) - len(products) :])
    misfit = misfit_variances(list(chosen), remainder, information.mean(axis=1))
    screen = replace(screen, space=replace(screen.space, products=products))
    return problem.with_basis(replace(basis, products=products), misfit), (screen, state)
