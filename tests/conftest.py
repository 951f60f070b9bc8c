"""`pytest --stream N` gives every seed other random numbers, to find tests that rest on luck."""

import numpy as np
import pytest


def pytest_addoption(parser):
    parser.addoption("--stream", type=int, default=0, help="mix this number into every seed")


@pytest.fixture(autouse=True, scope="session")
def other_stream(request):
    stream, usual = request.config.getoption("--stream"), np.random.default_rng

    def shifted(seed=None):
        is_plain = isinstance(seed, int | np.integer | list | tuple)
        return usual(np.random.SeedSequence(seed, spawn_key=(stream,)) if is_plain else seed)

    with pytest.MonkeyPatch.context() as patch:
        if stream:
            patch.setattr(np.random, "default_rng", shifted)
        yield
