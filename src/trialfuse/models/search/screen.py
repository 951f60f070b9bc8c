"""One quadratic approximation of the likelihood, which scores any subset without the rows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, logsumexp
from trialfuse.engines.newton import (
    Quadratic,
    cholesky,
    inverse_lower,
    plus_diagonal,
    solve,
    times,
    whitened,
)
from trialfuse.models.likelihood import mean_gradient
from trialfuse.models.model import Fits, Model, live_scales
from trialfuse.models.regression import Regression
from trialfuse.models.search.space import Space

_SCALE_WINDOW = 6.0
_CACHED_VALUES = 1 << 18  # about what the processor's inner caches hold
_DRAWS_OF_A_FIT = 2  # mirrored pairs


@dataclass(frozen=True)
class Screen:
    model: Model
    space: Space
    # Over all coordinates, and zero at the padding column's. A batch of one, or of one for each
    # of `scales` once some terms have been integrated out.
    whole: Quadratic
    scales: slice

    def _by_layer(self, coordinates: Ints) -> Quadratic:
        """(layers of `whole`, subsets, ...)."""
        cells = coordinates[:, :, None] * self.model.size + coordinates[:, None]
        return Quadratic(
            self.whole.constant[:, None].repeat(len(coordinates), axis=1),
            self.whole.linear.take(coordinates, axis=1),
            self.whole.information.reshape(len(self.whole.constant), -1).take(cells, axis=1),
        )

    def restricted(self, coordinates: Ints) -> Quadratic:
        found = self._by_layer(coordinates)
        return Quadratic(found.constant[0], found.linear[0], found.information[0])

    def fit(self, columns: Ints) -> Fits:
        coordinates = self.model.coordinates(columns)
        return self.model.posterior(self.restricted(coordinates), coordinates, self.scales)

    def by_scale(self, states: Mask) -> Floats:
        coordinates = self.model.coordinates(self.space.columns(states))
        return self.model.evidence_by_scale(self._by_layer(coordinates), coordinates, self.scales)

    def at_scales(self, states: Mask, scale: Ints) -> Floats:
        """(subsets,): of `by_scale`, one entry for each."""
        prior, whole, size = self.model.prior, self.whole, self.model.size
        coordinates = self.model.coordinates(self.space.columns(states))
        layer = np.minimum(scale, len(whole.constant) - 1)
        rows, own = layer[:, None] * size + coordinates, (scale[:, None], coordinates)
        gain, cost = whitened(
            whole.information.take((rows * size)[:, :, None] + coordinates[:, None]),
            whole.linear.take(rows),
            prior.precisions[self.scales][own],
        )
        narrowness = 0.5 * prior.log_precisions[self.scales][own].sum(axis=1)
        weight = prior.log_weights[self.scales][scale]
        return weight + whole.constant[layer] + narrowness + gain - cost

    def distances(self, states: Mask, typical: Mask) -> Floats:
        """(2, subsets): how each subset's mode departs from the mean of the `typical` ones, in the
        metric of the information: along that mean, and squared. The screen errs as these grow."""
        fits, model = self.fit(self.space.columns(typical)), self.model
        centre = np.mean([whole_point(model, fits, index)[0] for index in range(len(typical))], 0)
        pull, found = self.whole.information[0] @ centre, []
        ridge = model.prior.precisions[self.scales][self.by_scale(typical).sum(axis=0).argmax()]
        for first in range(0, len(states), 32):
            coordinates = model.coordinates(self.space.columns(states[first : first + 32]))
            part = self.restricted(coordinates)
            modes = solve(plus_diagonal(part.information, ridge[coordinates] + 1e-9), part.linear)
            along = np.vecdot(modes, pull[coordinates])
            found.append([along, np.vecdot(modes, times(part.information, modes)) - 2 * along])
        return np.hstack(found)

    def log_posterior(self, states: Mask) -> Floats:
        return logsumexp(self.by_scale(states)) + self.space.log_prior(states)

    def near(self, states: Mask) -> "Screen":
        """The screen without the prior scales that subsets like these, or this one, rule out."""
        by_scale = replace(self, scales=slice(0, None)).by_scale(np.atleast_2d(states))
        return replace(self, scales=live_scales(by_scale, _SCALE_WINDOW))

    def given(self, certain: Mask) -> "Screen":
        """The screen over the other terms, with the `certain` main effects integrated out once
        and for all. That spares every later factorization their columns."""
        columns = self.space.columns_added_by(certain)
        inside, prior = self.model.coefficients_of(columns), self.model.prior
        coupling, linear = self.whole.information[0, inside], self.whole.linear[0, inside]
        ridge = prior.precisions[self.scales][:, inside]
        factor = cholesky(plus_diagonal(coupling[None, :, inside].repeat(len(ridge), 0), ridge))
        solved = inverse_lower(factor) @ np.column_stack([coupling, linear])
        moved, pull = solved[:, :, :-1], solved[:, :, -1]
        occam = 0.5 * np.log(ridge) - np.log(np.einsum("gii->gi", factor))
        gain = Quadratic(
            (0.5 * pull**2 + occam).sum(axis=1), -times(moved.mT, pull), -(moved.mT @ moved)
        )
        return replace(self, space=self.space.given(certain), whole=self.whole + gain)

    @cached_property
    def _by_width(self) -> list[tuple[Ints, Ints, Floats]]:
        """For each width of term: the terms, their coordinates, and their information."""
        columns = self.space.columns_of_terms
        widths = np.array([len(these) for these in columns])
        groups: list[tuple[Ints, Ints, Floats]] = []
        for width in np.unique(widths):
            terms = np.flatnonzero(widths == width)
            coordinates = self.model.coefficients_of(np.array([columns[t] for t in terms]))
            groups.append((terms, coordinates, self._by_layer(coordinates).information))
        return groups

    def log_odds(self, states: Mask, scale: Ints | None = None) -> Floats:
        """(subsets, terms): the posterior log odds of each term given the other terms and the
        prior scale (an index into `scales`; by default each subset's likeliest). One matrix product
        scores every neighbour."""
        if scale is None:
            scale = self.by_scale(states).argmax(axis=1)
        coordinates = self.model.coordinates(self.space.columns(states))
        step = max(1, _CACHED_VALUES // (coordinates.shape[1] * self.model.size))
        parts = [slice(first, first + step) for first in range(0, len(states), step)]
        factors = [self._log_factors(states[at], coordinates[at], scale[at]) for at in parts]
        return self.space.prior_log_odds(states) + np.vstack(factors)

    def _log_factors(self, states: Mask, coordinates: Ints, scale: Ints) -> Floats:
        """(subsets, terms): each term's log Bayes factor, given the others."""
        prior, every = self.model.prior, np.arange(len(states))[:, None]
        layer = np.minimum(scale, len(self.whole.constant) - 1)
        precision = prior.precisions[self.scales][scale]
        log_precision = prior.log_precisions[self.scales][scale]
        coupling = self.whole.information[layer[:, None], coordinates]  # (subsets, k, all)
        linear = self.whole.linear[layer]
        inside = np.stack(
            [rows.take(at, axis=1) for rows, at in zip(coupling, coordinates, strict=True)]
        )
        ridge = precision[every, coordinates] + 1e-12 * np.einsum("bii->bi", inside)
        root = inverse_lower(cholesky(plus_diagonal(inside, ridge)))
        covariance = root.mT @ root
        mean = times(covariance, linear[every, coordinates])
        explained = coupling.mT @ root.mT  # (subsets, all, k)
        residual = linear - (mean[:, None] @ coupling)[:, 0]
        place = np.zeros(linear.shape, dtype=np.intp)
        place[every, coordinates] = np.arange(coordinates.shape[1])

        factors = np.empty(states.shape)
        for terms, where, information in self._by_width:
            # A term that is out is scored by its Schur complement, one that is in by its
            # posterior density at zero.
            if where.shape[1] == 1:
                shared = np.vecdot(explained, explained)[:, where, None]
            else:
                part = explained.take(where, axis=1)
                shared = part @ part.mT
            matrices, vectors = information[layer] - shared, residual.take(where, axis=1)
            included = states[:, terms]
            subset, term = np.nonzero(included)
            owner, spot = subset[:, None], place[subset[:, None], where[term]]
            matrices[subset, term] = covariance[owner[:, None], spot[..., None], spot[:, None]]
            vectors[subset, term] = mean[owner, spot]
            added = precision.take(where, axis=1) * ~included[:, :, None]
            gain, size = whitened(matrices, vectors, added)
            narrowness = 0.5 * log_precision.take(where, axis=1).sum(axis=2)
            factors[:, terms] = gain + np.where(included, size, -size) + narrowness
        return factors


def whole_point(model: Model, fits: Fits, index: int = 0) -> Floats:
    """(1, all coordinates): one fit's mean, and zero for the columns that it leaves out."""
    point = np.zeros((1, model.size))
    point[0, fits.coordinates[index]] = fits.means[index]
    return point


def screen_at(regression: Regression, space: Space, point: Floats) -> Screen:
    every = np.arange(regression.model.width + 1)[None]
    return Screen(regression.model, space, regression.expand(every, point), slice(0, None))


def screen_over(regression: Regression, space: Space, fits: Fits) -> Screen:
    """A screen for a posterior that is spread over subsets like those of `fits`.

    An evidence holds -log det(information) / 2, which a screen takes as fixed, though it changes
    with the coefficients. The gradient averaged over the posterior exceeds that at its mean by
    just that term's slope, to first order (as in Opper and Archambeau 2009), so it is used instead.
    """
    model, rng = regression.model, np.random.default_rng(0)
    every, (count, size) = np.arange(model.width + 1), fits.means.shape
    where = np.arange(count)[:, None], fits.coordinates
    means, steps = np.zeros((count, model.size)), np.zeros((_DRAWS_OF_A_FIT, count, model.size))
    means[where] = fits.means
    roots = cholesky(fits.precisions).mT
    steps[:, *where] = solve(roots, rng.standard_normal((_DRAWS_OF_A_FIT, count, size)))
    centre = means.mean(axis=0, keepdims=True)
    steps = (steps + means - centre).reshape(-1, model.size)
    points = centre + np.vstack([steps, -steps])
    gradient = regression.rows.total(partial(mean_gradient, model.family, points))
    at_centre = regression.likelihood(every[None], centre)
    whole = Quadratic.around(centre, at_centre.value(centre), gradient[None], at_centre.information)
    return Screen(model, space, whole + model.own_prior(centre), slice(0, None))
