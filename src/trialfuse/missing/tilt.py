"""What the copula misses in the observational table, as an exponential tilt of it:

    p(gaps | the rest, arm) ∝ the copula's density · exp(slopes @ features)

(Efron and Tibshirani 1996). A tilted covariate has a free shape in each arm, heaps of its own, and
links to other covariates that need not be straight. The completions stay, and their weights move.
"""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.missing.coding import indicators
from trialfuse.missing.joint import Joint

# In normal scores: a bump at each, smooth enough for a few completions to integrate. All features
# level off, or a fit would move the mass out to where the completions are too sparse to see it.
_BUMPS, _BOUND = np.array([[0], [1], [-1], [2], [-2]], np.float32), 3.0
_HEAP = 0.05  # the share of people from which an end of the range is one
_BENT_LINKS = 3  # to the closest features; the others' are straight


def _closeness(joint: Joint, covariates: Ints) -> Floats:
    """(features,): the largest correlation with any of these covariates, which have one each."""
    covariance, count = joint.normal.covariance, len(joint.coding.owners)
    own, spreads = np.flatnonzero(np.isin(joint.coding.owners, covariates)), np.diag(covariance)
    squares = covariance[own, :count] ** 2 / np.outer(spreads[own], spreads[:count])
    return squares.max(axis=0).round(6)


@dataclass(frozen=True)
class Tilt:
    covariates: Ints  # those that are tilted
    read: Ints  # those and the ones that they are linked to, ascending
    slopes: Floats  # (features,)

    @staticmethod
    def unfitted(joint: Joint, covariates: Ints, links: int, measured: Mask) -> "Tilt":
        """With about this many `links` each, to the closest features that were `measured`."""
        closeness = _closeness(joint, covariates) * measured[joint.coding.owners]
        closest = np.argsort(-closeness, kind="stable")[: links + 1]
        owners = joint.coding.owners[closest[closeness[closest] > 0]]
        narrow = owners[joint.coding.sizes[owners] <= links]
        tilt = Tilt(covariates, np.union1d(covariates, narrow), np.zeros(0))
        count = len(tilt.features(joint, joint.coding.quantiles[:, :1], np.zeros(1, np.intp)))
        return Tilt(covariates, tilt.read, np.zeros(count))

    def features(self, joint: Joint, values: Floats, arm: Ints) -> Floats:
        """(features, rows), of values without gaps. Single precision halves their cost."""
        coding, arms = joint.coding.of(self.read), joint.arm_count
        scores = coding.encode(values[self.read]).astype(np.float32)
        lines = _BOUND * np.tanh(scores / _BOUND)
        by_arm = np.vstack([np.ones(len(arm)), indicators(arm, arms) - 1 / arms], dtype=np.float32)
        parts = []
        for place in np.flatnonzero(np.isin(self.read, self.covariates)).tolist():
            closeness = _closeness(joint, self.read[[place]])[
                np.isin(joint.coding.owners, self.read)
            ]
            order = np.argsort(-closeness, kind="stable")
            own, others = coding.owners == place, lines[order[coding.owners[order] != place]]
            parts += [lines[own] * by_arm, lines[own] * others]
            if not coding.sizes[place]:
                heaps = values[self.read[place]] == coding.heaps(place, _HEAP)[:, None]
                shapes = np.vstack([heaps, np.exp(-((scores[own] - _BUMPS) ** 2))])[:, None]
                parts += [shapes * by_arm, shapes[: len(heaps) + 1] * others[:_BENT_LINKS]]
        return np.vstack([part.reshape(-1, len(arm)) for part in parts])
