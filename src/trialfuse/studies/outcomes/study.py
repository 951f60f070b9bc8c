"""Whether the headline covers for overdispersed counts, long-tailed amounts and censored times,
beside a confounded registry. No outcome is drawn from the family that is fitted."""

from collections import defaultdict

import numpy as np
import pandas as pd

from trialfuse.simulation.simulate import simulate
from trialfuse.studies.experiment import Experiment, Measures, Study, grid
from trialfuse.studies.outcomes import modifiers, predictions, survival, tails
from trialfuse.studies.shared_registry import anchorings, searched

_REGISTRY_ROWS, _TRIAL_ROWS = 2000, 200
_NOISES = ["normal", "heavy-tailed", "skewed"]
_CONFOUNDING = 0.7
_TRIALS = 10  # that share a registry, whose search is most of a fit's cost


def cover(seed: int, family: str, noise: str, treated_per_control: int) -> Measures:
    """Means over the trials of one registry."""
    sim = simulate(
        observational_rows=_REGISTRY_ROWS,
        trial_rows=_TRIALS * _TRIAL_ROWS,
        allocation=[1, treated_per_control],
        seed=seed,
        family=family,
        noise=noise,
        covariates=4,
        confounding=_CONFOUNDING,
    )
    # A long tail now and then throws a value so far that the checks ask whether it is sound.
    analysis = searched(sim.observational, sim.trial, **sim.roles, trusted=[sim.outcome])
    outcome = analysis.dataset.schema.outcome
    truth, found = sim.truth.arms[["mean"]].to_numpy(), defaultdict(list)
    for trial in anchorings(analysis, np.arange(len(sim.trial)).reshape(_TRIALS, -1)):
        means = trial.scores.arm_means()
        for measure in (*outcome.measures(), *outcome.optional_measures()):
            lower, upper = means.compare(measure, 1, 0).limits()
            name, true = "ratio" if measure.is_ratio else "difference", measure.compute(truth)
            found[f"{name}_covered"].append(lower <= true <= upper)
            found[f"{name}_too_high"].append(lower > true)
            found[f"{name}_too_low"].append(upper < true)
    return {name: float(np.mean(values)) for name, values in found.items()}


_EXPERIMENTS = [
    Experiment(
        "headline",
        cover,
        grid(family=["count", "amount"], noise=_NOISES, treated_per_control=[1, 3]),
        runs=100,
        title=f"the anchored 95% intervals, in trials of {_TRIAL_ROWS}",
    ),
    tails.EXPERIMENT,
    predictions.EXPERIMENT,
    modifiers.EXPERIMENT,
    *survival.EXPERIMENTS,
]
_LAYOUTS = {
    "tails": tails.by_law,
    "predictions": predictions.by_registry,
    "modifiers": modifiers.by_effect,
}


def conclusions(runs: pd.DataFrame) -> pd.DataFrame:
    """Of an experiment that was run alone: each cell's means, laid out as it asks."""
    part, *others = (each for each in _EXPERIMENTS if each.name in set(runs["experiment"]))
    if others:
        return pd.DataFrame()
    measures = runs.loc[:, "failure":].drop(columns="failure").astype(float)
    cells = measures.groupby([runs[name] for name in part.cells[0]], sort=False).mean()
    cells = _LAYOUTS[part.name](cells) if part.name in _LAYOUTS else cells
    return cells.rename(columns=lambda name: name.replace("_", " "))


STUDY = Study(
    "outcomes",
    _EXPERIMENTS,
    notes=[
        f"A run of counts or amounts has {_TRIALS} trials. Their registry has"
        f" {_REGISTRY_ROWS:,} rows, and a hidden"
        f" cause adds {_CONFOUNDING} of a deviation to its log odds of treatment and to the"
        " outcome's log mean. Each person's mean is multiplied by a log-normal factor"
        ' ("normal"), a Pareto one of index 2.5 ("heavy-tailed"), or one that is tenfold for a'
        ' tenth of people ("skewed"). The treated are followed for 30% less time.'
    ],
    conclusions=conclusions,
)
