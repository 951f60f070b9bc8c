"""Predictions for the trial's people, each made without that person's outcome."""

from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral

import numpy as np

from trialfuse import progress
from trialfuse.analyses.search import analyse
from trialfuse.arrays import Floats, Ints
from trialfuse.errors import InputError
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.prediction import Predictor
from trialfuse.fusion.predictive import Predictive
from trialfuse.fusion.retrial import with_borrowing, with_trial
from trialfuse.options import Borrowing
from trialfuse.tables.table import Table

FOLDS, MOST_FOLDS = 5, 50
_MOST_PEOPLE = 10**9  # that NumPy can deal
_DRAWS = 256
_RIVALS: dict[str, Borrowing] = {"trial": "none", "pooled": "pooled"}


@dataclass(frozen=True)
class HeldOut:
    people: Table  # fold after fold; a row that counts several people may stand in several
    rows: Ints  # their places in the trial
    folds: Ints
    observed: Floats  # (outputs, rows)
    predicted: dict[str, Floats]  # by method, "fused" first: (arms, outputs, rows)

    def under_own_arm(self, method: str) -> Floats:
        """(outputs, rows)."""
        return self.predicted[method][self.people.arm, :, np.arange(len(self.people))].T


def deal(trial: Table, folds: int, seed: int) -> Floats:
    """(folds, rows): each row's weight in each fold. Arms are spread evenly, blind to outcomes.

    The people of a counted row are dealt at random. Equal parts would make each fold a copy of
    the rest, and every model would then be scored on what it had seen.
    """
    whole = np.all(trial.weights == np.round(trial.weights))
    left = (trial.weights if whole else np.ones(len(trial))).astype(np.int64)
    if trial.weights.sum() >= _MOST_PEOPLE:
        raise InputError(f"Cross-validation takes a table of under {_MOST_PEOPLE:,} people.")
    each, rng = trial.weights / left, np.random.default_rng(seed)
    sizes = np.bincount(trial.arm, left).astype(np.int64)
    if (smallest := sizes[sizes > 0].min()) < 2:
        raise InputError("Cross-validation needs at least two people in each arm of the trial.")
    folds = min(folds, smallest)
    dealt = np.zeros((folds, len(trial)))
    for arm in np.flatnonzero(sizes):
        rows = np.flatnonzero(trial.arm == arm)
        for fold in range(folds):
            taken = rng.multivariate_hypergeometric(left[rows], left[rows].sum() // (folds - fold))
            dealt[fold, rows] = taken
            left[rows] -= taken
    return dealt * each


def part_of(table: Table, weights: Floats) -> Table:
    return replace(table, weights=weights).take(weights > 0)


def _posteriors(analysis: Analysis) -> dict[str, Predictive]:
    found = {"fused": analysis.predictor.fused}
    if analysis.dataset.alone:
        return found
    for name, borrowing in _RIVALS.items():
        if borrowing != analysis.options.borrowing:
            found[name] = with_borrowing(analysis, borrowing).fusion.fused
    if all(analysis.dataset.counts["observational"].used_by_arm):
        found["observational"] = analysis.backend.observational
    return found


def _refitted(analysis: Analysis, trial: Table) -> Analysis:
    if not analysis.dataset.alone:
        return with_trial(analysis, trial)
    # The search saw the held-out outcomes, so it is made again.
    return analyse(replace(analysis.dataset, observational=trial, trial=trial), analysis.options)[0]


def hold_out(analysis: Analysis, folds: int) -> HeldOut:
    """Each fold is predicted from the other folds and the whole observational table."""
    if isinstance(folds, bool) or not isinstance(folds, Integral) or not 2 <= folds <= MOST_FOLDS:
        raise InputError(f"`folds` must be a whole number from 2 to {MOST_FOLDS}, not {folds!r}.")
    trial, schema = analysis.dataset.trial, analysis.dataset.schema
    assert trial is not None
    dealt, outputs = deal(trial, folds, analysis.options.seed), schema.outcome.outputs
    held = [part_of(trial, weights) for weights in dealt]
    parts: dict[str, list[Floats]] = {}
    for fold, people in enumerate(held):
        with progress.listening(None):
            rest = _refitted(analysis, part_of(trial, trial.weights - dealt[fold]))
            for name, posterior in _posteriors(rest).items():
                predictor = Predictor(posterior.thinned(_DRAWS), None, outputs)
                by_arm = [predictor.means(people, arm).T for arm in range(schema.arm_count)]
                parts.setdefault(name, []).append(np.stack(by_arm))
        progress.advance("Cross-validating", fold + 1, len(held))
    people, (places, rows) = reduce(Table.stack, held), np.nonzero(dealt)
    observed = analysis.anchoring.observed[:, rows]
    predicted = {name: np.concatenate(found, axis=2) for name, found in parts.items()}
    return HeldOut(people, rows, places, observed, predicted)
