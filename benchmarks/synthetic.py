"""The tables that the benchmarks time: treatment `x`, outcome `y`, covariates `z0`, `z1`, ..."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

SLOPES = (0.7, -0.5, 0.4, 0.3)
EFFECT = 0.5
CORRELATION = 0.5
ORDINAL_LEVELS = 7
TRIAL_ROWS = 400


def causes(covariates: int, count: int = len(SLOPES)) -> list[int]:
    """Which covariates matter: `count` of them, evenly spread."""
    return [index * covariates // count for index in range(count)]


def make_table(
    rows: int,
    covariates: int,
    rng: np.random.Generator,
    family: str = "binary",
    slopes: Sequence[float] = SLOPES,
) -> pd.DataFrame:
    """Standard normal covariates with AR(0.5) correlation, and a randomized treatment.

    For the family "table" the outcome is binary and each covariate is cut at zero. Times to an
    event are log-normal, and about four in ten are censored.
    """
    values = rng.standard_normal((covariates, rows))
    for index in range(1, covariates):
        values[index] *= np.sqrt(1 - CORRELATION**2)
        values[index] += CORRELATION * values[index - 1]
    if family == "table":
        values = (values > 0).astype(int)
    treated = rng.integers(2, size=rows)
    predictor = EFFECT * treated + np.asarray(slopes) @ values[causes(covariates, len(slopes))]
    columns = {f"z{index}": column for index, column in enumerate(values)}
    frame = pd.DataFrame({"y": draw_outcome(predictor, family, rng), "x": treated, **columns})
    if family != "survival":
        return frame
    times, left = np.exp(-frame["y"]), rng.uniform(0, 3, rows)
    return frame.assign(y=np.minimum(times, left), event=1 * (times < left))


def draw_outcome(predictor: np.ndarray, family: str, rng: np.random.Generator) -> np.ndarray:
    if family in ("continuous", "survival"):
        return predictor + rng.standard_normal(len(predictor))
    if family == "count":
        return rng.poisson(np.exp(predictor) * rng.gamma(2, 0.5, len(predictor)))
    if family == "amount":
        spent = np.exp(predictor + rng.standard_normal(len(predictor)))
        return spent * (rng.random(len(predictor)) < 0.7)
    if family == "categorical":
        utilities = np.outer(predictor, [0, 1, -1]) + rng.gumbel(size=(len(predictor), 3))
        return np.array(["a", "b", "c"])[utilities.argmax(axis=1)]
    latent = predictor + rng.logistic(size=len(predictor))
    if family == "ordinal":
        return np.digitize(latent, np.linspace(-2, 2, ORDINAL_LEVELS - 1))
    return (latent > 0).astype(int)


def roles_of(family: str) -> dict[str, object]:
    """The options that read these tables."""
    times = {"event": "event", "horizon": 1} if family == "survival" else {}
    return {"outcome": "y", "treatment": "x", "covariates": "all", "family": family, **times}


def covariate_names(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if name.startswith("z")]
