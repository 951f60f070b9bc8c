"""Who was randomized to each arm, and what they were like, under the rule for small cells."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from trialfuse.analyses.subgroups.groups import MOST_VALUES, groups_by_value, largest_groups
from trialfuse.arrays import Floats, Mask, sums_by
from trialfuse.column import Column, Label
from trialfuse.disclosure import FEWEST_PEOPLE, shared_counts, shared_quantiles
from trialfuse.results.fit import FitRecord
from trialfuse.tables.table import Dataset, Table

OTHER, MISSING = "(other)", "(missing)"
QUARTILES = ["median", "lower_quartile", "upper_quartile"]
_MOST_COVARIATES = 40

Groups = list[tuple[Label | tuple[Label, ...] | None, Mask]]


def describe_arms(dataset: Dataset) -> pd.DataFrame:
    """By arm: the people who were randomized and those with an outcome; and where they apply the
    events, the exposure, the clusters, and those who took the arm that they were given."""
    schema, trial = dataset.schema, dataset.randomized
    seen, extras = ~np.isnan(trial.outcome), trial.extras

    def total(values: Floats | Mask) -> Floats:
        return sums_by(trial.arm, trial.weights * np.nan_to_num(values), schema.arm_count)

    found = {"people": total(np.ones(len(trial))), "with_outcome": total(seen)}
    if schema.outcome.counts_events:
        found["events"] = total(trial.outcome)
    if "event" in extras:  # of interest, without those that compete
        found["events"] = total((extras["event"] == 1) & seen)
    if "exposure" in extras:
        found["exposure"] = total(extras["exposure"] * seen)
    if "cluster" in extras:
        arms = range(schema.arm_count)
        found["clusters"] = np.array(
            [len(np.unique(extras["cluster"][trial.arm == a])) for a in arms]
        )
    if "received" in extras:
        found["as_assigned"] = total(extras["received"] == trial.arm)
    return pd.DataFrame({"arm": pd.Series(schema.arm_labels, dtype=object), **found})


def _groups(column: Column, values: Floats, weights: Floats) -> Groups:
    """The commonest levels, the rest and the gaps. Numbers form one group, without a name."""
    gaps = np.isnan(values)
    named: Groups = [(None, ~gaps)]
    if column.is_factor or len(np.unique(values[~gaps])) <= MOST_VALUES:
        named = [*largest_groups(groups_by_value(column, values, weights), weights, FEWEST_PEOPLE)]
    rest = ~np.any([gaps, *(inside for _, inside in named)], axis=0)
    return [group for group in (*named, (OTHER, rest), (MISSING, gaps)) if group[1].any()]


def _counts(groups: Groups, trial: Table) -> Floats:
    """(arms, groups), with NaN for what is withheld."""
    by_arm = [np.bincount(trial.arm, trial.weights * inside) for _, inside in groups]
    return np.array([shared_counts(counts) for counts in np.transpose(by_arm)])


def _pooled(groups: Groups, trial: Table) -> Groups:
    """Levels that some arm would withhold become one group, unless that is all of them."""
    hidden = np.isnan(_counts(groups, trial).sum(axis=0))
    if hidden.all() or not hidden.any():
        return groups
    names, masks = zip(*itertools.compress(groups, hidden), strict=True)
    return [*itertools.compress(groups, ~hidden), (names, np.any(masks, axis=0))]


def _rows(column: Column, values: Floats, trial: Table) -> Iterator[tuple[object, ...]]:
    groups = _groups(column, values, trial.weights)
    groups = groups if groups[0][0] is None else _pooled(groups, trial)
    for arm, counts in enumerate(_counts(groups, trial)):
        weights = trial.weights * (trial.arm == arm)
        for (group, inside), count in zip(groups, counts, strict=True):
            quartiles, these = np.full(3, np.nan), inside & (weights > 0)
            if group is None and weights[these].sum() >= FEWEST_PEOPLE:
                quartiles = shared_quantiles(values[these], [0.5, 0.25, 0.75], weights[these])
            yield column.name, group, arm, count, count / weights.sum(), *quartiles


def describe_baseline(record: FitRecord, dataset: Dataset) -> pd.DataFrame:
    """Of all who were randomized, the likeliest covariates first. A withheld number is NaN."""
    schema, trial = record.description.schema, dataset.randomized
    trial = replace(trial, weights=trial.headcounts)
    places = [place for place in record.boundary.ranking if schema.covariates[place].in_trial]
    rows = [
        row
        for place in places[:_MOST_COVARIATES]
        for row in _rows(schema.covariates[place], trial.values[place], trial)
    ]
    numbers = ["people", "share", *QUARTILES]
    frame = pd.DataFrame(rows, columns=["covariate", "group", "arm", *numbers], dtype=object)
    frame["arm"] = pd.Series([schema.arm_labels[arm] for arm in frame["arm"]], dtype=object)
    return frame.astype(dict.fromkeys(numbers, float))
