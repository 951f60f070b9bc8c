"""Who benefits: the spread of people's own effects, and the effect within groups of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trialfuse.analyses.subgroups.curves import (
    followed_level,
    followed_weights,
    influential_covariates,
    leading_modifiers,
)
from trialfuse.analyses.subgroups.groups import groups_by_value, largest_groups, thirds
from trialfuse.arrays import Floats, Mask
from trialfuse.column import Label
from trialfuse.disclosure import shared_quantiles
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.averages import affordable, mean_responses
from trialfuse.results.fit import FitRecord

SMALLEST_GROUP = 20
_MOST_PEOPLE, _MOST_BINS = 2000, 16


@dataclass(frozen=True)
class Benefit:
    """The estimated effects of one arm on each of the trial's people, as a histogram."""

    arm: Label
    edges: Floats  # (bins + 1,); the outer bins also hold the one in a hundred beyond them
    shares: Floats  # (bins,)
    deciles: tuple[float, float, float]  # the first, the median and the last
    surely_higher: float  # the share of people whose 95% interval lies above zero
    surely_lower: float


@dataclass(frozen=True)
class Subgroups:
    """The anchored and the fused effect within groups of the trial's people."""

    covariate: str | None  # None for thirds of the outcome that is expected under the control
    effects: pd.DataFrame  # group, people, estimator, arm, estimate, lower, upper
    left_out: int  # people without a value, or in groups too small or too many to show


def describe_benefit(record: FitRecord, analysis: Analysis) -> tuple[Benefit, ...]:
    schema, weights = record.description.schema, followed_weights(record)
    trial = analysis.dataset.trial
    assert trial is not None
    most = affordable(_MOST_PEOPLE, schema.arm_count * schema.outcome.outputs)
    if len(trial) > most:
        trial = trial.evenly(trial.shuffled_order(record.options.seed), most)
    shares = trial.weights / trial.weights.sum()
    bins = int(np.clip(trial.weights.sum() / SMALLEST_GROUP, 3, _MOST_BINS))

    def of(arm: int, label: Label) -> Benefit:
        effect, lower, upper, _ = record.predictor.summaries(
            trial, [arm, schema.control], weights
        ).T
        low, first, median, last, high = shared_quantiles(
            effect, [0.01, 0.1, 0.5, 0.9, 0.99], trial.headcounts
        ).tolist()
        # An effect that is the same for everyone still needs a bin of some width.
        room = max(0.2 * abs(median) - (high - low), 1e-12) / 2
        edges = np.linspace(low - room, high + room, bins + 1)
        counts = np.histogram(np.clip(effect, low, high), edges, weights=shares)[0]
        sure = float(shares @ (lower > 0)), float(shares @ (upper < 0))
        return Benefit(label, edges, counts, (first, median, last), *sure)

    return tuple(of(arm, schema.arm_labels[arm]) for arm in schema.treated_arms)


def _by_prognosis(record: FitRecord, analysis: Analysis) -> list[tuple[Label, Mask]]:
    """The observational model ranks people, so no one's own arm or outcome picks their group."""
    schema, trial = record.description.schema, analysis.scores.people
    expected = mean_responses(analysis.backend.observational, trial, schema.arm_count)
    parts = thirds(followed_weights(record) @ expected[schema.control], trial.weights)[1]
    names = {2: ("Lower", "Higher"), 3: ("Lowest", "Middle", "Highest")}.get(len(parts), ())
    return list(zip(names, parts, strict=False))


def _subgroups(
    record: FitRecord, analysis: Analysis, covariate: str | None, groups: list[tuple[Label, Mask]]
) -> Subgroups:
    schema, trial = record.description.schema, analysis.scores.people
    measure = schema.outcome.difference(followed_level(record))
    shown, rows = largest_groups(groups, trial.headcounts, SMALLEST_GROUP), []
    sizes = [trial.headcounts[inside].sum() for _, inside in shown]
    by = [place for place, column in enumerate(schema.covariates) if column.name == covariate]
    for (label, inside), size in zip(shown, sizes, strict=True):
        effects = analysis.estimators_among(inside, by).effects([measure])
        rows += [
            (str(label), round(size), r.estimator, r.arm, r.estimate, r.lower, r.upper)
            for r in effects.itertuples()
            if r.estimator in ("anchored", "fused")
        ]
    names = ["group", "people", "estimator", "arm", "estimate", "lower", "upper"]
    left_out = round(trial.headcounts.sum() - sum(sizes))
    return Subgroups(covariate, pd.DataFrame(rows, columns=names), left_out)


def describe_subgroups(record: FitRecord, analysis: Analysis) -> tuple[Subgroups, ...]:
    """By prognosis, then by the likeliest modifiers and the leading covariates. A split that
    leaves fewer than two groups of some size compares nothing, and is passed over."""
    schema, trial = record.description.schema, analysis.scores.people
    places = {c.name: place for place, c in enumerate(schema.covariates) if c.in_trial}
    leading = dict.fromkeys(
        leading_modifiers(record, analysis) + list(influential_covariates(record, analysis))
    )
    found = []
    if not analysis.dataset.alone:  # whose own outcomes would pick the groups
        found.append(_subgroups(record, analysis, None, _by_prognosis(record, analysis)))
    for name in [name for name in leading if name in places][: 3 if schema.arm_count == 2 else 1]:
        groups = groups_by_value(
            schema.covariates[places[name]], trial.values[places[name]], trial.headcounts
        )
        found.append(_subgroups(record, analysis, name, groups))
    return tuple(split for split in found if split.effects["group"].nunique() > 1)
