"""Simulation-based calibration (Talts and others 2018).

Parameters are drawn from the prior and rows from the model. If the posterior is right, the truth's
rank among its draws is uniform. Priors and likelihoods are written out afresh here, so that a
fault in a family cannot cancel itself.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special, stats

from trialfuse.analyses.regression import describe_posterior
from trialfuse.arrays import Floats, logsumexp, sigmoid, softmax
from trialfuse.loading.load import load_dataset
from trialfuse.models.evidence import true_evidence
from trialfuse.models.priors import SLOPE_SCALES, scale_mixture
from trialfuse.models.problem import build_problem
from trialfuse.options import EngineName, ModelOptions
from trialfuse.outcomes.hazards import Hazards
from trialfuse.outcomes.registry import OUTCOMES
from trialfuse.prior_choice import AdaptivePrior, NormalPrior
from trialfuse.studies.experiment import Experiment, Study, grid
from trialfuse.tables.roles import FamilyName

FAMILIES = tuple(OUTCOMES)
_LEVELS = {"binary": 2, "ordinal": 4, "categorical": 3}
_COVARIATES = ("a", "b")
_ROWS = 30
_DRAWS = 1000
_EXPOSURES = np.linspace(0.5, 2.0, _ROWS)
_SIZES = 1e-9, 1e6  # of the counts and amounts of a table that is kept
_NORMAL_SCALE = 2.0
_KNOT = 0.5  # of a baseline hazard, halfway to its horizon
_EXPECTED = {"in_middle_50": 0.5, "in_middle_90": 0.9, "slope_rank": 0.5, "likelihood_rank": 0.5}


def _from_prior(family: str, prior: str, rng: np.random.Generator) -> Floats:
    """Parameters in the order and form of `regress`'s terms."""
    normal = prior == "normal"
    shared = rng.choice(SLOPE_SCALES, p=softmax(-np.log(SLOPE_SCALES + 1 / SLOPE_SCALES)))
    scales = np.full(3, _NORMAL_SCALE) if normal else np.array([5.0, shared, shared])
    if family == "ordinal":
        cuts = np.sort(rng.normal(0, _NORMAL_SCALE if normal else 10, _LEVELS[family] - 1))
        if not normal and rng.random() < 0.5:  # the narrower spread, about the same mean
            cuts = cuts.mean() + (cuts - cuts.mean()) / 4
        return np.append(rng.normal(0, scales[1:]), cuts)
    if family == "categorical":
        logits = rng.normal(0, scales, (_LEVELS[family], 3))
        return (logits[1:] if normal else (logits[1:] - logits[0]) / np.sqrt(2)).ravel()
    if family == "count":
        return np.append(rng.normal(0, scales), rng.lognormal(-1, 2))
    if family == "amount":
        power = 0.01 + 0.99 * special.expit(rng.normal(0, 2))
        return np.append(rng.normal(0, scales, (2, 3)), [rng.lognormal(0, 1.5), power])
    if family == "survival":
        return rng.normal(0, [*scales, 1.5])
    own = rng.lognormal(-0.5, 1.5, int(family == "continuous"))
    return np.append(rng.normal(0, scales), own)


def _probabilities(family: str, points: Floats, x: Floats) -> Floats:
    """(points, levels, rows), from `x` (3, rows), whose first row is ones."""
    if family == "ordinal":
        below = sigmoid(points[:, 2:, None] - (points[:, :2] @ x[1:])[:, None])
        return np.diff(below, axis=1, prepend=0.0, append=1.0)
    logits = np.pad(points.reshape(len(points), -1, 3) @ x, [(0, 0), (1, 0), (0, 0)])
    return np.exp(logits - logsumexp(logits, axis=1)[:, None])


def _positive_amounts(points: Floats, x: Floats) -> tuple[Floats, Floats, Floats]:
    """The power c, and the shape and log scale of the gamma variable y^c."""
    power = points[:, 7:]
    shape = (power * points[:, 6:7]) ** -2
    log_mean = special.gammaln(shape + 1 / power) - special.gammaln(shape)
    return power, shape, power * (points[:, :3] @ x - log_mean)


def _hazards(points: Floats, x: Floats) -> tuple[Floats, Floats]:
    """Before the knot and after it."""
    shape, level = (
        points[:, 3:],
        np.exp(np.minimum(points[:, :3] @ x, 300)) / np.cosh(points[:, 3:]),
    )
    return level * np.exp(shape), level * np.exp(-shape)


def _outcomes(family: str, truth: Floats, x: Floats, rng: np.random.Generator) -> Floats:
    if family == "count":
        factors = rng.gamma(1 / truth[3], truth[3], _ROWS)
        means = _EXPOSURES * factors * np.exp(np.minimum(truth[:3] @ x, 300))
        return 1.0 * rng.poisson(np.minimum(means, 100 * _SIZES[1]))
    if family == "amount":
        power, shape, log_scale = (each[0] for each in _positive_amounts(truth[None], x))
        logs = (stats.loggamma.rvs(shape, size=_ROWS, random_state=rng) + log_scale) / power
        return np.exp(np.clip(logs, -300, 300)) * (rng.logistic(size=_ROWS) < truth[3:6] @ x)
    if family == "survival":  # censored at the exposures
        (early, late), clock = _hazards(truth[None], x), rng.standard_exponential(_ROWS)
        later = _KNOT + (clock - early * _KNOT) / (late + 1e-300)
        return np.where(clock < early * _KNOT, clock / (early + 1e-300), later)[0].clip(
            0, _EXPOSURES
        )
    if family == "continuous":
        return rng.normal(truth[:3] @ x, truth[3])
    return rng.multinomial(1, _probabilities(family, truth[None], x)[0].T).argmax(axis=1)


