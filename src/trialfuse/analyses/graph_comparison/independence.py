"""Tests of conditional independence between columns of any type.

Both columns are regressed on the given ones, and the mean product of their residuals is tested: the
generalised covariance measure (Shah and Peters 2020). It holds if either regression is right.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from trialfuse.arrays import Floats, Mask
from trialfuse.models import splines

FEWEST_ROWS = 50
_ROWS_PER_TERM, _MOST_TERMS = 10, 150
_MOST_LEVELS = 20  # of a tested factor, the commonest


@dataclass(frozen=True)
class Variable:
    """One column, ready for regressions."""

    terms: Floats  # (terms, rows): a number's normal score, or each level's indicator
    bends: Floats  # (terms, rows): what a curve in the number adds
    known: Mask
    cells: Floats | None  # (rows,): the values, if they are few enough to stratify by


@dataclass(frozen=True)
class Dependence:
    correlation: float  # of the residuals; for a factor, the level with the strongest evidence
    p_value: float
    complete: float  # the share of people without a gap in any of the columns


def variable(values: Floats, weights: Floats, unordered: bool) -> Variable:
    """Numbers become normal scores, so that no outlier decides a test."""
    from scipy.special import ndtri

    known = ~np.isnan(values)
    distinct, places = np.unique(values[known], return_inverse=True)
    counts, none = np.bincount(places, weights[known]), np.empty((0, len(values)))
    indicators = none
    if few := unordered or len(distinct) <= 7:
        commonest = distinct[np.argsort(-counts, kind="stable")]
        indicators = 1.0 * (values == commonest[:, None])
    if unordered or len(distinct) <= 2:
        terms = 1.0 * (values == distinct[1:, None]) if len(distinct) <= 2 else indicators
        return Variable(terms, none, known, values)
    scores = np.zeros((1, len(values)))
    scores[0, known] = ndtri((np.cumsum(counts) - counts / 2) / counts.sum())[places]
    if few:
        return Variable(scores, indicators[2:], known, values)
    grid = splines.quantile_grid(scores[0, known], weights[known])
    curve = scores**2 if grid is None else splines.fit_splines([grid]).columns(scores)
    # Columns often add up in their own units, where the scores of skewed ones do not.
    own_units = np.where(known, values - distinct.mean(), 0.0) / np.ptp(distinct)
    return Variable(scores, np.vstack([curve, own_units]), known, None)


def _terms(given: Sequence[Variable], rows: Mask, people: float) -> Floats | None:
    """The richest that the rows allow: strata, or else lines, curves and products of pairs."""
    room = min(people / _ROWS_PER_TERM, _MOST_TERMS)
    cells = [each.cells[rows] for each in given if each.cells is not None]
    if given and len(cells) == len(given):
        strata = np.zeros(len(cells[0]), dtype=np.intp)
        for values in cells:
            distinct, places = np.unique(values, return_inverse=True)
            strata = np.unique(strata * len(distinct) + places, return_inverse=True)[1]
        if strata.max() < room:
            return 1.0 * (strata == np.arange(strata.max() + 1)[:, None])
    lines = [each.terms[:, rows] for each in given]
    terms = [np.ones((1, rows.sum())), *lines]
    if sum(map(len, terms)) > room:
        return None
    if sum(map(len, terms)) + sum(len(each.bends) for each in given) <= room:
        terms += [each.bends[:, rows] for each in given]
    pairs = list(combinations(lines, 2))
    if sum(map(len, terms)) + sum(len(a) * len(b) for a, b in pairs) <= room:
        terms += [(a[:, None] * b).reshape(-1, rows.sum()) for a, b in pairs]
    return np.vstack(terms)


def _strongest(first: Floats, second: Floats, weights: Floats, freedom: float) -> tuple[float, ...]:
    """The correlation and p-value of two sets of residuals, corrected for their number."""
    shares = weights / weights.sum()
    products = first * shares @ second.T
    if_alike = np.outer(first**2 @ shares, second**2 @ shares)
    # Where events are few the products understate their own variance.
    variances = np.maximum(first**2 * shares @ second.T**2 - products**2, if_alike)
    z = np.abs(products) * np.sqrt(freedom / variances)
    best = z.argmax()
    chance = z.size * math.erfc(z.flat[best] / math.sqrt(2))
    return float(products.flat[best] / np.sqrt(if_alike.flat[best])), min(chance, 1.0)


def _on_rows(
    firsts: Mapping[str, Variable],
    second: Variable,
    given: Sequence[Variable],
    weights: Floats,
    rows: Mask,
) -> Iterator[tuple[str, Dependence]]:
    people, complete = weights[rows], float(weights @ rows / weights.sum())
    if people.sum() < FEWEST_ROWS or (terms := _terms(given, rows, people.sum())) is None:
        return
    sizes, axes = np.linalg.eigh(terms * people @ terms.T)
    kept = sizes > 1e-11 * sizes[-1]
    basis = (axes[:, kept] / np.sqrt(sizes[kept])).T @ terms
    weighted = basis * people

    def residuals(column: Variable) -> Floats:
        values = column.terms[:_MOST_LEVELS, rows]
        left = values - values @ weighted.T @ basis
        return left[left**2 @ people > 1e-8 * people.sum()]  # the others are fixed by `given`

    later = residuals(second)
    for name, first in firsts.items():
        if len(later) and len(earlier := residuals(first)):
            correlation, chance = _strongest(earlier, later, people, people.sum() - len(basis))
            yield name, Dependence(correlation, chance, complete)


def dependences(
    firsts: Mapping[str, Variable], second: Variable, given: Sequence[Variable], weights: Floats
) -> dict[str, Dependence]:
    """Each of `firsts` against `second`, on the rows that have all the columns. One is left out if
    those are too few, or if `given` fixes either column."""
    rows = np.all([each.known for each in (second, *given)], axis=0)
    whole = {name: first for name, first in firsts.items() if first.known[rows].all()}
    found = dict(_on_rows(whole, second, given, weights, rows)) if whole else {}
    for name in firsts.keys() - whole.keys():
        first = firsts[name]
        found.update(_on_rows({name: first}, second, given, weights, rows & first.known))
    return found
