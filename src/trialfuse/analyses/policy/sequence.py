"""Each fold's predictions from the observational table and the folds before it alone.

Were later folds used too, each fold's outcomes would shape the others' rules, and the errors of
their values would not be independent. In sequence they are a martingale's (Luedtke and van der
Laan 2016).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trialfuse import progress
from trialfuse.analyses.folds import Folds, mean_predictor
from trialfuse.arrays import Floats, Mask
from trialfuse.errors import InputError
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.hypotheses import LEARNING, prior_weights
from trialfuse.fusion.predictive import Predictive
from trialfuse.tables.table import Schema, Table

_MOST_PEOPLE = 4000  # place a budget's cutoff to within a share of 0.008


def typical_people(analysis: Analysis) -> Table:
    """Those by whose covariates a budget is filled and a tree is grown. No outcome or arm picks
    them. They are weighted to whom the trial represents, and add up to no more than its people."""
    trial = analysis.dataset.randomized
    weights = trial.represented
    people = analysis.dataset.counts["trial"].people or trial.weights.sum()
    weights = (
        weights * min(people, _MOST_PEOPLE if len(trial) > _MOST_PEOPLE else np.inf) / weights.sum()
    )
    # However many a person represents, the rule for small cells counts them once.
    shares = np.minimum(trial.headcounts / weights, 1.0)
    trial = replace(trial, weights=weights, extras={**trial.extras, "share": shares})
    if len(trial) <= _MOST_PEOPLE:
        return trial
    return trial.evenly(trial.shuffled_order(analysis.options.seed), _MOST_PEOPLE).as_sample(people)


@dataclass(frozen=True)
class Step:
    """One model, and the people on whom its rule is scored."""

    rows: Mask  # of the scores
    own: Floats  # (arms, those rows): its predictions
    typical: Floats  # (arms, typical people): the same model's

    @staticmethod
    def of(predict: Callable[[Table], Floats], folds: Folds, rows: Mask, typical: Table) -> "Step":
        both = predict(folds.scores.trial.take(rows).stack(typical))
        return Step(rows, *np.split(both, [rows.sum()], axis=1))


def _by_arm(posterior: Predictive, schema: Schema, people: Table) -> Floats:
    weights, arms = schema.outcome.scores, range(schema.arm_count)
    assert weights is not None
    means = mean_predictor(posterior, schema)
    return np.array([weights @ means(people, arm) for arm in arms])


def _before(folds: Folds, fold: int) -> Predictive | None:
    analysis = folds.analysis
    if fold:
        try:
            return folds.learned_from(list(range(fold))).predictor.fused
        except InputError:  # too few outcomes so far
            return None
    if analysis.dataset.alone or not prior_weights(analysis.options)[LEARNING].any():
        return None
    has_every_arm = all(analysis.dataset.counts["observational"].used_by_arm)
    return analysis.backend.observational if has_every_arm else None


def learn_in_sequence(folds: Folds, typical: Table) -> list[Step]:
    """A fold before which nothing is known of some arm has no step."""
    schema, steps = folds.analysis.dataset.schema, []
    for fold in range(len(folds)):
        with progress.listening(None):
            posterior, rows = _before(folds, fold), folds.fold == fold
        if posterior is not None:
            steps.append(Step.of(partial(_by_arm, posterior, schema), folds, rows, typical))
        progress.advance("Learning the policy fold by fold", fold + 1, len(folds))
    if not steps:
        raise InputError("The trial has too few outcomes in some arm to value a policy.")
    return steps