def _log_likelihood(family: str, points: Floats, x: Floats, y: Floats) -> Floats:
    if family == "count":
        odds = points[:, :3] @ x + np.log(_EXPOSURES * points[:, 3:])
        return stats.nbinom.logpmf(y, 1 / points[:, 3:], special.expit(-odds)).sum(axis=1)
    if family == "amount":
        power, shape, log_scale = _positive_amounts(points, x[:, y > 0])
        sizes = stats.loggamma.logpdf(power * np.log(y[y > 0]) - log_scale, shape) + np.log(power)
        return sizes.sum(1) + special.log_expit(np.where(y > 0, 1, -1) * (points[:, 3:6] @ x)).sum(
            1
        )
    if family == "survival":
        early, late = _hazards(points, x)
        struck = np.log(np.where(y <= _KNOT, early, late) + 1e-300) @ (y < _EXPOSURES)
        return struck - early @ np.minimum(y, _KNOT) - late @ np.maximum(y - _KNOT, 0)
    if family == "continuous":
        squares = ((y - points[:, :3] @ x) ** 2).sum(axis=1)
        return -0.5 * squares / points[:, 3] ** 2 - len(y) * np.log(points[:, 3])
    chosen = _probabilities(family, points, x)[:, y.astype(int), np.arange(len(y))]
    return np.log(np.maximum(chosen, 1e-300)).sum(axis=1)


def _is_kept(family: str, y: Floats) -> bool:
    """Choosing tables by their rows alone leaves the ranks uniform."""
    if family == "survival":
        return bool((y < _EXPOSURES).any() and y.min() > _SIZES[0])
    if family not in ("count", "amount"):
        return bool(np.ptp(y))
    fair = np.all((y == 0) | ((_SIZES[0] < y) & (y < _SIZES[1])))
    return bool(np.ptp(y) and fair and (family == "count" or not y.all()))


def ranks(seed: int, family: FamilyName, prior: str, engine: EngineName) -> dict[str, float]:
    """The share of draws below the truth: by term, then for the slopes' size and the likelihood."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((2, _ROWS))
    x = np.vstack([np.ones(_ROWS), (x - x.mean(axis=1)[:, None]) / x.std(axis=1)[:, None]])
    y: Floats = np.zeros(1)
    while not _is_kept(family, y):
        truth = _from_prior(family, prior, rng)
        y = _outcomes(family, truth, x, rng)
    options = ModelOptions(
        outcome="y",
        covariates=_COVARIATES,
        trusted=(*_COVARIATES, "y"),
        family=family,
        exposure="exposure" if family == "count" else None,
        event="event" if family == "survival" else None,
        levels=list(range(_LEVELS[family])) if family in _LEVELS else None,
        prior=NormalPrior(_NORMAL_SCALE) if prior == "normal" else AdaptivePrior(),
        engine=engine,
        seed=seed,
    )
    table = pd.DataFrame(
        dict(zip(_COVARIATES, x[1:], strict=True)) | {"y": y, "exposure": _EXPOSURES}
    )
    table["event"] = y < _EXPOSURES
    problem = build_problem(load_dataset(table, None, options), options)
    # The prior of a number follows its mean and spread, which must not depend on the truth.
    fixed = replace(problem.model.family, centre=0.0, spread=1.0)
    if family == "survival":  # and its knots follow its times
        fixed = Hazards(normal_scale=fixed.normal_scale, knots=(_KNOT,))
    mixture = scale_mixture(options.prior, fixed, problem.basis.kind_names)
    problem = replace(problem, model=replace(problem.model, family=fixed, prior=mixture))
    columns = np.arange(problem.basis.width)
    fits = problem.observational.fit(columns[None])
    evidence = true_evidence(problem.observational, columns, (fits, 0), options, 0.05, _DRAWS)
    record = describe_posterior(problem, columns, fits.means[0], evidence)

    points = np.vstack([truth, *record.evidence.draws])
    quantities = dict(zip(record.terms, points.T, strict=True))
    slopes = [v for term, v in quantities.items() if term.partition(":")[0] in _COVARIATES]
    quantities["slope_rank"] = np.linalg.norm(slopes, axis=0)
    quantities["likelihood_rank"] = _log_likelihood(family, points, x, y)
    return {name: float(np.mean(values[1:] < values[0])) for name, values in quantities.items()}


def _run(seed: int, family: FamilyName, prior: str, engine: EngineName) -> dict[str, float]:
    found = ranks(seed, family, prior, engine)
    whole = {name: found.pop(name) for name in ("slope_rank", "likelihood_rank")}
    distances = np.abs(np.array(list(found.values())) - 0.5)
    return {f"in_middle_{n}": float(np.mean(distances < n / 200)) for n in (50, 90)} | whole


def _experiment(engine: EngineName, runs: int, title: str) -> Experiment:
    cells = grid(engine=[engine], family=FAMILIES, prior=["adaptive", "normal"])
    expected = {name: [value] * len(cells) for name, value in _EXPECTED.items()}
    return Experiment(engine, _run, cells, runs, title, published=expected)


STUDY = Study(
    "calibration",
    [
        _experiment("auto", 500, "The default engine"),
        _experiment("smc", 100, "Tempered SMC"),
        _experiment("laplace", 500, "The normal approximation, which should fail"),
    ],
    notes=[
        f"Each run draws parameters from the prior and {_ROWS} rows from the model. in_middle is"
        " the share of terms inside their central 50% or 90% interval. The ranks are the share of"
        " draws below the truth, for the size of the slopes and for the log likelihood. The"
        " reference figures are what an exact posterior gives."
    ],
)
