import numpy as np
import pytest
from reference.subsets import log_subset_prior
from scipy import special

from trialfuse.models.search.space import size_prior


@pytest.mark.parametrize("count", [0, 1, 2, 7, 60])
def test_the_prior_over_subsets_is_as_stated_and_sums_to_one(count):
    found = size_prior(count)
    assert found == pytest.approx([log_subset_prior(size, count) for size in range(count + 1)])
    assert np.exp(found) @ special.comb(count, np.arange(count + 1)) == pytest.approx(1.0)
