"""From the additive problem to one that fits: first products, then a remainder, then bends."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from math import copysign

import numpy as np

from trialfuse.arrays import Mask
from trialfuse.models.basis import INTERACTION, MAIN, PRODUCT, SPLINE
from trialfuse.models.bending import dispersion_bends, further_bends
from trialfuse.models.boosting import learn_remainder
from trialfuse.models.equal_differences import are_equal, equal_differences
from trialfuse.models.likelihood import predictors
from trialfuse.models.misfit import Misfit, unseen_variances
from trialfuse.models.problem import Problem
from trialfuse.models.regression import Regression
from trialfuse.models.residuals import Residuals, residuals_of
from trialfuse.models.score_tests import overstatement
from trialfuse.models.search.centring import Near, centred_screen
from trialfuse.models.search.climb import climb
from trialfuse.models.search.screen import Screen
from trialfuse.models.shortlist import shortlist
from trialfuse.models.time_course import with_time_course
from trialfuse.options import SearchOptions
from trialfuse.outcomes.bent import Bend, Bent, BentLinear, bends_of, bent
from trialfuse.outcomes.family import LogLinked
from trialfuse.outcomes.quasi import left_out, quasi

_ROUNDS = 4  # each sees what the noise of the one before hid
_MOST_COEFFICIENTS, _ROWS_PER_COEFFICIENT = 200, 25  # of all products together
_PLAIN, _CERTAIN = 3.5, 50.0  # log odds
_MOST_DISCOUNTED, _CAPPED_ROWS = 20, 2048

Start = tuple[Screen, Mask]


def start_of(problem: Problem, near: Near | None = None, rows: Regression | None = None) -> Start:
    """The `centred_screen` of the observational table, or of some `rows` of it, over the covariates
    that it has."""
    space = problem.space(unavailable=problem.basis.trial_only.tolist())
    return centred_screen(rows or problem.observational, space, near)


def best_fit(start: Start) -> Near:
    screen, state = start
    columns = screen.space.columns(state[None])
    return columns[0], screen.fit(columns).means


def capped_start(problem: Problem) -> Near | None:
    """With gaps, a fit in which the largest counts or amounts are capped. A climb from no
    covariates can end at a mode that is all about one huge outcome, which its gap would explain."""
    if not (isinstance(problem.model.family, LogLinked) and problem.dataset.rows_with_gaps):
        return None
    table = problem.dataset.sample.sampled(_CAPPED_ROWS)
    if not len(some := table.outcome[table.outcome > 0]):
        return None
    capped = replace(table, outcome=table.outcome.clip(max=np.quantile(some, 0.99, method="lower")))
    return best_fit(start_of(problem, rows=problem.regression_on(capped, "observational")))


def _height(start: Start) -> float:
    return float(start[0].log_posterior(start[1][None])[0])


def _residuals(problem: Problem, start: Start) -> Residuals:
    return residuals_of(problem, *best_fit(start))


def _discounts(found: Residuals, start: Start) -> dict[int, float]:
    """For each plausible modifier, the evidence that is only unequal noise."""
    (screen, state), space = start, start[0].space
    modifiers = (space.kinds == INTERACTION) & space.allowed(state[None])[0]
    terms = np.flatnonzero(modifiers & (screen.log_odds(state[None])[0] > -1.0))
    columns = [space.columns_of_terms[term] for term in terms[:_MOST_DISCOUNTED]]
    return {int(each[0]): -overstatement(found, each) for each in columns}


def _settled(start: Start) -> dict[int, float]:
    """Products that are plainly in, or out, are fixed so. Steps, curves and their products can
    stand in for each other in so many ways that chains over them would not mix."""
    (screen, state), space = start, start[0].space
    odds = screen.log_odds(state[None])[0]
    terms = np.flatnonzero((space.kinds >= PRODUCT) & (np.abs(odds) > _PLAIN))
    return {int(space.columns_of_terms[t][0]): copysign(_CERTAIN, odds[t]) for t in terms}


def _informed(
    problem: Problem, start: Start, shifts: dict[int, float], misfit: Misfit | None
) -> tuple[Problem, Start]:
    screen = replace(start[0], space=start[0].space.shifted(shifts))
    state = climb(screen, start[1])[0] if any(shifts.values()) else start[1]
    return problem.informed(shifts, misfit), (screen, state)


def _misfit(problem: Problem, start: Start) -> Misfit | None:
    (screen, state), basis = start, problem.basis
    chosen = list(compress(screen.space.products, state[screen.space.kinds >= PRODUCT]))
    if not (chosen or basis.remainder):
        return None
    curves = int(state[screen.space.kinds == SPLINE].sum())
    places = problem.model.coefficients_of(np.arange(basis.base_width))
    information = np.diagonal(screen.whole.information[0])[places].reshape(basis.base_width, -1)
    return Misfit(unseen_variances(chosen, curves, information))


def recentred(problem: Problem, near: Near) -> tuple[Problem, Start]:
    """After its rows have been weighted anew, which may unsettle a product."""
    kinds = problem.basis.kinds
    kept = {column: odds for column, odds in problem.shifts.items() if kinds[column] < PRODUCT}
    start = start_of(problem := problem.informed({}, problem.misfit), near)
    return _informed(problem, start, kept | _settled(start), problem.misfit)


def room_for_products(found: Residuals) -> int:
    """The coefficients that further products may take."""
    most = min(_MOST_COEFFICIENTS, int(found.table.weights.sum()) // _ROWS_PER_COEFFICIENT)
    return most - int(np.sum(found.basis.product_of >= 0)) * found.family.predictors


def _with_learned_terms(additive: Problem, near: Near | None = None) -> tuple[Problem, Start]:
    options, start = additive.options, start_of(additive, near)
    if not additive.doubts_its_form:
        return additive, start
    assert isinstance(options, SearchOptions)
    problem, found = additive, _residuals(additive, start)
    for _ in range(_ROUNDS):
        basis = problem.basis
        if not (products := shortlist(found, room_for_products(found))):
            break
        problem = problem.with_basis(replace(basis, products=(*basis.products, *products)))
        found = found.with_products(problem)
    if equal := equal_differences(found, options.learner is not None):
        tried = problem.with_basis(replace(problem.basis, remainder=equal))
        without = _height(start if problem is additive else start_of(problem))
        if _height(other := start_of(tried)) > without and are_equal(tried.basis, *other):
            problem, start, found = tried, other, _residuals(tried, other)
        del tried
    remainder = learn_remainder(found, options.learner) or problem.basis.remainder
    shifts = _discounts(found, start)
    if remainder or problem.basis.products:
        near = found.columns, found.point
        del found, vars(additive)["observational"]  # a large table has room for one matrix only
        problem = problem.with_basis(replace(problem.basis, remainder=remainder))
        start = start_of(problem, near)
        shifts |= _settled(start)
    return _informed(problem, start, shifts, _misfit(problem, start))


def _without_weights(found: Residuals, family: Bent, unweighted: Screen) -> tuple[Residuals, bool]:
    """A weighted fit's residuals with all rows alike, and whether the weights moved it farther
    than chance does: by a chi-squared of under one for each column (Hausman 1978)."""
    own, slopes = np.hsplit(unweighted.fit(found.columns[None]).means, [family.base.own_count])
    weighted = found.point[:, family.own_count :]
    found = replace(found, family=family.base, point=np.hstack([own, weighted]))
    moves = (weighted - slopes)[0] @ found.matrix[found.columns] / found.unit
    return found, bool(found.table.weights @ moves**2 > len(found.columns))


def _with_bends(
    straight: Problem, family: Bent, unweighted: Screen, options: SearchOptions
) -> tuple[Problem, Start]:
    """`unweighted` is the `straight` problem's screen."""
    problem = straight.with_family(family).informed({}, straight.misfit)
    found = _residuals(problem, start := start_of(problem))
    discounts = _discounts(found, start)
    if options.interactions and isinstance(family, BentLinear):
        # Weights draw a form that is not exact towards the quiet people, though the noisy ones'
        # errors count as much. So what the weighted fit misses is learned without weights.
        found, drawn = _without_weights(found, family, unweighted)
        if drawn and (remainder := learn_remainder(found, options.learner)):
            del found
            problem = problem.with_basis(replace(problem.basis, remainder=remainder))
            start = start_of(problem)
    misfit = problem.misfit or _misfit(problem, start)
    return _informed(problem, start, discounts | _settled(start), misfit)


