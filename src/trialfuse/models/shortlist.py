"""The products that are worth offering to the search.

All are ranked at once by their scores against the residuals. The best are then tested one after
another, given the fitted terms and each other, so that unequal noise admits nothing.
"""

from collections.abc import Iterator
from math import prod

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.models.basis import SPLINE
from trialfuse.models.forests import FEWEST_ROWS
from trialfuse.models.products import Part, Product
from trialfuse.models.residuals import Residuals
from trialfuse.models.score_tests import SLOPE, ScoreTests
from trialfuse.models.search.space import REFINEMENT_CHANCE

_CURVE_ODDS, _ARM_ODDS = 0.5, 0.25  # against a straight part; against a pair without the arms
_MOST_LEADING = 16  # covariates whose parts are tried with every curve
_MOST_PAIRED = 200  # covariates
_WIDEST_PART, _WIDEST_PRODUCT = 8, 48  # columns; coefficients
_MOST_ARMS = 5  # with more, the arms multiply only main effects
_MOST_TESTED = 32
_ROWS_FOR_RANKING = 2**12  # for the variances; scores are summed over all
# A step's cut lies on a fixed grid, so that it is nobody's value: per standard deviation, and how
# far out. Choosing it from the data is about as many tries as _DISTINCT_CUTS.
_CUTS, _CUT_RANGE, _DISTINCT_CUTS, _SAME_CUT = 256, 4.0, 30, 0.05
# Log posterior odds. The ranking ignores the fitted terms, which makes it understate them.
_WORTH_TESTING, _WORTH_OFFERING = -3.0, 0.0


def _arm_codes(found: Residuals) -> Floats:
    usable = np.count_nonzero(found.basis.arm_shares) > 1 and found.basis.base_width <= _MOST_ARMS
    return found.matrix[1 : found.basis.base_width if usable else 1]


def _steps(found: Residuals, covariate: int) -> Iterator[Part]:
    """Where the running sum of the scores strays farthest, and that of the scores by arm."""
    values = found.matrix[found.basis.columns_of(Part(covariate))[0]]
    cells = (np.clip(values + _CUT_RANGE, 0, 2 * _CUT_RANGE) * _CUTS).astype(np.intp)
    people = np.bincount(cells, found.table.weights)
    held = np.flatnonzero(people)
    above = 1 - np.cumsum(people[held]) / people.sum()
    room = np.minimum(above, 1 - above) * people.sum() > FEWEST_ROWS - 0.5
    for codes in (found.matrix[:1], _arm_codes(found)) if room.any() else ():
        total = np.zeros(len(held))
        for scores in (codes[:, None] * found.scores * found.table.weights).reshape(-1, len(cells)):
            running = np.cumsum(np.bincount(cells, scores)[held])
            total += (running - running[-1] * (1 - above)) ** 2
        if total.any():
            best = np.argmax(total * room / np.maximum(above * (1 - above), 1e-9))
            cut = (held[best] + held[best + 1] + 1) // 2 / _CUTS - _CUT_RANGE
            yield Part(covariate, cut=float(cut), above=round(float(above[best]), 2))


def _parts(found: Residuals) -> dict[Part, float]:
    """The parts to try, with their prior log odds against a straight one."""
    basis, bent = found.basis, float(np.log(_CURVE_ODDS))
    usable = np.setdiff1d(np.arange(len(basis.centres)), [*basis.trial_only, *basis.level_errors])
    if len(usable) > _MOST_PAIRED:  # those that were worth refining
        usable = np.intersect1d(usable, [*basis.modifying, *basis.curved])
    parts = {Part(each): 0.0 for each in usable.tolist()}
    parts = {part: 0.0 for part in parts if len(basis.columns_of(part)) <= _WIDEST_PART}
    parts |= {
        Part(each, spline=True): bent for each in np.intersect1d(usable, basis.curved).tolist()
    }
    known = [part for each in basis.products for part in each.parts if part.cut is not None]
    parts |= dict.fromkeys(known, bent)
    for covariate in np.intersect1d(found.leading(_MOST_LEADING), basis.curved).tolist():
        for step in _steps(found, covariate):
            cuts = [p.cut for p in parts if p.covariate == covariate and p.cut is not None]
            if all(abs(cut - (step.cut or 0.0)) > _SAME_CUT for cut in cuts):
                parts[step] = bent - np.log(_DISTINCT_CUTS)
    return parts


