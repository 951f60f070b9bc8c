"""Dirichlet-multinomial tables: each cell has its own distribution of the outcome.

The prior is BDeu (Buntine 1991) with a floor. It is worth PRIOR_PEOPLE, spread evenly over the
cells and the outcome's levels, but never less than one person in a cell. Without that floor a
cell of one or two people would be held to be nearly certain of its outcome.
"""

from trialfuse.arrays import Floats

PRIOR_PEOPLE = 4.0


def prior_count(cells: int, levels: int, scale: float) -> float:
    """The Dirichlet parameter of each level in each cell. A larger `scale` is vaguer."""
    return max(PRIOR_PEOPLE / cells, 1.0) / (levels * scale**2)


def log_evidence(counts: Floats, prior: Floats) -> float:
    """The log probability of outcomes with these (cells, levels) counts, under Dirichlet priors
    of that shape or of one row. An empty cell adds nothing, so it need not be listed."""
    from scipy.special import gammaln

    people = prior.sum(axis=1)
    by_level = gammaln(prior + counts) - gammaln(prior)
    return float(by_level.sum() - (gammaln(people + counts.sum(axis=1)) - gammaln(people)).sum())
