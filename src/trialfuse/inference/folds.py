"""Dealing a trial into the folds of its working model."""

from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.inference.design import Design
from trialfuse.tables.table import Table

FOLDS = 20  # each fit then lacks only a twentieth of the trial


def cross_fitting_folds(trial: Table, arms: int, prognosis: Floats) -> tuple[Table, Ints, Ints]:
    """The trial's rows, their places in it, and their folds, which balance arms and `prognosis`.

    Clusters stay whole. A row that stands for several people is otherwise split, since they would
    not all fall in one fold. The order of a file's rows changes nothing.
    """
    design, key = Design(trial, arms), np.round(prognosis, 9)
    if design.cluster is not None:
        sizes, arm, totals = design.by_unit(np.array([np.ones(len(trial)), trial.arm, key]))
        order = np.lexsort((np.round(totals / sizes, 9), np.round(arm / sizes)))
        return trial, np.arange(len(trial)), np.argsort(order)[design.cluster] % FOLDS
    order = np.lexsort((trial.outcome, key, trial.arm))
    copies = np.minimum(np.ceil(trial.weights), FOLDS).astype(np.intp)
    rows = np.repeat(order, copies[order])
    split = replace(trial.take(rows), weights=(trial.weights / copies)[rows])
    return split, rows, np.arange(len(rows)) % FOLDS
