"""Who takes which treatment. An observational table records the treatment taken, and a regression
is of that. So what becomes of a person x who is assigned arm a is a mixture:

    f(y | x, a) = Σ P(t | x, a) f(y | x, t, who takes t under a), over the treatments t.

The trial's likelihood and the predictions are both this mixture. So no effect is learned from what
a person really took, which was not randomized.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.models.basis import Basis
from trialfuse.models.chances import ChanceModel
from trialfuse.models.rows import Block, block_of
from trialfuse.models.selection import Selection, fit_selection
from trialfuse.outcomes.family import Family, LogLinked
from trialfuse.tables.table import Table

_FARTHEST = 3.0  # standard deviations, past which the trial says little of take-up
_CUTS, _STEEPNESS = (-1.0, -0.5, 0.0, 0.5, 1.0), 4.0  # each step rises over the gap to the next


@dataclass(frozen=True)
class Taken:
    """What some people take if they are assigned one arm."""

    arm: int
    treatments: list[int]
    model: ChanceModel | None = None  # None where all take the same
    columns: Floats = field(default_factory=lambda: np.empty((0, 0)))  # that the model reads
    selection: Selection | None = None

    @cached_property
    def chances(self) -> Floats:
        """(treatments, rows)."""
        assert self.model is not None
        return np.maximum(self.model(self.columns), 1e-100)

    @cached_property
    def _doubts(self) -> Floats:
        """(treatments, rows): the deviation of the log odds of complying, in the arm's place."""
        assert self.model is not None
        complying = np.equal(self.treatments, self.arm)[:, None]
        return complying * self.model.log_odds_errors(self.columns)

    def offsets(self, more: float = 0.0) -> Floats:
        """Those of the `Selection`, or zeros that broadcast as they do."""
        if self.model is None or self.selection is None:
            return np.zeros((len(self.treatments), 1, 1))
        return self.selection.offsets(self.arm, self.treatments, self.chances, more)

    def mean(self, by_treatment: Sequence[Floats], keenness: Floats | None = None) -> Floats:
        """Of values (..., rows). `keenness` (..., rows) raises the odds of complying by so many
        of their standard errors."""
        if self.model is None:
            return by_treatment[0]
        odds = list(self.chances)
        if keenness is not None:
            odds = [own * np.exp(keenness * by) for own, by in zip(odds, self._doubts, strict=True)]
        return sum(map(np.multiply, odds, by_treatment), np.zeros(1)) / sum(odds)


def treatments_of(taken: Sequence[Taken]) -> list[int]:
    """Those of one arm, then those of the next."""
    return [treatment for each in taken for treatment in each.treatments]


def by_arm(taken: Sequence[Taken], by_treatment: Floats) -> list[Floats]:
    """Each arm's part of values that are in the order of `treatments_of`."""
    return np.split(by_treatment, np.cumsum([len(each.treatments) for each in taken[:-1]]).tolist())


@dataclass(frozen=True)
class TakeUp:
    """A regression of the treatment taken on some main columns, in each assigned arm."""

    covariates: Ints
    columns: Ints  # among the main ones
    centres: Floats  # (columns, 1)
    spreads: Floats  # (columns, 1)
    taken: tuple[Ints, ...]  # by arm: the treatments that anyone took
    models: tuple[ChanceModel | None, ...]  # by arm; None where all took the same
    selection: Selection | None = None

    def under(self, arm: int, basis: Basis, values: Floats) -> Taken:
        if self.models[arm] is None:
            return Taken(arm, self.taken[arm].tolist())
        main = basis.main_with_gaps(values, 0.0)[0][self.columns]
        columns = _with_steps(_standardized(main, self.centres, self.spreads))
        return Taken(arm, self.taken[arm].tolist(), self.models[arm], columns, self.selection)

    def blocks(
        self, family: Family, basis: Basis, rows: Table, log_shares: Floats | None
    ) -> Iterator[Block]:
        """The `Blocking` of people whose arms were assigned."""
        assigned = rows.arm[: len(rows) if log_shares is None else log_shares.shape[1]]
        for arm in np.unique(assigned).tolist():
            own = rows.take(rows.arm == arm)
            shares = None if log_shares is None else log_shares[:, assigned == arm]
            taken = self.under(arm, basis, own.values)
            copies = (replace(own, arm=np.full(len(own), at)) for at in taken.treatments)
            yield _mixture(family, taken, [block_of(basis, at, shares) for at in copies])


def _mixture(family: Family, taken: Taken, blocks: list[Block]) -> Block:
    """A family that is of the mean alone gets the mixture's mean. The mixture of its distributions
    would take a wrong shape for an effect."""
    first, matrices, link = blocks[0], [block.matrix for block in blocks], family.straight.mean_link
    if taken.model is None or link == "identity":
        return replace(first, matrix=taken.mean(matrices))
    offset = np.hstack(list(taken.offsets())) if taken.selection else None
    each, logs = replace(first, matrix=np.hstack(matrices), offset=offset), np.log(taken.chances)
    if isinstance(family, LogLinked):
        return replace(each, log_chances=logs)
    logs = logs.reshape(len(blocks), -1, people := len(first.weights))
    logs = logs if first.log_shares is None else logs + first.log_shares
    outcome = np.hstack([block.outcome for block in blocks])
    return replace(each, outcome=outcome, log_shares=logs.reshape(-1, people))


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


def fit_take_up(family: Family, basis: Basis, trial: Table) -> TakeUp:
    """A gap takes its column's mean."""
    main, owners = basis.main_with_gaps(trial.values, np.nan)
    known, received = np.ma.masked_invalid(main), trial.extras["received"].astype(np.intp)
    centres = known.mean(axis=1).filled(0.0)[:, None]
    spreads = np.maximum(known.std(axis=1).filled(0.0), 1e-9)[:, None]
    columns = _standardized(main, centres, spreads)
    kept = _promising(columns, trial, received)
    taken, models, complying, read = [], [], {}, _with_steps(columns[kept])
    for arm in range(basis.base_width):
        rows = np.flatnonzero(trial.arm == arm)
        treatments, classes = np.unique(received[rows], return_inverse=True)
        given = classes, read[:, rows], trial.weights[rows]
        taken.append(treatments if len(rows) else np.array([arm]))
        models.append(model := ChanceModel.fit(*given) if len(treatments) > 1 else None)
        if model:
            complying[arm] = (treatments == arm) @ model(read)
    selection = None
    if family.straight.mean_link != "identity":  # there, who complies leaves the mean as it is
        selection = fit_selection(family.straight, trial, columns, complying, basis.base_width)
    covariates, scaling = np.unique(owners[kept]), (centres[kept], spreads[kept])
    return TakeUp(covariates, kept, *scaling, tuple(taken), tuple(models), selection)
