import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trialfuse.disclosure import FEWEST_PEOPLE, shared_quantiles

SHARES = np.linspace(0, 1, 201)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(0, 2**32), st.integers(10, 400), st.sampled_from([0.0, 0.3, 0.9]))
def test_quantiles_are_close_in_rank_and_nobodys_own(seed, rows, heaped):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(size=rows)
    values = np.where(rng.random(rows) < heaped, np.exp(np.minimum(values.round(), 2)), values)
    found = shared_quantiles(np.append(values, np.nan), SHARES)
    holders = (found[:, None] == values).sum(axis=1)
    assert ((holders == 0) | (holders >= FEWEST_PEOPLE)).all()
    assert (np.diff(found) >= 0).all()
    below, up_to = (np.searchsorted(np.sort(values), found, side) for side in ("left", "right"))
    slack = 3 * FEWEST_PEOPLE
    assert ((below - slack <= SHARES * rows) & (up_to + slack >= SHARES * rows)).all()
    np.testing.assert_allclose(shared_quantiles(3 * values + 7, SHARES), 3 * found + 7)


def test_common_values_give_the_usual_quantiles():
    values = np.repeat([1.0, 2.0, 7.0], [5, 60, 36])
    expected = np.quantile(values, SHARES, method="inverted_cdf")
    np.testing.assert_array_equal(shared_quantiles(values, SHARES), expected)


def test_weights_count_people():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=80), rng.integers(1, 7, 80)
    found = shared_quantiles(values, SHARES, weights.astype(float))
    np.testing.assert_allclose(found, shared_quantiles(values.repeat(weights), SHARES))


def test_an_outlier_moves_nothing():
    values = np.arange(100.0) ** 2
    far = np.append(values[:-1], 1e300)
    np.testing.assert_array_equal(shared_quantiles(far, SHARES), shared_quantiles(values, SHARES))


@pytest.mark.parametrize(
    ("values", "expected"),
    [([0] * 50 + [123.4] * 4, 0), ([63.5], 60), ([1, 2, 3, 4, 10], 4), ([], 0)],
)
def test_too_few_people_for_a_run(values, expected):
    assert (shared_quantiles(np.array(values, float), SHARES) == expected).all()
