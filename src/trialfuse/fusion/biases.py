"""What several estimates of one effect say of it, if each may have its own bias.

Given a hypothesis for each, the estimates c are normal about the effect with covariance Σ, their
errors' plus their biases'. Under a flat prior the effect is then normal with precision 1'Σ⁻¹1 about
the generalized least squares estimate, and the hypotheses weigh by how well the estimates agree.
"""

import numpy as np

from trialfuse.arrays import Floats, logsumexp

_MOST_KEPT = 64  # combinations of hypotheses: all of them, for three sources
# The prior chance that the sources share one bias, as registries with the same confounder would.
# Without it their agreement would count as proof, and widen the interval where all are wrong.
_SHARED = 0.5


def _normals(centres: Floats, covariances: Floats) -> tuple[Floats, Floats, Floats]:
    """For each Σ: the log likelihood, and the effect's mean and variance."""
    ones, weighed = np.linalg.solve(covariances, np.stack([centres**0, centres], axis=1)).T
    precisions = ones.sum(axis=0)
    means = weighed.sum(axis=0) / precisions
    misfits = ((centres[:, None] - means) * (weighed - means * ones)).sum(axis=0)
    logs = -(np.linalg.slogdet(covariances)[1] + np.log(precisions) + misfits) / 2
    return logs, means, 1 / precisions


def mixture(
    centres: Floats, covariance: Floats, weights: Floats, biases: Floats
) -> tuple[Floats, Floats, Floats]:
    """The log weights, means and variances of the effect's normal components. The hypotheses have
    prior `weights`, and `biases` (hypotheses, estimates) are their standard deviations."""
    biases, places = np.unique(biases, axis=0, return_inverse=True)
    log_priors, count = np.log(np.bincount(places.ravel(), weights)), len(centres)
    own, logs = np.empty((1, 0)), np.zeros(1)
    for last in range(count):  # an estimate at a time, so that combinations do not multiply
        added = np.tile(biases[:, last], len(own))
        own = np.column_stack([own.repeat(len(biases), axis=0), added])
        logs, seen = np.add.outer(logs, log_priors).ravel(), slice(last + 1)
        if len(own) > _MOST_KEPT:
            apart = covariance[seen, seen] + own[:, None] ** 2 * np.eye(last + 1)
            kept = np.argsort(-logs - _normals(centres[seen], apart)[0], kind="stable")[:_MOST_KEPT]
            own, logs = own[kept], logs[kept]
    added = np.concatenate([own[:, None] ** 2 * np.eye(count), biases[:, None] * biases[..., None]])
    likelihoods, means, variances = _normals(centres, covariance + added)
    logs = np.append(logs + np.log(1 - _SHARED), log_priors + np.log(_SHARED)) + likelihoods
    return logs - logsumexp(logs), means, variances
