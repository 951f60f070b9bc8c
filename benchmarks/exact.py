"""Inclusion probabilities the slow way: each subset that counts is fitted on the rows.

The prior and the Laplace evidence of one subset are trialfuse's. Its screen, its choice of
subsets to refit and its chains, which are what the comparison tests, play no part.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from synthetic import covariate_names, roles_of

from trialfuse.arrays import softmax
from trialfuse.loading.load import load_dataset
from trialfuse.models.problem import build_problem
from trialfuse.options import ModelOptions

MOST_ENUMERATED = 15
BATCH = 32
CHAINS = 32
ROUND = 500  # steps of each chain; the first round is thrown away
MOST_ROUNDS = 200


@dataclass(frozen=True)
class Exact:
    inclusion: pd.Series
    method: str


class Posterior:
    """The unnormalized log posterior of subsets (rows of booleans), each fitted once."""

    def __init__(self, frame: pd.DataFrame, family: str) -> None:
        self.names = covariate_names(frame)
        options = ModelOptions(**roles_of(family))
        problem = build_problem(load_dataset(frame, None, options), options)
        self.regression, self.space = problem.observational, problem.space()
        self.known: dict[bytes, float] = {}

    def __call__(self, subsets: np.ndarray) -> np.ndarray:
        keys = [packed.tobytes() for packed in np.packbits(subsets, axis=1)]
        new = list({key: at for at, key in enumerate(keys) if key not in self.known}.values())
        new.sort(key=lambda at: subsets[at].sum())  # a batch is padded to its largest subset
        for first in range(0, len(new), BATCH):
            batch = new[first : first + BATCH]
            fits = self.regression.fit(self.space.columns(subsets[batch]))
            values = fits.log_evidence + self.space.log_prior(subsets[batch])
            self.known.update(zip((keys[at] for at in batch), values, strict=True))
        return np.array([self.known[key] for key in keys])


def by_enumeration(posterior: Posterior) -> Exact:
    subsets = np.array(list(product([False, True], repeat=len(posterior.names))))
    inclusion = softmax(posterior(subsets)) @ subsets
    return Exact(pd.Series(inclusion, posterior.names), f"fitting all {len(subsets):,} subsets")


def greedy_start(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """A local best subset, and how readily to propose adding each covariate.

    That is mostly its odds there. Those that looked good on the way up may stand in for a
    member, so they are proposed more often.
    """
    count = len(posterior.names)
    subset, on_the_way = np.zeros(count, dtype=bool), []
    while True:
        gains = posterior(subset ^ np.eye(count, dtype=bool)) - posterior(subset[None])
        on_the_way.append(np.exp(np.minimum(np.where(subset, 0.0, gains), 0.0)))
        if gains.max() <= 0:
            return subset, on_the_way[-1] + 0.1 * np.mean(on_the_way, axis=0) + 0.5 / count
        subset[gains.argmax()] ^= True


def metropolis_round(
    posterior: Posterior, subsets: np.ndarray, add_rates: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Move the chains `subsets` by single additions and removals; their mean over the round."""
    chains, total = np.arange(CHAINS), np.zeros(subsets.shape)
    for _ in range(ROUND):
        rates = np.where(subsets, 1.0, add_rates)
        edges = rates.cumsum(axis=1)
        flipped = (edges < rng.random((CHAINS, 1)) * edges[:, -1:]).sum(axis=1)
        proposed = subsets.copy()
        proposed[chains, flipped] ^= True
        return_rates = np.where(proposed, 1.0, add_rates)
        there = rates[chains, flipped] / edges[:, -1]
        back = return_rates[chains, flipped] / return_rates.sum(axis=1)
        log_ratio = posterior(proposed) - posterior(subsets) + np.log(back / there)
        accepted = np.log(rng.random(CHAINS)) < log_ratio
        subsets[accepted] = proposed[accepted]
        total += subsets
    return total / ROUND


def by_metropolis(posterior: Posterior, rng: np.random.Generator, wanted_error: float) -> Exact:
    start, add_rates = greedy_start(posterior)
    subsets = np.tile(start, (CHAINS, 1))
    metropolis_round(posterior, subsets, add_rates, rng)
    total = np.zeros(subsets.shape)
    for rounds in range(1, MOST_ROUNDS + 1):
        total += metropolis_round(posterior, subsets, add_rates, rng)
        error = (total / rounds).std(axis=0, ddof=1).max() / np.sqrt(CHAINS)
        if error <= wanted_error:
            break
    method = (
        f"{CHAINS * ROUND * rounds:,} Metropolis steps in {CHAINS} chains that fitted"
        f" {len(posterior.known):,} subsets (largest Monte Carlo error {error:.4f})"
    )
    return Exact(pd.Series(total.mean(axis=0) / rounds, posterior.names), method)


def exact_inclusion(
    frame: pd.DataFrame, family: str, rng: np.random.Generator, *, long: bool
) -> Exact:
    posterior = Posterior(frame, family)
    if len(posterior.names) <= MOST_ENUMERATED:
        return by_enumeration(posterior)
    return by_metropolis(posterior, rng, wanted_error=0.002 if long else 0.005)
