"""A posterior's responses, averaged over its draws or over people at a bounded cost."""

from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats, systematic_sample
from trialfuse.fusion.predictive import Draws, Predictive
from trialfuse.tables.table import Table

_MOST_PEOPLE, _PEOPLE_AT_ONCE, _RESPONSES_AT_ONCE = 1000, 32, 320
_DRAWS_FOR_SHIFT = 16  # a difference between two sets of people, so the draws' own noise cancels
_USUAL_RESPONSES = 10  # arms times outputs, past which fewer people are taken


def affordable(people: int, responses: int) -> int:
    """So many people, or as many as cost the same where each has many `responses`. Never under
    a tenth, since they must still span the covariates."""
    return int(np.clip(people * _USUAL_RESPONSES // responses, people // 10 + 8, people))


def with_gaps_drawn(posterior: Predictive, people: Table) -> Table:
    """Each gap filled once. A mean over many people then averages over the gaps too, at a fraction
    of the cost of doing so for each."""
    if not (isinstance(posterior, Draws) and np.isnan(people.values[posterior.covariates]).any()):
        return people
    found, values = posterior.gaps.complete(people, "prediction"), people.values.copy()
    values[:, found.rows] = found.drawn(np.random.default_rng(posterior.gaps.seed))
    return replace(people, values=values)


def mean_responses(posterior: Predictive, table: Table, arms: int, draws: int = 64) -> Floats:
    """(arms, outputs, rows): each person's posterior mean, from a few of the draws."""
    few = posterior.thinned(draws)
    parts = (table.take(slice(first, first + 1024)) for first in range(0, len(table), 1024))
    return np.concatenate([few.responses(p, range(arms)).mean(axis=1) for p in parts], axis=2)


def average_draws(posterior: Predictive, table: Table, arms: int, discrete: bool) -> Floats:
    """(draws, arms, outputs): the mean response over a table's people.

    For a large table the draws come from a sample of people, moved to the mean of all.
    """
    people, shift = table, np.zeros(1)
    outputs = posterior.thinned(2).responses(table.take(slice(1)), [0]).shape[2]
    if len(table) > (most := affordable(_MOST_PEOPLE, arms * outputs)):
        everyone = mean_responses(posterior, table, arms, _DRAWS_FOR_SHIFT)
        order = np.argsort(everyone[0, -1], kind="stable")
        rows = order[systematic_sample(table.weights[order], most)]
        sampled = table.take(rows)
        people = Table(sampled.outcome, sampled.arm, sampled.values, np.ones(len(rows)))
        shift = np.average(everyone, axis=2, weights=table.weights) - everyone[:, :, rows].mean(
            axis=2
        )
    step = max(_PEOPLE_AT_ONCE, _RESPONSES_AT_ONCE // (arms * outputs))
    step *= 8 if np.isnan(people.values).any() else 1
    parts = (people.take(slice(first, first + step)) for first in range(0, len(people), step))
    total = np.sum(
        [posterior.responses(p, range(arms)).swapaxes(1, 2) @ p.weights for p in parts], 0
    )
    means = total.transpose(2, 0, 1) / people.weights.sum() + shift
    return np.clip(means, 1e-15, 1 - 1e-15) if discrete else means
