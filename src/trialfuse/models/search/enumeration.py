"""Every subset that can hold posterior mass, by branch and bound on a screen.

Start from the model with all terms. Leaving a term out multiplies the evidence by the ratio of
its posterior to its prior density at zero, and conditions the other terms on that zero. All
partial subsets and all prior scales advance together, one term at a time.
"""

import numpy as np

from trialfuse.arrays import Floats, Mask, logsumexp, softplus
from trialfuse.engines.newton import plus_diagonal, times
from trialfuse.models.search.screen import Screen

_MOST_TERMS = 24
_MOST_VALUES = 600_000


def _best_prior(screen: Screen, states: Mask, undecided: Mask) -> Floats:
    """A bound on the log prior of any completion of the partial subsets."""
    space, mains = screen.space, screen.space.main_count
    spare = int(undecided[:mains].sum())
    sizes = np.lib.stride_tricks.sliding_window_view(space.log_size_prior, spare + 1).max(axis=1)
    refined = states[:, mains:] @ -softplus(-space.log_odds)
    return sizes[states[:, :mains].sum(axis=1)] + refined


def enumerate_subsets(screen: Screen, floor: float) -> tuple[Mask, Floats] | None:
    """The subsets whose log posterior is above `floor`, with their log evidences; None if there
    are too many to list."""
    space, model = screen.space, screen.model
    everything = np.ones((1, len(space)), dtype=bool)
    if len(space) > _MOST_TERMS:
        return None
    if len(space) == 0:
        return everything, logsumexp(screen.by_scale(everything))

    coordinates = model.coordinates(space.columns(everything))
    full, ridge = screen.restricted(coordinates), model.prior.precisions[screen.scales]
    widths = np.array([len(each) for each in space.columns_of_terms]) * model.family.predictors
    if len(ridge) * (widths.sum() - widths.max()) ** 2 > _MOST_VALUES:  # even after one term
        return None
    diagonal = np.diagonal(full.information[0])
    stacked = np.repeat(full.information, len(ridge), axis=0)
    covariance = np.linalg.inv(plus_diagonal(stacked, ridge[:, coordinates[0]] + 1e-12 * diagonal))
    mean = times(covariance, full.linear)

    # Strong main effects go first, since leaving one out ends a branch at once.
    places = [
        np.searchsorted(coordinates[0], model.coefficients_of(columns))
        for columns in space.columns_of_terms
    ]
    strength = (mean**2 / np.einsum("gii->gi", covariance)).max(axis=0)
    order = np.lexsort(([-strength[place].sum() for place in places], space.kinds > 0))
    sequence = np.concatenate([places[term] for term in order])
    precision = ridge[:, coordinates[0, sequence]].T[:, :, None]  # (coordinates, scales, 1)
    # Leaving a coordinate out gains at most its Occam factor.
    hope = 0.5 * np.log1p(np.maximum(diagonal[sequence], 0.0)[:, None, None] / precision)

    # Subsets lie along the last axis, where NumPy's loops are longest.
    covariance = np.moveaxis(covariance[:, sequence[:, None], sequence], 0, -1)[..., None]
    mean, evidence = mean[:, sequence].T[..., None], screen.by_scale(everything).T
    states, undecided, done = ~everything, everything[0].copy(), 0
    for term in order:
        width = len(places[term])
        out_mean, out_covariance, out_evidence = mean, covariance, evidence
        for coordinate in range(done, done + width):
            variance = np.maximum(out_covariance[0, 0], 1e-300)
            out_evidence = out_evidence - 0.5 * (
                out_mean[0] ** 2 / variance + np.log(variance * precision[coordinate])
            )
            slope = out_covariance[1:, 0] / variance
            out_mean = out_mean[1:] - slope * out_mean[0]
            out_covariance = out_covariance[1:, 1:] - slope[:, None] * out_covariance[0, 1:]
        done, undecided[term] = done + width, False
        with_term = states.copy()
        with_term[:, term] = True

        slack = hope[done:].sum(axis=0)
        stay, leave = (
            np.flatnonzero(
                logsumexp(value + slack, 0) + _best_prior(screen, these, undecided) > floor
            )
            for value, these in ((evidence, with_term), (out_evidence, states))
        )
        stay = stay[space.allowed(states)[stay, term]]
        if (len(stay) + len(leave)) * len(ridge) * max(len(out_mean), 2) ** 2 > _MOST_VALUES:
            return None
        mean, covariance, evidence = (
            np.concatenate([out.take(leave, axis=-1), kept.take(stay, axis=-1)], axis=-1)
            for out, kept in (
                (out_mean, mean[width:]),
                (out_covariance, covariance[width:, width:]),
                (out_evidence, evidence),
            )
        )
        states = np.concatenate([states[leave], with_term[stay]])
    return (states, logsumexp(evidence, 0)) if len(states) else None
