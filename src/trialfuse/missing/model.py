"""Rows whose covariates have gaps, as small weighted mixtures of complete rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from trialfuse.arrays import Ints, Mask, logsumexp
from trialfuse.missing.completer import Completer, Completions
from trialfuse.missing.joint import Joint
from trialfuse.missing.learning import learn_joint
from trialfuse.missing.noise import most_sharing
from trialfuse.missing.tilt import Tilt
from trialfuse.tables.table import Dataset, Table

Purpose = Literal["observational", "trial", "prediction"]

COMPLETIONS_GIVEN_OUTCOME, WIDE_COMPLETIONS = 8, 16
_WIDER = 9.0  # times the guide's variance: the reach that matched a fine grid under long tails
_COMPLETIONS = 16  # blind to the outcome, they must span the covariates' whole range


@dataclass(frozen=True)
class GapModel:
    """The joint distribution of the covariates and the observational arm. It holds no rows."""

    joint: Joint
    in_observational: Mask  # (covariates,)
    seed: int
    tilt: Tilt | None = None
    # Under long-tailed noise, an outlying outcome leaves a gap's posterior where its prior was.
    # Observational completions must then reach both places, so there are twice as many.
    wide: bool = False

    @property
    def completions(self) -> int:
        """Of an observational row."""
        return WIDE_COMPLETIONS if self.wide else COMPLETIONS_GIVEN_OUTCOME

    @property
    def _guided(self) -> Joint:
        if not self.wide:
            return self.joint
        guide, raw = self.joint.guide, self.joint.raw_guide
        return replace(self.joint, guide=guide.wider(_WIDER), raw_guide=raw and raw.wider(_WIDER))

    def unfitted_tilt(self, covariates: Ints, links: int) -> Tilt:
        return Tilt.unfitted(self.joint, covariates, links, self.in_observational)

    def complete(
        self, table: Table, purpose: Purpose, needed: Sequence[int] | None = None
    ) -> Completions:
        """The completions of the rows with gaps. Each row's depend on that row alone, except that
        many equal observational rows are `set_apart`.

        A weighted sum over them approximates the integral over the missing covariates given the
        others, and for "observational" given the arm too. There they gather where the row's
        outcome is likely, and the weights undo that, so they need not sum to one. For the other
        purposes neither arm nor outcome is read, and they do.

        Covariates outside `needed`, and in the observational table those that only the trial has,
        are ignored: their gaps do not count, and are filled with zeros. Those that a tilt reads
        are always needed.
        """
        guided = purpose == "observational"
        counted = self.in_observational | (not guided)
        tilt = self.tilt if guided else None
        if needed is not None:
            counted &= np.isin(np.arange(len(counted)), [*needed, *(tilt.read if tilt else ())])
        joint, count = (self._guided, self.completions) if guided else (self.joint, _COMPLETIONS)
        if purpose == "trial" and self.joint.guide.is_sharp:
            count *= 2
        rows = np.flatnonzero(np.isnan(table.values)[counted].any(axis=0))
        if not len(rows):
            return Completions(rows, np.empty((len(counted), 0, count)), np.empty((0, count)))
        found = Completer(joint, counted, guided, count, self.seed).complete(table, rows)
        if tilt:
            values, arm = found.values.reshape(len(counted), -1), table.arm[rows].repeat(count)
            logs = (tilt.slopes @ tilt.features(self.joint, values, arm)).reshape(-1, count)
            logs += found.log_weights
            found.log_weights[:] = logs + (logsumexp(found.log_weights) - logsumexp(logs))[:, None]
        return found

    def untilted(self, table: Table, count: int, blind: bool) -> Completions:
        """`count` observational completions. If `blind`, they do not gather near the outcome."""
        joint = self.joint
        if blind:  # with a finite variance, they still reach far into the tails
            joint = replace(joint, guide=replace(joint.guide, variance=1e12), raw_guide=None)
        rows = np.flatnonzero(np.isnan(table.values[self.in_observational]).any(axis=0))
        completer = Completer(joint, self.in_observational, True, count, self.seed + blind)
        return completer.complete(table, rows, apart=True)


def with_heavy_rows_split(table: Table) -> Table:
    """A row with gaps that counts many people becomes several, which can be `set_apart`."""
    copies = np.floor(table.weights / most_sharing(table.weights) + 1e-9).astype(np.intp)
    if copies.max(initial=0) < 2:
        return table
    copies = np.where(np.isnan(table.values).any(axis=0), np.maximum(copies, 1), 1)
    return replace(table, weights=table.weights / copies).take(np.arange(len(table)).repeat(copies))


def fit_gap_model(dataset: Dataset, seed: int, wide: Collection[int] = ()) -> GapModel:
    """A gap in one of the `wide` factors is filled with the unknown level, after the last."""
    covariates = dataset.schema.covariates
    in_observational = np.array([column.in_observational for column in covariates], bool)
    return GapModel(learn_joint(dataset, in_observational, wide), in_observational, seed)
