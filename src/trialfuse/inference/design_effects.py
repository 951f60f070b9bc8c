"""What a design's rows are worth to a likelihood, which takes them for independent people who
were all allocated alike."""

from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats, sums_by
from trialfuse.inference.allocation import with_allocation
from trialfuse.inference.anchored import Anchoring
from trialfuse.inference.design import Design
from trialfuse.inference.intervals import Student
from trialfuse.inference.scores import Scores
from trialfuse.models.problem import outcome_family
from trialfuse.tables.table import Dataset, Table

_MOST_SLOPES = 30  # enough for their median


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


def _of_all_rows(dataset: Dataset, excess: Floats) -> Floats:
    """A design effect, from its excess over one in the sample, which has part of each cluster."""
    people = dataset.outcome_moments.totals[0]
    return 1 + np.maximum(excess, 0.0) * people / dataset.sample.weights.sum()


def _slopes_design_effect(dataset: Dataset) -> float:
    """What the observational table's clusters multiply a slope's variance by: a first-order
    correction as in Rao and Scott (1984). It is large for repeated measures, and near one for
    hospitals. The median keeps a hospital's own covariates from discounting all the others."""
    table = dataset.sample
    if "cluster" not in table.extras:
        return 1.0
    varying = np.flatnonzero(dataset.margins.covariates.spreads > 0)[:_MOST_SLOPES]
    if not len(varying):
        return 1.0
    sums, weights = dataset.margins.covariates, table.weights
    values = (table.values[varying] - sums.centres[varying, None]) / sums.spreads[varying, None]
    values = np.nan_to_num(values)
    matrix = np.vstack([values, table.arm == np.unique(table.arm)[:, None]])
    observed = outcome_family(dataset).observed(table.outcome_columns)
    slopes = np.linalg.lstsq(matrix * weights @ matrix.T, matrix * weights @ observed.T)[0]
    clusters = table.extras["cluster"].astype(np.intp)
    together, apart = np.full((2, len(values)), 1e-300)
    for residuals in observed - slopes.T @ matrix:
        scores = values * residuals
        together += (sums_by(clusters, scores * weights, clusters.max() + 1) ** 2).sum(axis=1)
        apart += scores**2 @ weights
    return float(_of_all_rows(dataset, np.median(together / apart) - 1))


def for_likelihood(dataset: Dataset) -> Dataset:
    """With the trial's rows weighted by whom they represent over their chance of their arm, so
    that no stratum confounds the arms, and to a total of Kish's effective size. The
    observational rows count for one over their design effect."""
    assert dataset.trial is not None
    trial = _as_independent(dataset, dataset.trial)
    if not dataset.alone and (effect := _slopes_design_effect(dataset)) > 1:
        dataset = dataset.weighted(1 / effect)
    if trial is dataset.trial:
        return dataset
    observational = trial if dataset.alone else dataset.observational
    return replace(dataset, observational=observational, trial=trial)


def registry_design_effects(dataset: Dataset) -> Floats:
    """(2,): what the observational table's clusters multiply the variance by, of the arms' common
    level and of their differences."""
    table = dataset.sample
    if "cluster" not in table.extras:
        return np.ones(2)
    observed, arms = outcome_family(dataset).observed(table.outcome_columns), np.unique(table.arm)

    def variances(*roles: str) -> Floats:
        design = Design.of_sample(table, roles)
        first, *others = (design.mean(observed, table.arm == arm) for arm in arms)
        differences = sum(np.trace((other - first).covariance) for other in others)
        return np.array([np.trace(design.mean(observed).covariance), differences]) + 1e-300

    return _of_all_rows(dataset, variances("cluster") / variances() - 1)
