"""Tests on a posterior's draws, in which a term that a draw lacks has slopes of zero."""

import numpy as np

from trialfuse.arrays import Floats, Mask

_LEVEL = 0.05


def usual_terms(shares: Floats) -> Mask:
    """By the shares of draws that hold each term: those that most do, or else the likeliest."""
    return shares >= np.minimum(0.5, shares.max(axis=-1, keepdims=True))


def excludes_zero(slopes: Floats) -> bool:
    """Wald's test on draws (draws, slopes), of the slopes that most of them hold."""
    from scipy.special import chdtri

    usual = slopes[:, usual_terms((slopes != 0).mean(axis=0))]
    mean, covariance = usual.mean(axis=0), np.atleast_2d(np.cov(usual.T))
    return bool(mean @ np.linalg.lstsq(covariance, mean)[0] > chdtri(len(mean), _LEVEL))
