"""Whether the hypotheses' probabilities go to 0 and 1 as both tables grow (Theorem 6.0.1)."""

import trialfuse as tf
from trialfuse.simulation.simulate import simulate
from trialfuse.studies.experiment import Experiment, Measures, Study, grid

_REGISTRY_ROWS_PER_TRIAL_ROW = 5


def weigh_hypotheses(seed: int, family: str, confounding: float, trial_rows: int) -> Measures:
    is_table = family == "table"
    sim = simulate(
        observational_rows=_REGISTRY_ROWS_PER_TRIAL_ROW * trial_rows,
        trial_rows=trial_rows,
        seed=seed,
        family="binary" if is_table else family,
        covariates=3,
        factors=3 if is_table else 0,
        factor_levels=2,
        confounding=confounding,
    )
    if is_table:
        roles = sim.roles
        roles["family"] = family
        fit = tf.fit(sim.observational, sim.trial, **roles)
        return {"identifiable": fit.findimb.probability_identifiable}
    fit = tf.fit(sim.observational, sim.trial, **sim.roles)
    by_hypothesis = fit.hypotheses.groupby("hypothesis")["probability"].sum()
    return {
        "identifiable": fit.findimb.probability_identifiable,
        "same_parameters": by_hypothesis.get("same parameters", 0.0),
    }


STUDY = Study(
    "consistency",
    [
        Experiment(
            family,
            weigh_hypotheses,
            grid(family=[family], confounding=[0, 1], trial_rows=[100, 1_000, 10_000]),
            title="mean posterior probability, with a registry five times the trial's size",
        )
        for family in ("table", "binary", "ordinal", "continuous")
    ],
    notes=[
        '"identifiable" is FindIMB\'s hypothesis, and "same parameters" that of adaptive '
        "borrowing. Each should go to 1 without a hidden confounder and to 0 with one."
    ],
)