def for_means(problem: Problem) -> Problem:
    """A count or an amount under its quasi-likelihood."""
    if not isinstance(family := problem.model.family, LogLinked) or family.normal_scale:
        return problem
    mains = problem.basis.narrowed(np.flatnonzero(problem.basis.kinds <= MAIN))[0]
    found = _residuals(pilot := problem.with_basis(mains), start_of(pilot, capped_start(pilot)))
    rows, matrix = (found.table.outcome_columns, found.table.weights), found.matrix[found.columns]
    eta, own = predictors(family, found.point, matrix)
    mixtures = bool(problem.dataset.rows_with_gaps or problem.take_up)
    eta = left_out(family, *rows, eta, own, matrix)
    return problem.with_family(quasi(family, *rows, eta, own, mixtures))


def all_bends(problem: Problem, start: Start) -> Sequence[Bend]:
    """Of a `flexible_problem`: what changes the outcome's spread or cuts."""
    if not (isinstance(problem.model.family, LogLinked) and problem.doubts_its_form):
        return bends_of(problem.model.family)
    found = _residuals(problem, start)
    matter = np.flatnonzero(problem.basis.covariates_in(found.columns[None])[0])
    return dispersion_bends(problem, found, matter)


def flexible_problem(additive: Problem, near: Near | None = None) -> tuple[Problem, Start]:
    """The problem with what its observational rows call for, and its `centred_screen`. Additive
    rows of equal noise pay only for a look at their residuals."""
    options, (problem, (screen, state)) = additive.options, _with_learned_terms(additive, near)
    if not (isinstance(options, SearchOptions) and (options.interactions or options.splines)):
        return problem, (screen, state)
    columns = screen.space.columns(state[None])
    matter = np.flatnonzero(problem.basis.covariates_in(columns)[0])
    point = screen.fit(columns).means
    # Terms that are left out act as a frailty or a drift does, so those are judged after them. They
    # are then learned again, since some only made up for the wrong form.
    timed, at = with_time_course(problem, columns[0], point, matter)
    if timed is not problem.model.family:
        plain = columns[0, columns[0] < additive.basis.width]
        at = at[:, : timed.own_count + len(plain) * timed.predictors]
        return _with_learned_terms(additive.with_family(timed), (plain, at))
    bends = further_bends(problem, problem.observational, columns[0], point, matter)
    if not (bends and (family := bent(problem.model.family, bends))):
        return problem, (screen, state)
    return _with_bends(problem, family, screen, options)
