"""Which bends a table asks for: score tests, with a new fit after each round of additions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import log

import numpy as np

from trialfuse.arrays import Floats, Ints, sigmoid
from trialfuse.caching import knowing
from trialfuse.engines.newton import plus_diagonal
from trialfuse.models.basis import MAIN, Basis
from trialfuse.models.likelihood import in_block, information_of, mixed, predictors
from trialfuse.models.problem import Problem
from trialfuse.models.products import Part
from trialfuse.models.regression import Regression
from trialfuse.models.residuals import Residuals
from trialfuse.models.rows import Block, MemoryRows
from trialfuse.models.score_tests import SLOPE, ScoreTests
from trialfuse.models.search.space import REFINEMENT_CHANCE
from trialfuse.models.streamed import StreamedRegression
from trialfuse.outcomes.bent import ARMS, CURVES, Bend, Bent, ByRow, bent, carried

_MOST_ROWS, _MOST_CELLS = 2**17, 2**24  # what more rows would show is under 1% of a deviation
_MOST_PARAMETERS, _ROWS_PER_PARAMETER = 48, 15  # of all the bends that one table adds
_CURVE_ODDS = 0.5  # of each curve against the one before
_ROUNDS, _MOST_TESTED = 8, 8
_WORTH_TESTING = 2.5  # standard deviations of a rough chi-squared above its mean
# A score test is a straight line through the present fit. Beside a strong bend, a far weaker one
# may be only that line's error, so it waits for the next fit.
_WITH_THE_BEST = 0.2


def some_rows(regression: Regression) -> MemoryRows:
    """Some of its blocks, whose weights count the people who were seen."""
    share = 1.0
    if isinstance(regression, StreamedRegression):
        share, regression = regression.pilot_size / regression.rows.count, regression.pilot
    assert isinstance(regression.rows, MemoryRows)
    blocks = regression.rows.blocks
    rows, cells = sum(len(b.weights) for b in blocks), sum(b.matrix.size for b in blocks)
    kept = blocks[:: 1 + max(rows // _MOST_ROWS, cells // _MOST_CELLS)]
    return MemoryRows(tuple(replace(b, weights=b.weights * min(share, 1.0)) for b in kept))


def candidate_bends(problem: Problem, matter: Ints, known: Sequence[Bend]) -> dict[Bend, float]:
    """With their prior log odds. A bend is one more refinement of the arms or of a covariate that
    does `matter`. Any other covariate is one choice among all. One that bends may take every curve,
    or else a covariate that goes with it would stand in for the curve that it lacks."""
    basis, schema = problem.basis, problem.dataset.schema
    found, odds = {}, log(REFINEMENT_CHANCE / (1 - REFINEMENT_CHANCE))
    if schema.treatment and basis.base_width > 1:
        found[Bend(schema.treatment.name, ARMS, tuple(range(1, basis.base_width)))] = odds
    bending, curved = {bend.covariate for bend in known}, set(basis.curved.tolist())
    mattering = {*matter.tolist(), *bending}
    for place, column in enumerate(schema.covariates):
        if place not in basis.level_errors:  # whose column holds the other rows' outcomes
            bend = Bend(column.name, place, tuple(basis.columns_of(Part(place)).tolist()))
            found[bend] = odds - (place not in mattering) * log(len(schema.covariates))
            for curve in (
                range(1, len(CURVES) if place in bending else 2) if place in curved else ()
            ):
                found[replace(bend, curve=curve)] = found[bend] + curve * log(_CURVE_ODDS)
    taken = {replace(bend, probability=0.0) for bend in known}
    return {bend: odds for bend, odds in found.items() if bend not in taken}


@dataclass(frozen=True)
class _Scored:
    """A fit's rows. One with gaps stands once for each completion, by its posterior share, which
    gives the right scores and overstates their variance."""

    family: Bent
    matrix: Floats  # the arms' codes and the main effects, in their places in the basis
    fitted: Floats  # the columns of the fit
    weights: Floats
    rows: ByRow

    @staticmethod
    def of(
        family: Bent, basis: Basis, blocks: Sequence[Block], columns: Ints, point: Floats
    ) -> "_Scored":
        plain = int(np.sum(basis.kinds <= MAIN))
        matrix, fitted = (
            np.hstack([b.matrix[at] for b in blocks]) for at in (slice(plain), columns)
        )
        outcome = np.hstack([block.outcome for block in blocks])
        eta = np.dstack([in_block(family, point, b.matrix[columns], b)[0] for b in blocks])
        rows = family.at(matrix).by_row(outcome, eta, point[:, : family.own_count])
        ends = np.cumsum([len(block.outcome) for block in blocks])
        values = np.split(rows.value, ends[:-1], axis=1)
        pairs = zip(blocks, values, strict=True)
        weights = np.hstack([mixed(family, *pair)[1].ravel() for pair in pairs])
        return _Scored(family, matrix, fitted, weights, family.for_tests(rows, fitted, weights))

    def promising(self, candidates: Sequence[Bend]) -> list[Bend]:
        """By a chi-squared that takes all rows as alike, and ignores the fitted terms."""
        weights, people = self.weights, self.weights.sum()
        scores = np.vstack([self.rows.score, self.family.shapes.T @ self.rows.own_score[0]])
        variance = plus_diagonal((scores * weights) @ scores.T / people, np.full(len(scores), 1e-9))
        scores = np.linalg.inv(np.linalg.cholesky(variance))[1:] @ scores * weights
        excess = {}
        for bend in candidates:
            z = bend.of(self.matrix)
            z -= (z @ weights / people)[:, None]
            parts = (z @ scores.T) ** 2 / (z**2 @ weights + 1.0)[:, None]
            excess[bend] = (parts.sum() - parts.size) / np.sqrt(2 * parts.size)
        hopeful = [bend for bend in candidates if excess[bend] > _WORTH_TESTING]
        return sorted(hopeful, key=excess.__getitem__, reverse=True)[:_MOST_TESTED]

    def tests(self, bends: Sequence[Bend]) -> ScoreTests:
        """Of their Γ, given all that was fitted and their own main effects."""
        family = replace(self.family, bends=(*self.family.bends, *bends)).at(self.matrix)
        matrix = np.vstack([self.fitted, self.matrix[[at for b in bends for at in b.columns]]])
        rows, weights = family.assembled(self.rows), self.weights
        assert rows.own_score is not None
        scores = np.vstack([rows.own_score[0], matrix * rows.score[0]])
        information = information_of(family, matrix[None], rows, weights)[0]
        new = np.arange(self.family.own_count, family.own_count)
        old = np.delete(np.arange(len(scores)), new)
        known = information[np.ix_(old, old)]
        known = plus_diagonal(known, 1e-6 + 1e-9 * np.diag(known))  # a column may stand twice
        sweep = np.eye(len(scores))[new]
        sweep[:, old] = -np.linalg.solve(known, information[np.ix_(old, new)]).T
        sweep *= family.repeated([b.scale / SLOPE for b in family.bends])[-len(new) :, None]
        rest = sweep @ scores
        moments = rest @ weights, sweep @ information @ sweep.T, (rest * weights) @ rest.T
        return ScoreTests(*(moment[None] for moment in moments))


def _chosen(found: _Scored, priors: dict[Bend, float], room: int) -> Iterator[tuple[Bend, float]]:
    """The bends that are likelier than not, each given those before, with their log odds."""
    sizes = {bend: len(bend.columns) * found.family.shapes.shape[1] for bend in priors}
    if not (tested := found.promising([bend for bend in priors if sizes[bend] <= room])):
        return
    tests, ends, least = found.tests(tested), np.cumsum([sizes[bend] for bend in tested]), 0.0
    left = {bend: slice(end - sizes[bend], end) for bend, end in zip(tested, ends, strict=True)}
    while left := {bend: term for bend, term in left.items() if sizes[bend] <= room}:
        odds = {b: priors[b] + float(tests.log_bayes_factors(at).min()) for b, at in left.items()}
        best = max(odds, key=odds.__getitem__)
        if not odds[best] > least:
            return
        yield best, odds[best]
        tests, room = tests.given(left.pop(best)), room - sizes[best]
        least = max(least, _WITH_THE_BEST * odds[best])


def further_bends(
    problem: Problem, regression: Regression, columns: Ints, point: Floats, matter: Ints
) -> list[Bend]:
    """Those that the regression's rows ask for, beyond the family's own. `point` (1, coordinates)
    fits the subset `columns`, and the covariates that `matter` are likelier to bend."""
    if (family := bent(problem.model.family)) is None:
        return []
    rows, known = some_rows(regression), len(family.bends)
    most = min(_MOST_PARAMETERS, int(rows.count) // _ROWS_PER_PARAMETER)
    for _ in range(_ROUNDS):
        priors = candidate_bends(problem, matter, family.bends)
        found = _Scored.of(family, problem.basis, rows.blocks, columns, point)
        room = most - (family.own_count - problem.model.family.own_count)
        more = [
            replace(bend, probability=float(sigmoid(np.array(odds))))
            for bend, odds in _chosen(found, priors, room)
        ]
        if not more:
            break
        before, family = family, replace(family, bends=(*family.bends, *more))
        mains = np.setdiff1d([at for bend in more for at in bend.columns], columns)
        columns = np.append(columns, mains)
        start = np.pad(carried(point, before, family), ((0, 0), (0, len(mains))))
        refit = Regression(regression.model, rows, regression.origin).under(
            problem.model_of(family)
        )
        point = refit.fit(columns[None], start, tolerance=0.05).means
    return list(family.bends[known:])


def dispersion_bends(problem: Problem, found: Residuals, matter: Ints) -> list[Bend]:
    """The covariates that do not `matter` to a count's or an amount's mean, but change its
    dispersion. They join the boundary; a quasi-likelihood has no use for them."""
    fitted, weights = found.matrix[found.columns], found.table.weights
    eta, own = predictors(found.family, found.point, fitted)
    scores = found.family.derivatives(found.table.outcome_columns, eta, own).own_score
    assert scores is not None
    scores, told = scores[0, :1], scores[0, :1] != 0  # an amount of zero says nothing of it
    scores = scores - told * (scores @ weights) / max(told[0] @ weights, 1.0)
    variances = told * np.average(scores[0] ** 2, weights=weights * told[0] + 1e-300)
    priors, chosen = candidate_bends(problem, matter, ()), list[Bend]()

    def roughly(bend: Bend) -> float:
        terms = bend.of(found.matrix) * scores
        return float(np.max(np.abs(terms @ weights) / np.sqrt(terms**2 @ weights + 1e-300)))

    def curves(covariates: list[int]) -> list[Floats]:
        lines = (bend for bend in priors if bend.covariate in covariates and not bend.curve)
        return [replace(b, curve=at).of(found.matrix) for b in lines for at in range(len(CURVES))]

    sizes = {bend: roughly(bend) for bend in priors if bend.covariate not in (ARMS, *matter)}
    left = sorted((b for b in sizes if sizes[b] > _WORTH_TESTING), key=lambda b: -sizes[b])
    # The dispersion may follow the mean or its covariates, for which no other should stand in.
    given = [fitted, eta[:, 0] ** 2, eta[:, 0] ** 3, *curves(found.leading(_MOST_TESTED).tolist())]
    for bend in left[:_MOST_TESTED]:
        if any(bend.covariate == each.covariate for each in chosen):
            continue
        matrix = np.vstack([*given, *curves([each.covariate for each in chosen])])
        rest = knowing(replace(found, matrix=matrix), scores=scores, curvatures=variances)
        tests = ScoreTests.of(rest, [bend.of(found.matrix)], np.arange(len(matrix)))
        if (odds := priors[bend] + tests.log_bayes_factors(slice(None)).min()) > 0:
            chosen.append(replace(bend, probability=float(sigmoid(np.array(odds)))))
    return chosen
