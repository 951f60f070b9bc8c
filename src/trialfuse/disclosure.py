"""The rule for what a result keeps: no value or level that fewer than five people share."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from trialfuse.arrays import Floats, sums_by

FEWEST_PEOPLE = 5  # the usual threshold for small cells in health statistics
SMALL_CELLS = "small_cells"  # the code of findings that predictions need something rarer
_TRIMMED = FEWEST_PEOPLE // 2  # people at each end, so that no mean is mostly one outlier
_WITHHELD = "(rare level "


def withheld_level(place: int) -> str:
    """What stands for the name of a level that fewer than FEWEST_PEOPLE have."""
    return f"{_WITHHELD}{place + 1})"


def withholds_levels(levels: Iterable[object]) -> bool:
    return any(isinstance(level, str) and level.startswith(_WITHHELD) for level in levels)


def shared_counts(counts: Floats) -> Floats:
    """The parts of a known total, with NaN for those under FEWEST_PEOPLE, and for the next
    smallest until the total no longer gives them away."""
    hidden = (counts > 0) & (counts < FEWEST_PEOPLE)
    for place in np.argsort(counts, kind="stable"):
        if 0 < counts[hidden].sum() < FEWEST_PEOPLE:
            hidden[place] = counts[place] > 0
    return np.where(hidden, np.nan, counts)


def shared_quantiles(values: Floats, shares: ArrayLike, weights: Floats | None = None) -> Floats:
    """Quantiles (the inverted CDF) that are nobody's own value. Gaps are passed over.

    One that falls on a value which FEWEST_PEOPLE share is that value. Any other is the mean of a
    run of its neighbours: microaggregation (Defays and Nanopoulos 1993). The runs do not overlap,
    so their means cannot be solved for the values. `weights` count people.
    """
    distinct, people = tally(values, weights)
    shares = np.asarray(shares, dtype=float)
    if not len(distinct):
        return np.zeros(shares.shape)
    reached = np.cumsum(people)
    places = np.minimum(np.searchsorted(reached, shares * reached[-1]), len(distinct) - 1)
    common = people >= FEWEST_PEOPLE
    if common[places].all():
        return distinct[places]
    if not common.any():
        return _run_means(distinct, people, reached, reached[places] - people[places] / 2)
    # A mean with a common value in it could be solved for the rest, so runs hold only rare ones.
    bounds = np.concatenate([[-np.inf], distinct[common], [np.inf]])
    below = np.searchsorted(bounds, distinct[places], side="right") - 1
    low, high = bounds[below], bounds[below + 1]
    rare_reached = np.cumsum(people * ~common)
    means = np.where(np.isfinite(low), low, high)
    if rare_reached[-1] > FEWEST_PEOPLE + 2 * _TRIMMED:
        ranks = rare_reached[places] - people[places] / 2
        means = _run_means(distinct[~common], people[~common], rare_reached[~common], ranks)
    return np.where(common[places], distinct[places], np.clip(means, low, high))


def tally(values: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The distinct values in rising order, without gaps, and the people who have each."""
    known = ~np.isnan(values)
    if weights is None or (weights == 1).all():  # a plain sort is several times quicker
        distinct, rows = np.unique(values[known], return_counts=True)
        return distinct, rows.astype(float)
    distinct, places = np.unique(values[known], return_inverse=True)
    return distinct, sums_by(places, weights[known], len(distinct))


def _run_means(distinct: Floats, people: Floats, reached: Floats, ranks: Floats) -> Floats:
    """The mean of the run that holds each of `ranks`. Runs have just over FEWEST_PEOPLE."""
    total = reached[-1]
    runs = int(np.ceil((total - 2 * _TRIMMED) / FEWEST_PEOPLE)) - 1
    if runs < 1:
        mean = float(distinct @ people / total)
        return np.full(ranks.shape, mean if total >= FEWEST_PEOPLE else float(f"{mean:.1g}"))
    width = (total - 2 * _TRIMMED) / runs
    starts = _TRIMMED + width * np.clip((ranks - _TRIMMED) // width, 0, runs - 1)
    # Each value holds a stretch of ranks, and counts by how much of that lies within the run.
    firsts, lasts = np.searchsorted(reached, [starts, starts + width])
    members = firsts[..., None] + np.arange((lasts - firsts).max() + 1)
    inside = members < len(distinct)
    members = np.minimum(members, len(distinct) - 1)
    ends = np.minimum(reached[members], starts[..., None] + width)
    parts = np.maximum(ends - np.maximum(reached[members] - people[members], starts[..., None]), 0)
    return np.average(distinct[members], axis=-1, weights=parts * inside)
