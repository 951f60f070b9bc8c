"""Predictions for the trial's people, each made without that person's outcome."""

import numpy as np

from trialfuse import progress
from trialfuse.analyses.folds import Folds, mean_predictor
from trialfuse.arrays import Floats
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.predictive import Predictive
from trialfuse.fusion.retrial import with_borrowing
from trialfuse.options import Borrowing

_RIVALS: dict[str, Borrowing] = {"trial": "none", "pooled": "pooled"}


def _posteriors(analysis: Analysis) -> dict[str, Predictive]:
    found = {"fused": analysis.predictor.fused}
    if analysis.dataset.alone:
        return found
    for name, borrowing in _RIVALS.items():
        if borrowing != analysis.options.borrowing:
            found[name] = with_borrowing(analysis, borrowing).predictor.fused
    if all(analysis.dataset.counts["observational"].used_by_arm):
        found["observational"] = analysis.backend.observational
    return found


def hold_out(folds: Folds) -> dict[str, Floats]:
    """By method, "fused" first: (outputs, rows of the folds' scores), under each person's own arm.
    Each fold is predicted from the other folds and the whole observational table."""
    people, schema, every = folds.scores.trial, folds.analysis.dataset.schema, range(len(folds))
    found: dict[str, Floats] = {}
    for fold in every:
        with progress.listening(None):
            posteriors = _posteriors(folds.learned_from([at for at in every if at != fold]))
        for name, posterior in posteriors.items():
            predicted = found.setdefault(name, np.empty(folds.scores.observed.shape))
            means = mean_predictor(posterior, schema)
            for arm in range(schema.arm_count):
                rows = (folds.fold == fold) & (people.arm == arm)
                predicted[:, rows] = means(people.take(rows), arm)
        progress.advance("Cross-validating", fold + 1, len(folds))
    return found
