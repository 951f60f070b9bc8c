"""Where to centre the screen: at the best subset that greedy ascent finds."""

from functools import partial

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.engines.newton import Quadratic
from trialfuse.models.likelihood import value_and_gradient
from trialfuse.models.regression import Regression
from trialfuse.models.search.climb import climb
from trialfuse.models.search.screen import Screen, screen_at, whole_point
from trialfuse.models.search.space import ALWAYS, Space

_SHORTLIST = 150  # coefficients

Near = tuple[Ints, Floats]  # some columns, and a point (1, coordinates) that about fits them


def _first_screen(regression: Regression, space: Space) -> Screen:
    """The screen at the model without covariates. It only points the way to a better one, so of
    a wide basis it holds just the main effects with the steepest gradients."""
    model = regression.model
    point = np.zeros((1, model.size))
    point[0, : len(regression.origin)] = regression.origin
    shortlist = _SHORTLIST // model.family.predictors + 8 * (model.family.predictors > 1)
    if model.width <= 2 * shortlist:
        return screen_at(regression, space, point)
    terms = space.term_of_column
    mains = np.flatnonzero((terms == ALWAYS) | ((terms >= 0) & (terms < space.main_count)))
    at = point[0, model.coordinates(mains)]
    gradient = regression.rows.total(partial(value_and_gradient, model.family, mains, at))
    slopes = gradient[1 + model.family.own_count :].reshape(len(mains), -1)
    steepest = mains[np.argsort(-np.abs(slopes).max(axis=1), kind="stable")[:shortlist]]
    columns = mains[np.isin(terms[mains], np.append(terms[steepest], ALWAYS))]
    kept = model.coordinates(columns)
    part, whole = regression.expand(columns[None], point[:, kept]), Quadratic.zeros(*point.shape)
    whole.constant[:], whole.linear[:, kept] = part.constant, part.linear
    whole.information[0][np.ix_(kept, kept)] = part.information[0]
    return Screen(model, space, whole, slice(0, None))


def centred_screen(
    regression: Regression, space: Space, near: Near | None = None
) -> tuple[Screen, Mask]:
    """A screen expanded at the best subset that greedy ascent finds, and that subset."""
    state, height = np.zeros(len(space), dtype=bool), -np.inf
    if near is None:
        screen = _first_screen(regression, space)
    else:  # one screen then serves, unless it points to a better subset
        state = np.isin(np.arange(len(space)), space.term_of_column[near[0]])
        fits = regression.fit(near[0][None], near[1], tolerance=2e-3)
        height = fits.log_evidence[0] + space.log_prior(state[None])[0]
        screen = screen_at(regression, space, whole_point(regression.model, fits))
    for _ in range(10):
        found, screened_height = climb(screen, state)
        if screened_height < height + 3.0:
            return screen, found
        columns = space.columns(found[None])
        fits = regression.fit(columns, screen.fit(columns).means, tolerance=2e-3)
        new_height = fits.log_evidence[0] + space.log_prior(found[None])[0]
        if new_height <= height:
            break
        state, height = found, new_height
        screen = screen_at(regression, space, whole_point(regression.model, fits))
    return screen, state
