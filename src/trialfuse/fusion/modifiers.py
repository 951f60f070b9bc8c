"""The covariates that change the treatment's effect, by the posterior from both tables."""

import numpy as np

from trialfuse.arrays import Floats, Mask
from trialfuse.fusion.predictive import Draws

_LEVEL = 0.05


def excludes_zero(slopes: Floats) -> bool:
    """Wald's test on draws (draws, slopes), of the slopes that most of them hold."""
    from scipy.special import chdtri

    usual = slopes[:, (slopes != 0).mean(axis=0) >= min(0.5, (slopes != 0).mean(axis=0).max())]
    mean, covariance = usual.mean(axis=0), np.atleast_2d(np.cov(usual.T))
    return bool(mean @ np.linalg.lstsq(covariance, mean)[0] > chdtri(len(mean), _LEVEL))


def modifiers(posterior: Draws) -> tuple[Floats, Mask]:
    """By covariate: the probability that it modifies the effect, and whether to name it.

    It is named if that is likelier than not, and its slopes are clear of zero. A modifier of the
    observational table fails that when the table may be biased and the trial does not show it too.
    """
    basis, columns = posterior.basis, posterior.columns
    slopes = posterior.points[:, posterior.family.own_count :]
    slopes = slopes.reshape(len(slopes), len(columns), -1)
    members = basis.covariates_in(columns[:, None]) & basis.modifies[columns, None]
    chances, named = np.zeros(members.shape[1]), np.zeros(members.shape[1], dtype=bool)
    for covariate in np.flatnonzero(members.any(axis=0)).tolist():
        own = slopes[:, members[:, covariate]].reshape(len(slopes), -1)
        held = own.any(axis=1)
        chances[covariate] = held.mean()
        named[covariate] = held.mean() > 0.5 and excludes_zero(own[held])
    return chances, named
