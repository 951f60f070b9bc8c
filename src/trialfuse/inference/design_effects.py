"""What a design's rows are worth to a likelihood, which takes them for independent people who
were all allocated alike."""

from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.inference.allocation import with_allocation
from trialfuse.inference.anchored import Anchoring
from trialfuse.inference.design import Design
from trialfuse.inference.intervals import Student
from trialfuse.inference.scores import Scores
from trialfuse.models.problem import outcome_family
from trialfuse.tables.table import Dataset, Table


def _design_effect(scores: Scores) -> float:
    """Kish's ratio of variances, with clusters and without, for the arms' contrasts. It is taken
    from the intervals' widths, so that it allows for few clusters, and is at least one."""
    trial, arms = scores.trial, scores.design.arms

    def spread(design: Design) -> float:
        means = replace(scores, design=design).arm_means().estimate
        outputs = range(means.value.shape[1])
        contrasts = (means[arm, at] - means[0, at] for arm in range(1, arms) for at in outputs)
        return float(sum(np.ptp(Student.of(each).limits()) ** 2 for each in contrasts))

    extras = {role: values for role, values in trial.extras.items() if role != "cluster"}
    independent = spread(Design(replace(trial, extras=extras), arms))
    ratio = spread(scores.design) / independent if independent > 0 else 1.0
    return max(ratio, 1.0) if np.isfinite(ratio) else 1.0


def _as_independent(dataset: Dataset, trial: Table) -> Table:
    design = Design(with_allocation(dataset.schema, trial), dataset.schema.arm_count)
    if not design.table.extras.keys() & {"stratum", "probability", "sampling_weight", "cluster"}:
        return trial
    shares = np.bincount(trial.arm, trial.weights) / trial.weights.sum()
    stabilized = design.weights * shares[trial.arm] / design.chances
    worth = (trial.weights @ stabilized) / (trial.weights @ stabilized**2)
    if design.cluster is not None:
        ranking = np.arange(len(dataset.schema.covariates))
        worth /= _design_effect(Anchoring(dataset, None, ranking).scores)
    return replace(trial, weights=trial.weights * stabilized * worth)


def for_likelihood(dataset: Dataset) -> Dataset:
    """With the trial's rows weighted by whom they represent over their chance of their arm, so
    that no stratum confounds the arms, and to a total of Kish's effective size."""
    assert dataset.trial is not None
    if (trial := _as_independent(dataset, dataset.trial)) is dataset.trial:
        return dataset
    observational = trial if dataset.alone else dataset.observational
    return replace(dataset, observational=observational, trial=trial)


def registry_design_effects(dataset: Dataset) -> Floats:
    """(2,): what the observational table's clusters multiply the variance by, of the arms' common
    level and of their differences. A sample shows the part that its share of each cluster does."""
    table = dataset.sample
    if "cluster" not in table.extras:
        return np.ones(2)
    observed, arms = outcome_family(dataset).observed(table.outcome_columns), np.unique(table.arm)

    def variances(*roles: str) -> Floats:
        design = Design.of_sample(table, roles)
        first, *others = (design.mean(observed, table.arm == arm) for arm in arms)
        differences = sum(np.trace((other - first).covariance) for other in others)
        return np.array([np.trace(design.mean(observed).covariance), differences]) + 1e-300

    excess = variances("cluster") / variances() - 1
    return 1 + np.maximum(excess, 0.0) * dataset.outcome_moments.totals[0] / table.weights.sum()
