"""What one run of each simulated experiment of the validity study does."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

import trialfuse as tf
from trialfuse.fusion.implied import Implied
from trialfuse.fusion.sides import Sides
from trialfuse.fusion.source import Weighting
from trialfuse.fusion.verdict import judge
from trialfuse.studies.experiment import Experiment, Measures, grid
from trialfuse.studies.shared_registry import anchorings, searched
from trialfuse.studies.validity.grid import (
    BIASES,
    GROSS,
    SCENARIOS,
    Bias,
    Scenario,
    World,
    world,
    world_of,
)
from trialfuse.studies.validity.rivals import Rivals, adjusted_means
from trialfuse.studies.validity.scores import (
    Known,
    judged_measures,
    mean_weights,
    scores,
    true_value,
)

TRIALS_PER_REGISTRY = 50


def sweep(seed: int, scenario: str, bias: Bias) -> Measures:
    truth = world(scenario, bias)
    sim = truth.draw(seed)
    fit = tf.fit(sim.observational, sim.trial, **sim.roles)
    return scores(fit, Known.of(sim, truth.arm_means))


def headline(seed: int, scenario: str, bias: Bias) -> Measures:
    """Means over many trials that share one registry, whose search is most of a fit's cost."""
    truth, count = world(scenario, bias), TRIALS_PER_REGISTRY
    sim = truth.draw(seed, trial_rows=count * SCENARIOS[scenario].trial_rows)
    analysis = searched(sim.observational, sim.trial, **sim.roles)
    schema, everyone = analysis.dataset.schema, analysis.dataset.randomized
    # Dealing by arm gives every trial the allocation exactly.
    order = np.argsort(everyone.arm * ("allocation" in truth.arguments), kind="stable")
    measures = judged_measures(schema)
    leading, difference = (true_value(each, truth.arm_means) for each in measures)
    found = []
    for anchoring in anchorings(analysis, (order[first::count] for first in range(count))):
        trial = anchoring.scores
        headline, anchored = (trial.arm_means().compare(each, 1, 0) for each in measures)
        (lower, upper), estimate = headline.limits(), anchored.estimate
        lower, upper = measures[0].shown(np.array([lower, upper]))
        adjusted = true_value(measures[1], adjusted_means(anchoring.dataset))
        conflict = np.nan
        if bias == 0:
            correction = Weighting(analysis.source, trial.trial).correction()
            sides = Sides.of(Implied(analysis.source, trial), correction)
            conflict = judge(schema, trial, sides, None).label == "conflict"
        errors = np.array([estimate, adjusted]) - difference
        found.append([lower <= leading <= upper, *errors**2, conflict])
    names = ("headline_covered", "anchored_squared_error", "adjusted_squared_error", "conflict")
    return dict(zip(names, np.mean(found, axis=0), strict=True))


def scenario_experiments(usual: Sequence[Scenario], hard: Sequence[Scenario]) -> list[Experiment]:
    return [
        Experiment(
            "sweep",
            sweep,
            grid(scenario=[each.name for each in usual], bias=BIASES),
            runs=30,
            title="whole fits and their rivals; the bias is in the trial's standard errors",
            paired=["bias"],
        ),
        Experiment(
            "headline",
            headline,
            grid(scenario=[each.name for each in (*usual, *hard)], bias=[0, GROSS]),
            runs=14,
            title=f"the headline interval, in {TRIALS_PER_REGISTRY} trials for each registry",
        ),
    ]


@cache
def _world_in_margins(family: str, margins: float) -> World:
    """The default margin is a tenth of the outcome's deviation, which confounding itself moves."""
    arguments: dict[str, Any] = {"family": family, "covariates": 3, "slope": 0.7}
    found = world_of(arguments)
    for _ in range(2 * bool(margins)):
        outcome = found.draw(0, trial_rows=200_000).trial["outcome"]
        deviation = (outcome == outcome.max() if family == "categorical" else outcome).std()
        found = world_of(arguments | {"bias": margins * 0.1 * float(deviation)})
    return found


def verdict(seed: int, family: str, trial_rows: int, margins: float) -> Measures:
    sizes = {"trial_rows": trial_rows, "observational_rows": 3 * trial_rows}
    sim = _world_in_margins(family, margins).draw(seed, **sizes)
    label = tf.fit(sim.observational, sim.trial, **sim.roles).record.verdict.label
    return {"consistent": label == "consistent", "conflict": label == "conflict"}


def modifier(seed: int, family: str, trial_rows: int, modification: float) -> Measures:
    sim = tf.simulate(
        seed=seed,
        family=family,
        trial_rows=trial_rows,
        observational_rows=25 * trial_rows,
        covariates=10,
        modification=modification,
    )
    fit = tf.fit(sim.observational, sim.trial, **sim.roles)
    alone = tf.fit(sim.observational, sim.trial, **sim.roles, borrowing="none")
    known, schema = Known.of(sim, np.empty(0)), fit.description.schema
    ridge = Rivals(fit.with_rows().dataset, known.table(schema)).trial_ridge
    truth, by_ridge = (mean_weights(schema) @ (m[1] - m[0]) for m in (known.responses, ridge))
    benefits = {
        "benefit": fit.benefit(known.people)["estimate"],
        "trial_search": alone.benefit(known.people)["estimate"],
        "trial_ridge": by_ridge,
    }
    return {
        "found": "x1" in fit.boundary.modifiers,
        "false_modifier": bool(set(fit.boundary.modifiers) - {"x1"}),
        **{f"{name}_squared_error": np.mean((b - truth) ** 2) for name, b in benefits.items()},
    }
