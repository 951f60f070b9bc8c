"""Whether borrowing is safe and worth it: the reporting part of the validity study."""

from trialfuse.studies.experiment import Experiment, Study, grid
from trialfuse.studies.validity.figures import figures
from trialfuse.studies.validity.grid import HARD_REPORTING, REPORTING
from trialfuse.studies.validity.real import real, real_cells
from trialfuse.studies.validity.runs import modifier, scenario_experiments, verdict

_FAMILIES = ["binary", "continuous", "ordinal", "categorical"]


def validity(trials: str | None = None) -> Study:
    """`trials` is a folder that holds real trials; without one, only simulations are run."""
    experiments = [
        *scenario_experiments(REPORTING, HARD_REPORTING),
        Experiment(
            "verdict",
            verdict,
            grid(family=_FAMILIES, trial_rows=[1_000, 8_000], margins=[0, 1.1, 2]),
            runs=40,
            title="at a bias of so many margins, with a registry three times the trial",
        ),
        Experiment(
            "modifier",
            modifier,
            grid(family=_FAMILIES[:3], trial_rows=[300], modification=[0.3, 0.6]),
            runs=50,
            title="one effect modifier among 10 covariates, with a sound registry",
        ),
    ]
    if trials:
        title = "a small trial and a selected registry, drawn from a real trial"
        paired = ["selection", "path"]
        experiments.append(Experiment("real", real, real_cells(trials), 20, title, paired))
    notes = ["A loss is the excess log loss per person. docs/validity.md explains each measure."]
    return Study("validity", experiments, notes, conclusions=figures)


STUDY = validity()
