"""A model on a table: the modes, Laplace evidences and exact densities of its subsets."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from trialfuse.arrays import LOG_TWO_PI, Floats, Ints, logsumexp, softmax
from trialfuse.engines.newton import Quadratic, maximize, positive_definite, times
from trialfuse.models import likelihood
from trialfuse.models.model import Fits, Model
from trialfuse.models.rows import Rows
from trialfuse.outcomes.bent import carried


@dataclass(frozen=True)
class Regression:
    model: Model
    rows: Rows
    origin: Floats  # own parameters and intercepts that fit the table without covariates

    def under(self, model: Model) -> Self:
        """The same rows, under a family with more bends or fewer."""
        origin = carried(self.origin, self.model.family, model.family)
        return replace(self, model=model, origin=origin)

    def likelihood(self, columns: Ints, points: Floats) -> Quadratic:
        found = self.rows.total(partial(likelihood.expansions, self.model.family, columns, points))
        if self.rows.mixed:  # a mixture's log likelihood need not be concave
            sizes = np.abs(np.einsum("bii->bi", found.information))
            slack = (1e-9 * sizes + 1e-12)[:, None] * np.eye(points.shape[1])
            try:
                np.linalg.cholesky(found.information + slack)
            except np.linalg.LinAlgError:
                usable = np.nan_to_num(found.information, posinf=0.0, neginf=0.0)
                repair = positive_definite(usable) - usable
                found += Quadratic.around(points, np.zeros(len(points)), 0 * points, repair)
        return found

    def expand(self, columns: Ints, points: Floats, jacobian: bool = True) -> Quadratic:
        """The likelihood times the prior of the family's own parameters."""
        found = self.likelihood(columns, points)
        if self.model.family.own_count:
            found += self.model.own_prior(points, jacobian)
        return found

    def fit(self, columns: Ints, starts: Floats | None = None, tolerance: float = 2e-4) -> Fits:
        """Laplace's approximation for subsets (subsets, columns), padded to one width."""
        model, coordinates = self.model, self.model.coordinates(columns)
        origins = np.zeros(coordinates.shape)
        origins[:, : len(self.origin)] = self.origin

        def ridge(members: Ints, found: Quadratic, points: Floats) -> Floats:
            these, scales = coordinates[members], model.scales_for(found, coordinates[members])
            return model.typical_precision(
                model.evidence_by_scale(found, these, scales), these, scales
            )

        def expand(members: Ints, points: Floats) -> Quadratic:
            return self.expand(columns[members], points)

        try:
            modes, found = maximize(expand, origins if starts is None else starts, ridge, tolerance)
            fits = model.posterior(found, coordinates, model.scales_for(found, coordinates))
        except np.linalg.LinAlgError:  # a start so far out that the curvatures overflow
            if starts is None:
                raise
            return Regression.fit(self, columns, None, tolerance)
        short = fits.means - modes
        lost = np.flatnonzero(~(np.vecdot(short, times(fits.precisions, short)) < 2.0))
        if starts is None or not len(lost):
            return fits
        # A start far out on a flat side of the likelihood can leave Newton's method stranded.
        found[lost] = Regression.fit(self, columns[lost], None, tolerance).likelihood
        return model.posterior(found, coordinates)


@dataclass(frozen=True)
class SubsetDensity:
    """Likelihood times prior for one subset, as the engines want it."""

    regression: Regression
    columns: Ints  # without padding

    @cached_property
    def _prior(self) -> tuple[Floats, Floats]:
        model = self.regression.model
        coordinates = model.coordinates(self.columns)
        constants = 0.5 * (model.prior.log_precisions[:, coordinates] - LOG_TWO_PI).sum(axis=1)
        return model.prior.precisions[:, coordinates], constants + model.prior.log_weights

    def _prior_by_scale(self, points: Floats) -> Floats:
        precisions, constants = self._prior
        return constants - 0.5 * (points * points) @ precisions.T

    def log_density(self, points: Floats) -> Floats:
        family, rows = self.regression.model.family, self.regression.rows
        with np.errstate(over="ignore", invalid="ignore"):
            value = rows.total(partial(likelihood.log_likelihoods, family, self.columns, points))
            value += logsumexp(self._prior_by_scale(points))
            if count := family.own_count:  # in parts, since a curvature comes with each value
                parts = np.array_split(points[:, :count], 1 + len(points) * count**2 // 2**17)
                value += np.concatenate([family.own_prior(part)[0] for part in parts if len(part)])
        return np.where(np.isnan(value), -np.inf, value)

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        family, rows = self.regression.model.family, self.regression.rows
        with np.errstate(over="ignore", invalid="ignore"):
            found = rows.total(partial(likelihood.value_and_gradient, family, self.columns, point))
            by_scale = self._prior_by_scale(point)
            prior = np.logaddexp.reduce(by_scale)
            gradient = found[1:] - point * (np.exp(by_scale - prior) @ self._prior[0])
            if count := family.own_count:
                own_value, own_gradient, _ = family.own_prior(point[None, :count])
                prior += own_value[0]
                gradient[:count] += own_gradient[0]
        return float(found[0] + prior), gradient

    def mode(self, start: Floats) -> Floats:
        """The mode nearest to `start`, of the parameters in the form that they are reported in."""
        points, _ = maximize(
            lambda _, at: self.regression.expand(self.columns[None], at, jacobian=False),
            start[None],
            lambda _, __, at: softmax(self._prior_by_scale(at)) @ self._prior[0],
            tolerance=1e-11,
        )
        return points[0]
