"""The experiments of Lelova's thesis (University of Crete, 2023), with default settings."""

from typing import Any

import numpy as np

from trialfuse.analyses.fitting import adjustment_frame
from trialfuse.analyses.search import analyse
from trialfuse.api.boundary import markov_boundary
from trialfuse.arrays import sigmoid
from trialfuse.loading.load import load_dataset
from trialfuse.options import Options, gather_options
from trialfuse.simulation.simulate import Simulation, simulate
from trialfuse.studies.experiment import Experiment, Measures, Study, grid

_BINARY, _THREE_LEVEL = "thesis-binary", "thesis-three-level"
_STANDARD = (1.3, 1.25, 1.4, 1.15)
_BINARY_EXAMPLE, _ORDINAL_EXAMPLE = (0.3, 1.25, 1.4, 1.15), (0.9, 0.5, 1.4, 1.8)
# Shares of 10 runs that found the boundary, with 60, 100 and 400 rows.
_FIGURE_4_7 = {
    (0.4, 1.25, 1.4, 1.15): (1, 0.9, 1),
    (1.3, 1.25, 1.4, 1.15): (1, 1, 1),
    (0.4, 1.25, 1.4, 0.5): (0.9, 1, 1),
    (0.4, 0.6, 1.4, 0.5): (1, 1, 1),
    (0.3, 0.6, 1.4, 0.15): (0.1, 0.5, 1),
    (0.3, 0.6, 0.4, 0.15): (0.1, 0.6, 1),
    (1.3, 1.25, 1.4, 0.15): (0.4, 0.8, 1),
    (1.3, 0.25, 1.4, 0.15): (0.3, 0.8, 1),
    (0.3, 0.25, 2, 0.15): (0.1, 0.6, 1),
    (1.3, 1.25, 2, 1.15): (1, 0.9, 1),
}
_NOTES = (
    "Not redone, because the text does not give their coefficients: Figures 4.8, 5.12, 5.14 and "
    "5.15.",
    "Not compared: the marginal likelihoods printed in the worked examples and the posterior plots "
    "of Figures 4.3 and 4.4, which belong to single data sets that were not published. "
    "`trialfuse regress` gives both for a simulated table.",
    "Subset evidences are those that Algorithms 1 and 2 call for: one for each subset of the "
    "covariates, and two more for each subset of the boundary when there is a trial.",
)


def find_boundary(seed: int, scenario: str, **settings: Any) -> Measures:
    """Algorithm 1. A sample with only one outcome, which is refused, counts as a miss."""
    sim = simulate(scenario, seed=seed, trial_rows=0, **settings)
    if sim.observational[sim.outcome].nunique() == 1:
        return {"boundary_found": False, "subset_evidences": 0}
    found = markov_boundary(sim.observational, **sim.roles).covariates
    return {
        "boundary_found": _is_boundary(sim, found),
        "subset_evidences": 2 ** len(sim.covariates),
    }


def find_adjustment_sets(seed: int, scenario: str, **settings: Any) -> Measures:
    """Algorithm 2. Accepting any other set beside the true one counts as a miss."""
    sim = simulate(scenario, seed=seed, observational_rows=1_000, **settings)
    # The same test as `fit.adjustment_sets`, without the effects and predictions of a whole fit.
    options = gather_options(Options, **sim.roles)
    dataset = load_dataset(sim.observational, sim.trial, options)
    analysis, boundary = analyse(dataset, options)
    tested = adjustment_frame(dataset.schema, analysis.backend.adjustment_test())
    accepted = list(map(frozenset, tested.loc[tested["accepted"], "covariates"]))
    return {
        "boundary_found": _is_boundary(sim, boundary.record.covariates),
        "only_true_set": accepted == sim.truth.adjustment_sets,
        "subset_evidences": 2 ** len(sim.covariates) + 2 * len(tested),
    }


def predict_from_prior(seed: int, prior_scale: float, treated: int) -> Measures:
    """The three levels' probabilities for a patient with Z1 = 3 and Z2 = 1, before any data."""
    draws = np.random.default_rng(seed).normal(0, prior_scale, (100, 5))
    below = sigmoid(np.sort(draws[:, :2]) + (draws[:, 2:] @ [treated, 3, 1])[:, None])
    likeliest = np.diff(below, prepend=0, append=1).max(axis=1)
    return {"one_level_above_0.99": float(np.mean(likeliest > 0.99)), "subset_evidences": 0}


def _is_boundary(sim: Simulation, covariates: tuple[str, ...]) -> bool:
    return {*covariates, sim.treatment} == sim.truth.markov_boundary


_EXPERIMENTS = (
    Experiment(
        "examples-4.3",
        find_boundary,
        [
            {"scenario": _BINARY, "b": _BINARY_EXAMPLE, "observational_rows": 1_000},
            {"scenario": _THREE_LEVEL, "b": _ORDINAL_EXAMPLE, "observational_rows": 1_000},
        ],
        title="the worked examples of the boundary search (published: one run each)",
        published={"boundary_found": [1, 1]},
    ),
    Experiment(
        "section-4.3.1.1",
        find_boundary,
        grid(
            scenario=[_BINARY],
            b=[(0.4, 1.25, 1.4, 1.1), (1.3, 1.25, 1.4, 0.15)],
            observational_rows=[100, 1_000],
        ),
        title="binary outcome, strong and weak Z2 (published: 60 runs a cell)",
        published={"boundary_found": [0.98, 1, 0.66, 1]},
    ),
    Experiment(
        "figure-4.7",
        find_boundary,
        grid(scenario=[_BINARY], b=list(_FIGURE_4_7), observational_rows=[60, 100, 400]),
        title="binary outcome, also plotted as Figure 4.6 (published: 10 runs a cell)",
        averaged_over="b",
        published={"boundary_found": [share for row in _FIGURE_4_7.values() for share in row]},
    ),
    Experiment(
        "figures-4.9-4.11",
        predict_from_prior,
        grid(prior_scale=[100, 1], treated=[1, 0]),
        title="the share of prior draws that are all but sure of one level (published as plots)",
    ),
    Experiment(
        "figures-4.12-4.13",
        find_boundary,
        grid(
            scenario=[_THREE_LEVEL],
            b=[_ORDINAL_EXAMPLE, _STANDARD],
            observational_rows=[60, 100, 400],
        ),
        title="three levels, at Figure 4.7's sizes (published as plots, with no sizes in the text)",
    ),
    Experiment(
        "example-5.5",
        find_adjustment_sets,
        [{"scenario": _BINARY, "b": _BINARY_EXAMPLE, "trial_rows": 100}],
        title="the worked example of causal feature selection (published: one run)",
        published={"boundary_found": [1], "only_true_set": [1]},
    ),
    Experiment(
        "figures-5.11-5.13",
        find_adjustment_sets,
        grid(scenario=[_BINARY, _THREE_LEVEL], b=[_STANDARD], trial_rows=[50, 100, 150, 500]),
        title="causal feature selection with 1,000 observational rows (published as plots)",
    ),
    Experiment(
        "seven-levels",
        find_adjustment_sets,
        grid(scenario=["thesis-seven-level", "thesis-seven-level-2"], trial_rows=[400]),
        title="section 5.5.1.3 (for the second scenario the text gives both 87% and 90%)",
        published={"boundary_found": [1, 1], "only_true_set": [0.74, 0.87]},
    ),
)

STUDY = Study("thesis", _EXPERIMENTS, _NOTES, counted=("subset_evidences",))
