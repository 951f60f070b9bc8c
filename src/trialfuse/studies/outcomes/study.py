"""Whether the headline covers for overdispersed counts and long-tailed amounts, beside a
confounded registry. No outcome is drawn from the family that is fitted."""

import trialfuse as tf
from trialfuse.simulation.simulate import simulate
from trialfuse.studies.experiment import Experiment, Measures, Study, grid

_REGISTRY_ROWS, _TRIAL_ROWS = 2000, 200
_NOISES = ["normal", "heavy-tailed", "skewed"]
_CONFOUNDING = 0.7


def cover(seed: int, family: str, noise: str, treated_per_control: int = 1) -> Measures:
    sim = simulate(
        observational_rows=_REGISTRY_ROWS,
        trial_rows=_TRIAL_ROWS,
        allocation=[1, treated_per_control],
        seed=seed,
        family=family,
        noise=noise,
        covariates=4,
        confounding=_CONFOUNDING,
    )
    # A long tail now and then throws a value so far that the checks ask whether it is sound.
    fit = tf.fit(sim.observational, sim.trial, **sim.roles, trusted=[sim.outcome])
    outcome, means = fit.description.schema.outcome, sim.truth.arms[["mean"]].to_numpy()
    found: dict[str, float | bool] = {}
    for measure in (*outcome.measures(), *outcome.optional_measures()):
        rows = fit.effects(measure=measure.name).set_index("estimator")
        lower, upper, error = (rows[name] for name in ("lower", "upper", "standard_error"))
        truth = measure.shown(measure.compute(means))
        found[f"{measure.name}_covered"] = bool(lower["anchored"] <= truth <= upper["anchored"])
        if measure.is_ratio:
            found["error_over_unadjusted"] = error["anchored"] / error["trial"]
    return found | {"conflict": fit.verdict.label == "conflict"}


STUDY = Study(
    "outcomes",
    [
        Experiment(
            "even",
            cover,
            grid(family=["count", "amount"], noise=_NOISES),
            runs=500,
            title=f"the anchored 95% intervals, in trials of {_TRIAL_ROWS}",
        ),
        Experiment(
            "uneven",
            cover,
            grid(family=["amount"], noise=["heavy-tailed"], treated_per_control=[3]),
            runs=500,
            title="the same with few controls, who may lack the long tail",
        ),
    ],
    notes=[
        f"The registry has {_REGISTRY_ROWS:,} rows, and a hidden cause adds {_CONFOUNDING} of a"
        " deviation to its log odds of treatment and to the outcome's log mean. Each person's mean"
        ' is multiplied by a log-normal factor ("normal"), a Pareto one of index 2.5'
        ' ("heavy-tailed"), or one that is tenfold for a tenth of people ("skewed"). The treated'
        " are followed for 30% less time."
    ],
)