def _raw_gains(found: Residuals, code: Floats, left: Floats, right: Floats) -> Floats:
    """(left, right): the log Bayes factor of each product of two columns and `code`, alone."""
    total, weights = np.zeros((len(left), len(right))), found.table.weights
    few = slice(None, None, step := 1 + len(weights) // _ROWS_FOR_RANKING)
    left_squares, right_squares = left[:, few] ** 2, right[:, few] ** 2
    for score, curvature in zip(found.scores * found.unit, found.curvatures, strict=True):
        noise = weights * code**2 * (score**2 + curvature * found.unit**2) / 2
        scores = (left * (weights * code * score).astype(left.dtype)) @ right.T
        variances = (left_squares * (step * noise[few]).astype(left.dtype)) @ right_squares.T
        total += scores.astype(float) ** 2 / (variances + SLOPE**-2)
        total -= np.log1p(variances * SLOPE**2)
    return total / 2


def _prior_log_odds(found: Residuals, parts: dict[Part, float]) -> Floats:
    """(parts + 1, parts + 1). A product is one more refinement of a covariate that matters. Any
    other part is one choice among those that matter or, if it does not, among all."""
    members = found.leading(len(found.basis.centres))
    matter = np.isin([part.covariate for part in parts], members)
    choices = np.log(np.where(matter, len(members), len(found.basis.centres)))
    costs, spared = np.append(choices - list(parts.values()), 0.0), np.append(choices * matter, 0.0)
    return np.log(REFINEMENT_CHANCE) - np.add.outer(costs, costs) + np.maximum.outer(spared, spared)


def _curving(found: Residuals) -> list[int]:
    """The covariates whose splines are fitted, alone or in a product."""
    basis = found.basis
    alone = basis.owners[found.columns][basis.kinds[found.columns] == SPLINE]
    return [*alone, *(p.covariate for each in basis.products for p in each.parts if p.spline)]


def _ranked(found: Residuals) -> Iterator[Product]:
    """The products with some promise, the best first. The intercept is a last part, whose product
    with another is that one alone."""
    odds = _parts(found)
    parts, prior = [*odds, Part(-1)], _prior_log_odds(found, odds)
    blocks = [part.of(found.matrix[found.basis.columns_of(part)]) for part in odds]
    columns = np.concatenate([*blocks, found.matrix[:1]], dtype=np.float32)
    widths = np.array([*map(len, blocks), 1])
    owners, bends, steps = np.array([(p.covariate, p.bends, p.cut is not None) for p in parts]).T
    leading = np.isin(owners, [-1, *found.leading(_MOST_LEADING)]).repeat(widths)
    others, starts = ~leading & (bends == 0).repeat(widths), np.cumsum(widths) - widths

    # A covariate times itself is a square, which goes on curving where its spline runs straight.
    squares = np.diag(np.isin(owners, found.basis.curved) & (bends == 0))
    curving = np.isin(owners, _curving(found))

    priors, posteriors = np.stack([prior, prior]), []
    priors[1, :, :-1] += np.log(_ARM_ODDS)
    for by_arm, codes in enumerate([found.matrix[:1], _arm_codes(found)]):
        gains = np.zeros((len(columns), len(columns)))
        for code in codes:
            gains[leading] += _raw_gains(found, code, columns[leading], columns)
            gains[np.ix_(others, others)] += _raw_gains(found, code, *[columns[others]] * 2)
        gains[:, leading] = gains[leading].T
        gains = np.add.reduceat(np.add.reduceat(gains, starts), starts, axis=1)
        allowed = np.triu(np.not_equal.outer(owners, owners) | squares) & (gains != 0)
        allowed &= (
            np.outer(widths, widths) * len(codes) * found.family.predictors <= _WIDEST_PRODUCT
        )
        allowed[:, -1] &= (bends if by_arm else steps) == 1
        posterior = priors[by_arm] + gains
        # A fitted spline hides most of a step or a square from the ranking, so each is tested.
        posterior[steps == 1, -1] = posterior[squares & curving] = np.inf
        posteriors.append(np.where(allowed, posterior, -np.inf))
    posterior = np.array(posteriors)
    hopeful = np.argwhere(posterior > _WORTH_TESTING)
    ranking = np.argsort(-posterior[tuple(hopeful.T)], kind="stable")
    for by_arm, *two in hopeful[ranking[: _MOST_TESTED + np.isposinf(posterior).sum()]].tolist():
        named = sorted((parts[i] for i in two if owners[i] >= 0), key=lambda part: part.covariate)
        yield Product(tuple(named), bool(by_arm), float(priors[by_arm, *two]))


def shortlist(found: Residuals, room: int) -> list[Product]:
    """New products, of at most `room` coefficients in all."""
    basis = found.basis
    known = [(each.parts, each.by_arm) for each in basis.products]
    tested = [p for p in _ranked(found) if (p.parts, p.by_arm) not in known]
    if not tested:
        return []
    blocks = (each.of([found.matrix[at] for at in basis.factors_of(each)]) for each in tested)
    # The splines are given, fitted or not: a step has to do better than a curve.
    splines = (basis.kinds == SPLINE) & np.isin(basis.owners, found.leading(_MOST_LEADING))
    given = np.union1d(found.columns, np.flatnonzero(splines))
    tests = ScoreTests.of(found, blocks, given)
    ends = np.cumsum([0, *(prod(map(len, basis.factors_of(each))) for each in tested)]).tolist()
    left = dict(zip(tested, map(slice, ends, ends[1:]), strict=True))
    chosen = []
    while left:
        both = {p: p.log_odds + tests.log_bayes_factors(term) for p, term in left.items()}
        odds = {product: each.min() for product, each in both.items()}
        # The sandwich only admits: it counts a term's own misfit as noise, so it ranks badly.
        best = max(both, key=lambda p: (odds[p] >= _WORTH_OFFERING, both[p][0]))
        term = left.pop(best)
        room -= (term.stop - term.start) * found.family.predictors
        if odds[best] < _WORTH_OFFERING or room < 0:
            break
        chosen.append(best)
        tests = tests.given(term)
        left = {product: left[product] for product in left if odds[product] > _WORTH_TESTING}
    return chosen
