"""A regression on rows that are encoded anew for each pass, so that passes are worth saving."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.engines.newton import Quadratic
from trialfuse.models.model import Fits, Model
from trialfuse.models.regression import Regression
from trialfuse.models.rows import StreamedRows


@dataclass(frozen=True)
class StreamedRegression(Regression):
    rows: StreamedRows
    pilot: Regression  # on a sample, weighted to stand for all rows
    pilot_size: int

    def under(self, model: Model) -> Self:
        return replace(super().under(model), pilot=self.pilot.under(model))

    def likelihood(self, columns: Ints, points: Floats) -> Quadratic:
        basis, columns = self.rows.basis.narrowed(columns)
        rows = replace(self.rows, basis=basis)
        return Regression(self.model, rows, self.origin).likelihood(columns, points)

    def fit(self, columns: Ints, starts: Floats | None = None, tolerance: float = 2e-4) -> Fits:
        """Newton's method starts from the sample's fit, unless the sample cannot tell the given
        start from it: then that one, which may come from all rows, is the better."""
        guess = self.pilot.fit(columns, starts, tolerance)
        if starts is None:
            return super().fit(columns, guess.means, tolerance)
        gain = guess.likelihood.value(guess.means) - self.pilot.expand(columns, starts).value(
            starts
        )
        noise = 2 * (starts.shape[1] + 5) * self.rows.count / self.pilot_size
        return super().fit(
            columns, np.where((gain <= noise)[:, None], starts, guess.means), tolerance
        )
