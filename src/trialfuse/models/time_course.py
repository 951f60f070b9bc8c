"""How a table's hazard ratios change with time: all fade together, or some drift on their own."""

from dataclasses import dataclass, replace
from math import log
from typing import NamedTuple

import numpy as np

from trialfuse.arrays import Floats, Ints, logsumexp, sigmoid
from trialfuse.engines.newton import plus_diagonal
from trialfuse.models.bending import candidate_bends, some_rows
from trialfuse.models.likelihood import in_block, mixed
from trialfuse.models.problem import Problem
from trialfuse.models.regression import Regression
from trialfuse.models.rows import MemoryRows
from trialfuse.models.search.space import REFINEMENT_CHANCE
from trialfuse.outcomes.bent import ARMS, Bend, bends_of, carried
from trialfuse.outcomes.drift import DRIFT_SCALE, drifting
from trialfuse.outcomes.family import Family
from trialfuse.outcomes.frailty import FrailHazards
from trialfuse.outcomes.hazards import Hazards

_FRAILTIES = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0)  # variances, all as likely
_NEAR_ENOUGH = 1.0  # a last Newton step's gain, which the evidence then takes from the expansion
_MOST_COLUMNS = 12  # that drift, over all causes; each has up to six parameters


class _Form(NamedTuple):
    family: Hazards
    point: Floats  # (1, coordinates)
    height: float  # the log of its evidence times its prior odds


@dataclass(frozen=True)
class _Climb:
    problem: Problem
    rows: MemoryRows
    columns: Ints  # of the best subset
    matter: Ints  # its covariates

    def fitted(self, family: Hazards, near: _Form, log_odds: float = 0.0) -> _Form:
        regression = Regression(self.problem.model, self.rows, self.problem.observational.origin)
        start = carried(near.point, near.family, family)
        fit = regression.under(self.problem.model_of(family)).fit(
            self.columns[None], start, _NEAR_ENOUGH
        )
        return _Form(family, fit.means, float(fit.log_evidence[0]) + log_odds)

    def with_frailty(self, best: _Form) -> _Form:
        """With each cause's likeliest frailty, where one is likelier than none. The climb ends when
        the evidence falls, so proportional hazards pay for one more fit."""
        prior = log(REFINEMENT_CHANCE / (1 - REFINEMENT_CHANCE) / len(_FRAILTIES))
        chosen = [0.0] * best.family.causes
        for cause in range(len(chosen)):
            tried, path = chosen.copy(), [best]
            for tried[cause] in _FRAILTIES:
                family = FrailHazards.like(best.family, variances=tuple(tried))
                if not (found := self.fitted(family, path[-1])).height > path[-1].height:
                    break
                path.append(found)
            if prior + logsumexp(np.array([each.height for each in path])) > best.height:
                best, chosen[cause] = path[-1], _FRAILTIES[len(path) - 2]
        return best

    def _rough_evidences(self, form: _Form, bends: list[Bend]) -> Floats:
        """Log Bayes factors from the scores of the baseline's cosines, which are Schoenfeld's
        residuals once z multiplies them (Grambsch and Therneau 1994). All rows count as alike."""
        family, causes, orders = form.family, form.family.causes, len(form.family.knots)
        pulls = squares = sizes = np.zeros(1)
        for block in self.rows.blocks:
            eta, own, _ = in_block(family, form.point, block.matrix[self.columns], block)
            found = family.at(block.matrix).derivatives(block.outcome, eta, own)
            assert found.own_score is not None
            weights = mixed(family, block, found.value)[1].ravel()
            shapes = found.own_score[0, : family.straight.own_count].reshape(
                causes, -1, len(weights)
            )
            scores = np.vstack([found.score[0], *shapes[:, :orders]])
            z, weighted = np.vstack([bend.of(block.matrix) for bend in bends]), scores * weights
            pulls, squares = pulls + z @ weighted.T, squares + weighted @ scores.T
            sizes = sizes + np.stack([z @ weights, (z * z) @ weights]) / self.rows.count
        # Less their regression on the predictors' scores, and in prior deviations.
        inner = plus_diagonal(squares[:causes, :causes], np.full(causes, 1e-9))
        sweep = np.vstack(
            [-np.linalg.solve(inner, squares[:causes, causes:]), np.eye(causes * orders)]
        )
        sweep *= np.tile(DRIFT_SCALE / np.arange(1, orders + 1), causes)
        values, axes = np.linalg.eigh(sweep.T @ squares @ sweep)
        gains = 1 + np.maximum(np.outer(sizes[1] - sizes[0] ** 2, values), 0.0)
        by_column = ((pulls @ sweep @ axes) ** 2 / gains - np.log(gains)).sum(axis=1) / 2
        return np.add.reduceat(by_column, np.cumsum([0, *(len(b.columns) for b in bends[:-1])]))

    def with_drifts(self, best: _Form) -> _Form:
        """Adds the most promising bend while a fit finds it likelier than not."""
        trial_only, log_odds = self.problem.basis.trial_only.tolist(), 0.0
        while best.family.knots:
            known = bends_of(best.family)
            room = _MOST_COLUMNS // best.family.causes - sum(len(bend.columns) for bend in known)
            curved = {bend.covariate for bend in known}
            priors = {
                bend: odds
                for bend, odds in candidate_bends(self.problem, self.matter, known).items()
                if bend.covariate not in (ARMS, *trial_only)
                and 0 < len(bend.columns) <= room
                and (bend.covariate in curved or not bend.curve)
            }
            if not priors:
                break
            rough = self._rough_evidences(best, list(priors)) + list(priors.values())
            if not rough.max() > 0:
                break
            bend = list(priors)[int(rough.argmax())]
            log_odds += priors[bend]
            found = self.fitted(drifting(best.family, [*known, bend]), best, log_odds)
            if not found.height > best.height:
                break
            bend = replace(bend, probability=float(sigmoid(np.array(found.height - best.height))))
            best = found._replace(family=drifting(best.family, [*known, bend]))
        return best


def with_time_course(
    problem: Problem, columns: Ints, point: Floats, matter: Ints
) -> tuple[Family, Floats]:
    """The family with the frailty and the drifts that the observational rows ask for, and its fit.
    `point` (1, coordinates) fits the subset `columns`, whose covariates `matter`."""
    if not isinstance(family := problem.model.family, Hazards) or family.normal_scale:
        return family, point
    climb = _Climb(problem, some_rows(problem.observational), columns, matter)
    plain = climb.fitted(family, _Form(family, point, 0.0))
    best = climb.with_drifts(frail := climb.with_frailty(plain))
    if frail is not plain and best is not frail:  # the frailty may only have stood in for a drift
        best = max(climb.with_drifts(plain), best, key=lambda form: form.height)
    return best.family, best.point
