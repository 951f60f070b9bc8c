"""The posterior over subsets and degrees of bias.

Each pair weighs prior × P(Do | subset) × P(De | Do, subset, hypothesis). The observational
posterior, widened by the bias, is the trial's prior, so only the trial's rows are read here.
"""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import LOG_TWO_PI, Floats, Ints, Mask, sigmoid, softplus, systematic_sample
from trialfuse.engines.newton import Quadratic, maximize, plus_diagonal, solve, whitened
from trialfuse.fusion.bends import trial_screen
from trialfuse.fusion.hypotheses import RELATED, UNRELATED, Hypothesis, bias_shapes
from trialfuse.fusion.predictive import Components
from trialfuse.inference.design_effects import registry_design_effects
from trialfuse.models.model import Fits
from trialfuse.models.problem import Problem
from trialfuse.models.search.chains import Sample
from trialfuse.models.search.climb import climb
from trialfuse.models.search.posterior import (
    UNREPORTED_TOLERANCE,
    Search,
    laplace_search,
    screen_subsets,
)
from trialfuse.models.search.screen import Screen

_SUBSETS = 24  # that stand for a posterior over subsets


@dataclass(frozen=True)
class Candidates:
    """Posteriors under hypotheses, each with its log weight apart from the hypothesis's prior."""

    columns: Ints
    means: Floats
    precisions: Floats
    log_weights: Floats
    hypotheses: list[Hypothesis]

    def components(self, weights: Floats) -> Components:
        return Components(self.columns, self.means, self.precisions, weights)


def representatives(sample: Sample, count: int = _SUBSETS) -> tuple[Ints, Floats]:
    """At most `count` subsets and their weights: the heavy ones, and a sample of the rest."""
    order = np.argsort(-sample.weights, kind="stable")
    weights = sample.weights[order]
    tails = np.cumsum(weights[::-1])[::-1]
    heavy = 0
    while heavy < min(count, len(order)) and tails[heavy] > 2e-3:
        if weights[heavy] * (count - heavy) < tails[heavy]:
            light = heavy + systematic_sample(weights[heavy:], count - heavy)
            shares = np.full(len(light), tails[heavy] / len(light))
            return np.append(order[:heavy], order[light]), np.append(weights[:heavy], shares)
        heavy += 1
    return order[:heavy], weights[:heavy] / weights[:heavy].sum()


def search_components(
    search: Search, problem: Problem, on_trial: bool, count: int = _SUBSETS
) -> Components:
    chosen, weights = representatives(search.sample, count)
    columns = search.space.columns(search.sample.states[chosen])
    regression = problem.trial if on_trial else problem.observational
    return Components.of(columns, search.fit(regression, columns), weights)


def _with_clusters(problem: Problem, known: Fits) -> Fits:
    """The observational posteriors, less sure of the arms' levels by their design effects."""
    level, effect = registry_design_effects(problem.dataset) - 1
    if not (level or effect):
        return known
    places = problem.model.coefficients_of(np.arange(problem.basis.base_width))
    roots = np.sqrt(np.where(places < places[0] + problem.model.family.predictors, level, effect))
    block, covariances = (slice(None), places[:, None], places), np.linalg.inv(known.precisions)
    covariances[block] += np.linalg.inv(known.precisions[block]) * np.outer(roots, roots)
    return replace(known, precisions=np.linalg.inv(covariances))


