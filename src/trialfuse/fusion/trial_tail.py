"""A trial whose counts or amounts have a longer tail than the observational table's."""

from dataclasses import replace

import numpy as np

from trialfuse.arrays import Ints
from trialfuse.caching import knowing, known
from trialfuse.models.bending import some_rows
from trialfuse.models.likelihood import in_block, mixed
from trialfuse.models.problem import Problem
from trialfuse.models.search.posterior import Search
from trialfuse.outcomes.family import LogLinked
from trialfuse.outcomes.quasi import squared_scores, worth_of


def with_trial_worth(problem: Problem, search: Search, boundary: Ints) -> Problem:
    """With the trial's rows worth no more than the variance of their own scores allows."""
    family, trial = problem.model.family, problem.dataset.trial
    if not isinstance(family, LogLinked) or family.normal_scale or trial is None:
        return problem
    full, parts = family.straight, []
    point = problem.trial.under(problem.model_of(full)).fit(boundary[None], tolerance=0.05).means
    for block in some_rows(problem.trial).blocks:
        eta, own, _ = in_block(full, point, block.matrix[boundary], block)
        people = mixed(full, block, full.log_likelihood(block.outcome, eta, own))[1]
        parts.append((block.outcome, people.ravel(), eta))
    outcome, people, eta = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    claimed = search.screen.fit(boundary[None]).means[:, : family.own_count]
    squares, people = squared_scores(family, outcome, people, eta, claimed)
    if not (seen := worth_of(family) * (squares @ people)) > people.sum():
        return problem
    dataset = replace(problem.dataset, trial=trial.weighted(people.sum() / seen))
    same = known(problem, "gaps", "observational", "take_up")
    return knowing(replace(problem, dataset=dataset), **same)
