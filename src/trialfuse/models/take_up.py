"""Who takes which treatment. An observational table records the treatment taken, so its effect
reaches a person's benefit of being assigned only as far as such a person complies."""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.models.basis import Basis
from trialfuse.models.chances import ChanceModel
from trialfuse.tables.table import Table

_FARTHEST = 3.0  # standard deviations, past which the trial says little of take-up
_CUTS, _STEEPNESS = (-1.0, -0.5, 0.0, 0.5, 1.0), 4.0  # each step rises over the gap to the next


@dataclass(frozen=True)
class TakeUp:
    """A regression of the treatment taken on some main columns, in each assigned arm."""

    covariates: Ints
    columns: Ints  # among the main ones
    centres: Floats  # (columns, 1)
    spreads: Floats  # (columns, 1)
    taken: tuple[Ints, ...]  # by arm: the treatments that anyone took
    models: tuple[ChanceModel | None, ...]  # by arm; None where all took the same
    raised: bool = False

    def keener(self) -> "TakeUp":
        return replace(self, raised=True)

    def chances(self, main: Floats, arm: Ints) -> Floats:
        """(treatments, rows)."""
        columns = _with_steps(_standardized(main[self.columns], self.centres, self.spreads))
        found = np.zeros((len(self.taken), len(arm)))
        for assigned in np.unique(arm).tolist():
            rows, model = np.flatnonzero(arm == assigned), self.models[assigned]
            taken = self.taken[assigned][:, None]
            found[taken, rows] = model(columns[:, rows]) if model else 1.0
            if model and self.raised:
                signs = np.where(taken == assigned, 1.0, -1.0)
                found[taken, rows] += signs * model.errors(columns[:, rows])
        return found


def _standardized(columns: Floats, centres: Floats, spreads: Floats) -> Floats:
    return np.clip(np.nan_to_num((columns - centres) / spreads), -_FARTHEST, _FARTHEST)


def _with_steps(columns: Floats) -> Floats:
    """Access to a treatment often turns on a threshold."""
    return np.vstack([columns, *(np.tanh(_STEEPNESS * (columns - cut)) for cut in _CUTS)])


def _promising(columns: Floats, trial: Table, received: Ints) -> Ints:
    """Those that tell of take-up in some arm, the likeliest first. One ridge over all would shrink
    a strong column for the sake of the idle ones, so a score statistic must pass 2 log(tests),
    the risk inflation criterion (Foster and George 1994)."""
    statistics = [np.zeros(len(columns))]
    for arm in np.unique(trial.arm):
        weights = trial.weights * (trial.arm == arm)
        centred = columns - np.average(columns, axis=1, weights=weights)[:, None]
        for treatment in np.unique(received[weights > 0])[1:]:
            share = np.average(received == treatment, weights=weights)
            scores = centred @ (weights * (received == treatment))
            statistics.append(scores**2 / (share * (1 - share) * (centred**2 @ weights) + 1e-9))
    best, tests = np.max(statistics, axis=0), len(columns) * (len(statistics) - 1)
    order = np.argsort(-best, kind="stable")
    return order[best[order] > 2 * np.log(max(tests, 1))]


def fit_take_up(basis: Basis, trial: Table) -> TakeUp:
    """A gap takes its column's mean."""
    main, owners = basis.main_with_gaps(trial.values, np.nan)
    known, received = np.ma.masked_invalid(main), trial.extras["received"].astype(np.intp)
    centres = known.mean(axis=1).filled(0.0)[:, None]
    spreads = np.maximum(known.std(axis=1).filled(0.0), 1e-9)[:, None]
    columns = _standardized(main, centres, spreads)
    kept = _promising(columns, trial, received)
    taken, models = [], []
    for arm in range(basis.base_width):
        rows = np.flatnonzero(trial.arm == arm)
        treatments, classes = np.unique(received[rows], return_inverse=True)
        given = classes, _with_steps(columns[kept][:, rows]), trial.weights[rows]
        taken.append(treatments if len(rows) else np.array([arm]))
        models.append(ChanceModel.fit(*given) if len(treatments) > 1 else None)
    return TakeUp(
        np.unique(owners[kept]), kept, centres[kept], spreads[kept], tuple(taken), tuple(models)
    )
