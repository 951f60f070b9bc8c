"""One entry point for every engine."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np

from trialfuse.arrays import LOG_TWO_PI
from trialfuse.engines.density import Density, Evidence, Gaussian, Request
from trialfuse.engines.importance import importance
from trialfuse.engines.nuts import nuts
from trialfuse.engines.smc import smc
from trialfuse.engines.whitened import Exhausted, Whitened

Engine = Literal["auto", "laplace", "importance", "smc", "nuts"]

_FEWEST_FOR_SMC = 2**17  # evaluations: its pilots and one round of islands on an easy density
# In more dimensions no proposal can be learned in time, so only the normal one is tried.
_MOST_LEARNED = 150


def integrate(
    density: Density,
    start: Gaussian,
    *,
    engine: Engine,
    rng: np.random.Generator,
    draws: int = 0,
    tolerance: float = 0.01,
    most: float = np.inf,
) -> Evidence:
    """The log integral of `density`, and `draws` equally weighted draws from it.

    `start` is the normal approximation at the mode. Evaluations are spent until the standard
    error of the log integral is within `tolerance`, or a cap is reached. A sampling engine sets
    `diagnostics["reliable"]` to 0 when its own checks say that the result cannot be trusted.
    "auto" spends at most `most` evaluations, and gives Laplace's result if those do not suffice.
    """
    target = Whitened(density, start)
    request = Request(rng, draws, tolerance)
    found = _auto(target, request, most) if engine == "auto" else _ENGINES[engine](target, request)
    diagnostics = found.diagnostics | {"evaluations": float(target.evaluations)}
    return replace(found, draws=target.restore(found.draws), diagnostics=diagnostics)


def _laplace(target: Whitened, request: Request) -> Evidence:
    peak = float(target.log_density(np.zeros((1, target.size)))[0])
    draws = request.rng.standard_normal((1, request.draws, target.size))
    return Evidence(peak + target.size * LOG_TWO_PI / 2, np.nan, "laplace", draws)


def _auto(target: Whitened, request: Request, most: float) -> Evidence:
    """Importance sampling, then SMC if the weights fail or fall far short of the request."""
    if target.size > _MOST_LEARNED:
        most = min(most, 300 + 4 * request.draws)
    target.most_evaluations, found = most, None
    with suppress(Exhausted):
        found = importance(target, request)
        precise = found.error <= request.acceptable_error
        varied = found.diagnostics["ess"] >= request.draws / 2
        if found.diagnostics["reliable"] and precise and varied:
            return found
        if most - target.evaluations >= _FEWEST_FOR_SMC:
            return smc(target, request)
    if found and found.diagnostics["reliable"]:  # less precise than was asked, and says so
        return found
    target.most_evaluations = np.inf
    return _laplace(target, request)


_ENGINES = {"laplace": _laplace, "importance": importance, "smc": smc, "nuts": nuts}
