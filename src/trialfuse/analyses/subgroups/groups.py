"""People split by a covariate: into its levels, or into thirds."""

from itertools import pairwise

import numpy as np

from trialfuse.arrays import Floats, Mask
from trialfuse.column import Column, Label
from trialfuse.disclosure import shared_quantiles
from trialfuse.tables.spelling import tidy

MOST_GROUPS = 6
MOST_VALUES = 4  # of a numeric column that is read as groups


def thirds(values: Floats, weights: Floats) -> tuple[Floats, list[Mask]]:
    """The cuts, and who lies between them. Ties leave fewer than three parts."""
    known = ~np.isnan(values)
    cuts = shared_quantiles(values, [1 / 3, 2 / 3], weights)
    cuts = np.unique(cuts[cuts < values[known].max()])
    places = np.searchsorted(cuts, values)
    return cuts, [known & (places == place) for place in range(len(cuts) + 1)]


def largest_groups(
    groups: list[tuple[Label, Mask]], weights: Floats, fewest: int
) -> list[tuple[Label, Mask]]:
    """In their own order, those of the largest few that have the `fewest` people."""
    sizes = np.array([weights[inside].sum() for _, inside in groups])
    largest = np.sort(np.argsort(-sizes, kind="stable")[:MOST_GROUPS])
    return [groups[place] for place in largest if round(sizes[place], 6) >= fewest]


def groups_by_value(column: Column, values: Floats, weights: Floats) -> list[tuple[Label, Mask]]:
    """Ranges are named by their cuts, since the extremes are single people's values."""
    distinct = np.unique(values[~np.isnan(values)]).tolist()
    if column.is_factor or len(distinct) <= MOST_VALUES:
        return [
            (column.levels[int(v)] if column.levels else tidy(v), values == v) for v in distinct
        ]
    cuts, parts = thirds(values, weights)
    gaps = np.diff(cuts) if len(cuts) > 1 else np.nanstd(values)
    digits = 3 if np.all(gaps > 0.05 * np.abs(cuts)) else 6
    grouped = "," * bool((np.abs(cuts) >= 10_000).any())  # a year has no comma
    ends = [f"{float(f'{cut:.{digits}g}'):{grouped}.10g}" for cut in cuts]
    names = [f"up to {end}" for end in ends[:1]] + [f"over {a} to {b}" for a, b in pairwise(ends)]
    return list(zip(names + [f"over {end}" for end in ends[-1:]], parts, strict=False))
