import numpy as np
import pytest
from scipy import stats

from trialfuse.analyses.graph_comparison.independence import dependences, variable


def dependence(first, second, given=(), weights=None):
    """Integer columns are unordered levels."""
    weights = np.ones(len(first)) if weights is None else weights
    first, second, *given = (
        variable(values.astype(float), weights, values.dtype.kind != "f")
        for values in (first, second, *given)
    )
    return dependences({"first": first}, second, given, weights).get("first")


def test_normal_columns_give_their_partial_correlation():
    z, a, noise = np.random.default_rng(0).normal(size=(3, 20_000))
    found = dependence(z + a, z - 0.3 * a + noise, [z])
    assert found.correlation == pytest.approx(-0.3 / np.sqrt(1.09), abs=0.02)


def test_two_events_give_the_chi_squared_test():
    rng = np.random.default_rng(1)
    a = rng.random(3000) < 0.5
    b = rng.random(3000) < 0.47 + 0.06 * a
    table = stats.contingency.crosstab(a, b).count
    expected = stats.chi2_contingency(table, correction=False).pvalue
    assert dependence(a, b).p_value == pytest.approx(expected, rel=0.05)


def test_weights_count_as_repeated_rows():
    rng = np.random.default_rng(2)
    z, a, b = rng.normal(size=(3, 300))
    counts, columns = rng.integers(1, 4, 300), (a + z, b + z, z)
    weighted = dependence(*columns[:2], columns[2:], counts.astype(float))
    a, b, z = (np.repeat(values, counts) for values in columns)
    assert weighted.p_value == pytest.approx(dependence(a, b, [z]).p_value)


def _curved(rng, z, w):
    return z**2 + rng.normal(size=len(z)), np.abs(z) + rng.normal(size=len(z)), [z]


def _skewed_sums(rng, z, w):
    given = [np.exp(z), np.exp(w)]
    return *(sum(given) + rng.exponential(size=(2, len(z)))), given


def _products(rng, z, w):
    return *(z * w + rng.normal(size=(2, len(z)))), [z, w]


def _shared_spread(rng, z, w):
    return *(np.exp(z) * rng.normal(size=(2, len(z)))), [z]


def _rare_events(rng, z, w):
    return *(rng.random((2, len(z))) < 0.01 + 0.03 * (z > 1)), [z > 1]


def _levels(rng, z, w):
    shift = 2 * ((z > 0) ^ (w > 0))
    return *(shift + rng.integers(4, size=(2, len(z)))), [z > 0, w > 0]


@pytest.mark.parametrize(
    "law", [_curved, _skewed_sums, _products, _shared_spread, _rare_events, _levels]
)
def test_true_independences_are_seldom_rejected(law):
    rng = np.random.default_rng(3)
    chances = [dependence(*law(rng, *rng.normal(size=(2, 2000)))).p_value for _ in range(60)]
    assert np.sum(np.array(chances) < 0.01) <= 3


def test_what_cannot_be_tested_is_left_out():
    z, a, b = np.random.default_rng(4).normal(size=(3, 200))
    assert dependence(a[:40], b[:40]) is None
    assert dependence(a, z > 0, [z > 0]) is None
    assert dependence(a, b, [np.arange(200) // 2]) is None
    assert dependence(np.where(z > 0, a, np.nan), b).complete == np.mean(z > 0)