def _update(
    problem: Problem, columns: Ints, known: Fits, hypotheses: list[Hypothesis]
) -> Candidates:
    """Every subset under every hypothesis, weighted by P(De | Do, subset, hypothesis)."""
    variances = np.array([hypothesis.deviations for hypothesis in hypotheses]) ** 2
    size = known.means.shape[1]
    shapes = bias_shapes(problem, columns, known).reshape(len(columns), -1, size * size)
    bias = (variances @ shapes).reshape(len(columns), -1, size, size)
    covariances = (np.linalg.inv(known.precisions)[:, None] + bias).reshape(-1, size, size)
    precisions = np.linalg.inv(covariances)
    precisions = (precisions + precisions.mT) / 2
    means, columns = known.means.repeat(len(hypotheses), 0), columns.repeat(len(hypotheses), 0)
    height = whitened(precisions, means)[1] - 0.5 * size * LOG_TWO_PI
    prior = Quadratic.around(means, height, np.zeros(means.shape), precisions)

    # One expansion of the trial's likelihood gives all of a subset's hypotheses their first step.
    first = problem.trial.likelihood(columns[:: len(hypotheses)], known.means)
    rough = first[np.arange(len(means)) // len(hypotheses)] + prior
    step = solve(rough.information, rough.linear) - means
    unit = problem.model.family.unit(means[:, : problem.model.family.own_count])[:, None]
    reach = np.abs(step).max(axis=1, keepdims=True) / unit
    _, found = maximize(
        lambda members, at: problem.trial.likelihood(columns[members], at) + prior[members],
        means + step / np.maximum(reach, 1.0),
        tolerance=0.02,
    )
    gain, cost = whitened(found.information, found.linear)
    return Candidates(
        columns,
        solve(found.information, found.linear),
        found.information,
        found.constant + gain - cost + 0.5 * size * LOG_TWO_PI,
        hypotheses * len(known.means),
    )


def _joint_screen(problem: Problem, search: Search, state: Mask) -> Screen:
    """The observational screen plus the trial's, with the arms' levels free to differ."""
    model, columns = problem.model, search.space.columns(state[None])
    loose = _update(problem, columns, search.screen.fit(columns), [RELATED[-1]])
    point = np.zeros((1, model.size))
    point[0, model.coordinates(columns)[0]] = loose.means[0]
    trial = problem.trial.likelihood(np.arange(model.width + 1)[None], point)
    free = model.coordinates(np.arange(problem.basis.base_width))
    coupling = trial.information[0, free]
    precision = np.ones(len(free))
    precision[model.family.own_count :] /= (
        model.family.unit(point[:, : model.family.own_count]) ** 2
    )
    share = np.linalg.solve(plus_diagonal(coupling[:, free], precision), coupling)
    trial += Quadratic(np.zeros(1), -trial.linear[:, free] @ share, -(coupling.T @ share)[None])
    return replace(search.screen, whole=search.screen.whole + trial)


def _related_subsets(problem: Problem, search: Search) -> tuple[Ints, Fits, Floats]:
    """The subsets that matter given both tables: columns, observational fits and log weights."""
    space, sample = search.space, search.sample
    best = sample.states[search.log_posterior.argmax()][None]
    joint = _joint_screen(problem, search, best[0])
    scale = search.screen.by_scale(best).argmax(axis=1)
    before, after = (sigmoid(screen.log_odds(best, scale)) for screen in (search.screen, joint))
    # The subsets are sought again if the trial can see a term that the other table cannot.
    moved = bool(np.any(np.abs(after - before) > 0.2)) or len(problem.basis.trial_only) > 0
    if moved:
        inside, space = space.column_masks(best)[0], problem.space()
        best = np.array([[inside[columns[0]] for columns in space.columns_of_terms]], dtype=bool)
        joint = replace(joint, space=space, scales=slice(0, None))
        state = climb(joint, best[0])[0]
        sample = screen_subsets(
            joint.near(state), state, problem.options.seed, UNREPORTED_TOLERANCE
        )
    width = len(problem.model.coordinates(space.columns(best))[0])
    chosen, weights = representatives(sample, int(np.clip(500 // width, 8, _SUBSETS)))
    columns = space.columns(sample.states[chosen])
    known = search.fit(problem.observational, columns)
    log_weights = np.log(weights)
    if moved:
        log_weights += known.log_evidence - search.sample.log_total
        log_weights -= sample.log_evidence[chosen] - sample.log_total
    return columns, _with_clusters(problem, known), log_weights


def related(problem: Problem, search: Search, hypotheses: list[Hypothesis]) -> Candidates:
    """The hypotheses that learn from the observational table."""
    columns, known, log_weights = problem.once("related", lambda: _related_subsets(problem, search))
    found = _update(problem, columns, known, hypotheses)
    return replace(found, log_weights=found.log_weights + np.repeat(log_weights, len(hypotheses)))


def unrelated(problem: Problem, worth: float) -> Candidates:
    """The trial alone, searched over all the covariates that it measured. If its log evidence
    is plainly below `worth`, its best subset stands for all of them."""
    screen, state = trial_screen(problem)
    space = screen.space
    odds = screen.log_odds(state[None])[space.allowed(state[None])]
    total = float(screen.log_posterior(state[None])[0] + softplus(-np.abs(odds)).sum())
    if total < worth:
        columns = space.columns(state[None])
        found = Components.of(columns, screen.fit(columns), np.ones(1))
    else:
        seed = problem.options.seed
        search = problem.once(
            "trial search",
            lambda: laplace_search(problem.trial, (screen, state), seed, UNREPORTED_TOLERANCE),
        )
        found = search_components(search, problem, on_trial=True, count=2 * _SUBSETS)
        total = search.sample.log_total
    log_weights = np.log(found.weights) + total
    return Candidates(
        found.columns, found.means, found.precisions, log_weights, [UNRELATED] * len(log_weights)
    )
