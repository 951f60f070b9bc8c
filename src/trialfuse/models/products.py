"""Terms that multiply the straight, curved or stepped parts of covariates, and perhaps the arms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats

_FARTHEST = 6.0  # standard deviations: farther parts are drawn in, since a product squares them


@dataclass(frozen=True)
class Part:
    """A covariate's main effect, its spline, or its step at a cut."""

    covariate: int
    spline: bool = False
    cut: float | None = None  # standardized
    above: float = 0.0  # the share of people above the cut

    @property
    def bends(self) -> bool:
        return self.spline or self.cut is not None

    def of(self, columns: Floats) -> Floats:
        """From the columns of the spline or the main effect. A step spans two units, as a
        two-valued covariate does."""
        if self.cut is None:
            return np.clip(columns, -_FARTHEST, _FARTHEST)
        return 2 * ((columns > self.cut) - self.above)


@dataclass(frozen=True)
class Product:
    """Two covariates that act together; a square; a step; or, `by_arm`, one of those or a spline
    as a modifier of the effect."""

    parts: tuple[Part, ...]
    by_arm: bool
    log_odds: float  # prior

    @property
    def covariates(self) -> tuple[int, ...]:
        return tuple(part.covariate for part in self.parts)

    @property
    def is_square(self) -> bool:
        return len(self.parts) > len(set(self.parts))

    def of(self, factors: Sequence[Floats]) -> Floats:
        """Every product of one column from each of the `factors`: the parts', then the arms'."""
        parts = [part.of(columns) for part, columns in zip(self.parts, factors, strict=False)]
        result = parts[0]
        for other in (*parts[1:], *factors[len(parts) :]):
            result = (result[:, None] * other).reshape(len(result) * len(other), -1)
        return result
