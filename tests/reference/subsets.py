"""The posterior over subsets the slow way: fit every one, with no screen and no chains."""

import itertools

import numpy as np
import pandas as pd
from scipy import special, stats

from trialfuse.loading.load import load_dataset
from trialfuse.models.evidence import true_evidence
from trialfuse.models.problem import build_problem
from trialfuse.models.search.space import REFINEMENT_CHANCE, SPARSITY
from trialfuse.options import SearchOptions, gather_options

LINEAR = {"splines": False, "interactions": False}
ROLES = {"outcome": "y", "treatment": "x", "covariates": "all"}


def correlated_table(rows, count, seed, correlation=0.5, slopes=(0.7, -0.5, 0.4), kind="binary"):
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((rows, count))
    for j in range(1, count):
        z[:, j] = correlation * z[:, j - 1] + np.sqrt(1 - correlation**2) * z[:, j]
    x = rng.integers(2, size=rows)
    eta = z[:, np.linspace(0, count - 1, len(slopes)).astype(int)] @ slopes + 0.5 * x
    latent = eta + rng.logistic(size=rows)
    y = {
        "binary": (latent > 0) * 1,
        "ordinal": np.digitize(latent, [-1, 0.5, 2]),
        "categorical": np.array(list("bac"))[np.digitize(latent, [-0.5, 1])],
        "continuous": eta + rng.standard_normal(rows),
    }[kind]
    frame = pd.DataFrame(z, columns=[f"z{j}" for j in range(count)])
    return pd.concat([frame, pd.DataFrame({"x": x, "y": y})], axis=1)


def log_subset_prior(size, count):
    if size == 0:
        return -np.log(count + 1)
    law = stats.betabinom(count, 1, SPARSITY)
    return np.log(law.pmf(size) / law.sf(0) * count / (count + 1) / special.comb(count, size))


def every_subset(data, integrate=False, **keywords):
    """The probability of each set of covariates, summed over its curves and interactions."""
    options = gather_options(SearchOptions, **keywords)
    problem = build_problem(load_dataset(data, None, options), options)
    basis, schema = problem.basis, problem.dataset.schema
    choices = []
    for covariate in range(len(schema.covariates)):
        extras = sorted(set(basis.kinds[basis.owners == covariate]) - {0})
        picks = [c for n in range(len(extras) + 1) for c in itertools.combinations(extras, n)]
        chance = [
            REFINEMENT_CHANCE ** len(c) * (1 - REFINEMENT_CHANCE) ** (len(extras) - len(c))
            for c in picks
        ]
        present = [((0, *c), p) for c, p in zip(picks, chance, strict=True)]
        choices.append(present if covariate in schema.always else [((), 1.0), *present])
    free = len(choices) - len(schema.always)
    names, columns, priors = [], [], []
    for choice in itertools.product(*choices):
        wanted = basis.owners < 0
        for covariate, (kinds, _) in enumerate(choice):
            wanted = wanted | ((basis.owners == covariate) & np.isin(basis.kinds, kinds))
        columns.append(np.flatnonzero(wanted))
        names.append(
            tuple(c.name for c, (k, _) in zip(schema.covariates, choice, strict=True) if k)
        )
        size = len(names[-1]) - len(schema.always)
        priors.append(log_subset_prior(size, free) + sum(np.log(p) for _, p in choice))
    width = max(map(len, columns))
    padded = np.array(
        [np.pad(c, (0, width - len(c)), constant_values=basis.width) for c in columns]
    )
    fits = problem.observational.fit(padded, tolerance=1e-7)
    log_posterior = fits.log_evidence + priors
    for index in np.flatnonzero(log_posterior > log_posterior.max() - 10) if integrate else ():
        found = true_evidence(problem.observational, padded[index], (fits, index), options, 0.004)
        log_posterior[index] = found.log_value + priors[index]
    totals = {}
    for name, probability in zip(names, special.softmax(log_posterior), strict=True):
        totals[name] = totals.get(name, 0.0) + probability
    return totals


def total_variation(boundary, exact):
    found = dict(zip(boundary.models["covariates"], boundary.models["probability"], strict=True))
    return sum(abs(found.get(key, 0.0) - exact.get(key, 0.0)) for key in {*found, *exact}) / 2


def inclusion(exact, names):
    return np.array([sum(p for subset, p in exact.items() if name in subset) for name in names])
