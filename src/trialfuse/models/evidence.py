"""From Laplace's approximation to the true evidence, spending draws only where it matters."""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.engines.density import Evidence, Gaussian
from trialfuse.engines.run import integrate
from trialfuse.models.closed_form import closed_form, has_closed_form
from trialfuse.models.cost import density_seconds, factoring_seconds
from trialfuse.models.model import Fits
from trialfuse.models.regression import Regression, SubsetDensity
from trialfuse.options import ModelOptions

# Above this `roughness`, Laplace's error differs enough between subsets to move their odds.
_ROUGH = 0.025
_ROUGH_WITH_CLOSED_FORM = 0.002
_MOST_SECONDS = 30.0  # of sampling for one regression that was asked for by name
_CLOSED_FORM_FACTORINGS = 37 * 20  # deviations times prior scales


def roughness(regression: Regression, fits: Fits) -> Floats:
    """(subsets,): about the size of Laplace's error per parameter.

    That error grows with the distance over which the likelihood must look quadratic: the variance
    that the rows, rather than the prior, leave to a linear predictor.
    """
    model, own = regression.model, regression.model.family.own_count
    real = fits.coordinates < model.size - model.family.predictors
    crowding = real.sum(axis=1) / (4 * regression.rows.count)
    information = np.einsum("bii->bi", fits.likelihood.information)
    left = information / np.einsum("bii->bi", fits.precisions) ** 2
    left[:, own:] /= model.family.unit(fits.means[:, :own])[:, None] ** 2
    left[:, :own] *= not model.family.own_are_nuisance
    # The intercept's own variance stands in where columns are in their own units.
    return np.maximum(crowding, np.maximum(left.sum(axis=1) / real.sum(axis=1), left[:, own]))


def needs_correction(regression: Regression, fits: Fits, options: ModelOptions) -> bool:
    if options.engine != "auto":
        return options.engine != "laplace"
    limit = _ROUGH_WITH_CLOSED_FORM if has_closed_form(regression) else _ROUGH
    return bool(roughness(regression, fits).max() > limit)


def true_evidence(
    regression: Regression,
    columns: Ints,
    fit: tuple[Fits, int],
    options: ModelOptions,
    tolerance: float = 0.01,
    draws: int = 0,
    seconds: float = _MOST_SECONDS,
) -> Evidence:
    """The evidence of one subset by the chosen engine, starting from member `fit[1]` of `fit[0]`.

    Its random numbers depend on the subset alone, not on what else was computed. The
    automatic engine gives Laplace's approximation if it cannot do better within `seconds`.
    """
    fits, index = fit
    columns = columns[columns < regression.model.width]
    size = len(regression.model.coordinates(columns))
    covariance = np.linalg.inv(fits.precisions[index, :size, :size])
    start = Gaussian(fits.means[index, :size], (covariance + covariance.T) / 2)
    rng = np.random.default_rng([options.seed, *columns.tolist()])
    if options.engine == "auto" and has_closed_form(regression):
        return closed_form(regression, columns, start, draws, rng)
    density = SubsetDensity(regression, columns)
    most = seconds / density_seconds(regression, len(columns))
    found = integrate(
        density, start, engine=options.engine, rng=rng, draws=draws, tolerance=tolerance, most=most
    )
    if found.engine == "laplace":  # the prior's scale is summed over, not approximated
        return replace(found, log_value=float(fits.log_evidence[index]))
    return found


@dataclass
class Budget:
    """The seconds (see `cost`) that are left for the true evidences of several subsets."""

    seconds: float

    def evidence(
        self,
        regression: Regression,
        columns: Ints,
        fit: tuple[Fits, int],
        options: ModelOptions,
        tolerance: float,
    ) -> Evidence | None:
        """None if it could not be afforded. An engine that was named finishes what it began."""
        if self.seconds <= 0:
            return None
        width = int(np.sum(columns < regression.model.width))
        seconds = min(self.seconds, _MOST_SECONDS)
        found = true_evidence(regression, columns, fit, options, tolerance, seconds=seconds)
        if "evaluations" in found.diagnostics:
            self.seconds -= found.diagnostics["evaluations"] * density_seconds(regression, width)
        else:
            self.seconds -= _CLOSED_FORM_FACTORINGS * factoring_seconds(width)
        return None if found.engine == "laplace" != options.engine else found
