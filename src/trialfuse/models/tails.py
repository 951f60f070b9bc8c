"""The error of the link to chances. Links that agree in the middle, as the logit and the probit do,
part in the tails, where few events tell them apart.

Each tail may be steeper or flatter than the link says (after Stukel 1988). What the arms' levels
and the slopes' common size would have absorbed of that is no error, so a large group at low risk,
such as a vaccinated arm, keeps the precision that its events give it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.outcomes.family import Family

_STEP = 0.01


def _past(ordinary: Floats, eta: Floats) -> Floats:
    """(arms, 2, predictors, rows): how far `eta` lies below the range, and above it."""
    lowest, highest = ordinary[..., None]
    return np.stack([np.maximum(lowest - eta, 0.0), np.maximum(eta - highest, 0.0)], axis=1)


@dataclass(frozen=True)
class Tails:
    ordinary: Floats  # (2, predictors): the range in which the link is trusted
    # (arms + 1, 2, predictors): the regression of each tail on the arms and the linear predictor.
    absorbed: Floats
    steepness: float = 0.6  # the deviation of a tail's slope; saved, so that a model's limits stay

    @staticmethod
    def of(family: Family, eta: Floats, own: Floats) -> "Tails":
        """From typical people's `eta` (arms, predictors, rows), each weighted by how fast their
        chances move there. The range is one deviation about their mean."""
        (arms, count, rows), flat = eta.shape, np.hstack(list(eta))
        steps = _STEP * np.eye(count + 1, count, -1)[..., None]
        chances = family.response(flat + steps, own.repeat(len(steps), axis=0))
        sways = np.abs(chances[1:] - chances[0]).sum(axis=1) + 1e-100
        centres = np.average(flat, axis=1, weights=sways)
        spreads = np.sqrt(np.average((flat - centres[:, None]) ** 2, axis=1, weights=sways))
        ordinary = np.stack([centres - spreads, centres + spreads])
        past, absorbed = _past(ordinary, flat[None])[0], np.empty((arms + 1, 2, count))
        for at, root in enumerate(np.sqrt(sways)):
            columns = np.vstack([np.eye(arms).repeat(rows, axis=1), flat[at]])
            absorbed[..., at] = np.linalg.lstsq((columns * root).T, (past[:, at] * root).T)[0]
        return Tails(ordinary, absorbed)

    def deviations(self, eta: Floats, arms: Sequence[int]) -> Floats:
        """(arms, 2, predictors, rows): `eta`'s loadings on each tail's standard normal error."""
        absorbed = (
            self.absorbed[list(arms), ..., None] + self.absorbed[-1, ..., None] * eta[:, None]
        )
        return self.steepness * (_past(self.ordinary, eta) - absorbed)
