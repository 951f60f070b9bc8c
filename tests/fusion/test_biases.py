"""Several estimates' mixture against quadrature, and the interval that it steers."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from trialfuse.fusion.biases import mixture
from trialfuse.fusion.steered import Steered
from trialfuse.inference.estimate import Estimate, Influence, Units
from trialfuse.inference.intervals import Student

WEIGHTS, BIASES = np.array([0.5, 0.3, 0.2]), np.array([0.0, 2.0, 9.0])


def density(found, effects):
    logs, means, variances = found
    return stats.norm.pdf(effects[:, None], means, np.sqrt(variances)) @ np.exp(logs)


@pytest.mark.parametrize("count", [1, 2, 5])  # five have more combinations than are kept
def test_the_mixture_is_the_effects_posterior(count):
    rng = np.random.default_rng(count)
    centres, root = rng.normal(size=count), rng.normal(size=(count, count + 2)) / 3
    effects, step = np.linspace(-60, 60, 2401, retstep=True)

    def likelihood(added):
        return stats.multivariate_normal.pdf(centres - effects[:, None], cov=root @ root.T + added)

    posterior = sum(w * likelihood(b**2) for w, b in zip(WEIGHTS, BIASES, strict=True))
    for each in map(list, product(range(3), repeat=count)):
        posterior += WEIGHTS[each].prod() * likelihood(np.diag(BIASES[each] ** 2))
    found = mixture(centres, root @ root.T, WEIGHTS, np.tile(BIASES[:, None], count))
    gap = np.abs(density(found, effects) - posterior / posterior.sum() / step).sum() * step
    assert gap < (1e-6 if count < 5 else 0.05)


@pytest.mark.parametrize("biases", [(0, 0), (0, 3), (1.5, 1.5), (-3, 3)])
def test_coverage_is_exact_whatever_the_biases(biases):
    """Given the sources' own errors, the anchored estimate goes through its quantiles."""
    loadings = np.array([[1.0, 0.0, 0.0], [0.3, 0.3, 0.1], [0.1, 0.0, 0.5]])
    units = Units(np.ones(3), np.zeros(3, np.intp), are_people=False)
    influence, covered = Influence(units, loadings, np.array([np.inf])), []
    for y in stats.norm.ppf((np.arange(200) + 0.5) / 200):
        stack = Estimate(loadings @ [y, 0.4, -1.0] + [0, *biases], (influence,))
        lower, upper = Steered(
            Student(y, 1.0), stack, WEIGHTS, np.tile(BIASES[:, None], 2)
        ).limits()
        covered.append(lower <= 0 <= upper)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.011)
