"""The outcome and the treatment's effect along one covariate, averaged over the trial's people."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.column import Label
from trialfuse.disclosure import FEWEST_PEOPLE, shared_quantiles, tally
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.averages import affordable, mean_responses, with_gaps_drawn
from trialfuse.fusion.prediction import spanned, summary_of
from trialfuse.fusion.predictive import Predictive
from trialfuse.results.fit import FitRecord
from trialfuse.tables.table import Dataset, Schema, Table

_PEOPLE, _DRAWS, _POINTS = 96, 200, 12
_MOST_CURVES, _MOST_MODIFIERS = 6, 4
_PLAUSIBLE = 0.3


@dataclass(frozen=True)
class Curve:
    """Everyone is given each value in turn, and keeps their other covariates."""

    covariate: str
    values: tuple[Label, ...]  # levels, or numbers
    continuous: bool  # the values are a grid from the 5th to the 95th percentile
    omitted: int  # a factor's rarer levels, left out
    means: Floats  # (arms, values, 3): estimate, lower, upper
    effects: Floats  # the same against the control, whose own are zero


def followed_level(record: FitRecord) -> Label | None:
    """An unordered outcome has no mean, so summaries follow the level that treatment moves most."""
    if record.description.schema.outcome.is_ordered:
        return None
    anchored = record.effects[record.effects["estimator"] == "anchored"]
    return anchored["level"][anchored["estimate"].abs().fillna(0.0).idxmax()]


def followed_weights(record: FitRecord) -> Floats:
    """Weights that turn a response into the one number that summaries follow."""
    return dict(record.description.schema.outcome.quantities)[followed_level(record)]


def _spread_by_prognosis(schema: Schema, trial: Table, posterior: Predictive) -> Table:
    """A few of the trial's people, spread evenly over its range of prognosis."""
    most = affordable(_PEOPLE, schema.arm_count * schema.outcome.outputs)
    if len(trial) <= most:
        return trial
    trial = with_gaps_drawn(posterior, trial)
    order = np.argsort(mean_responses(posterior, trial, 1, draws=8)[0, -1], kind="stable")
    return trial.evenly(order, most)


def _by_sway(record: FitRecord, analysis: Analysis, names: list[str], of_effect: bool) -> list[str]:
    """First those whose values, if people swapped them, would move predictions or effects most.
    Probabilities cannot rank them, since in a large table many are all but sure."""
    if len(names) < 2:
        return names
    schema, posterior = record.description.schema, record.predictor.fused.thinned(16)
    people = _spread_by_prognosis(schema, analysis.scores.people, posterior)
    others = np.random.default_rng(record.options.seed).permutation(len(people))
    places = {column.name: place for place, column in enumerate(schema.covariates)}

    def predicted(swapped: list[int]) -> Floats:
        values = people.values.copy()
        values[swapped] = values[swapped][:, others]
        found = mean_responses(posterior, replace(people, values=values), schema.arm_count)
        return found - found[schema.control] if of_effect else found

    unswapped = predicted([])
    return sorted(names, key=lambda name: -np.square(predicted([places[name]]) - unswapped).sum())


def influential_covariates(record: FitRecord, analysis: Analysis) -> tuple[str, ...]:
    members = list(record.boundary.covariates)
    return tuple(_by_sway(record, analysis, members, of_effect=False)[:_MOST_CURVES])


def plausible_modifiers(record: FitRecord, order: Sequence[str]) -> list[str]:
    """The first few in this `order` that may well modify the effect."""
    chances, found = record.boundary.terms["modifies_effect"], record.boundary.modifiers
    plausible = (name for name in order if name in found or chances[name] > _PLAUSIBLE)
    return list(dict.fromkeys(plausible))[:_MOST_MODIFIERS]


def leading_modifiers(record: FitRecord, analysis: Analysis) -> list[str]:
    """Those that were found, by their size, and then others by their probability."""
    found = _by_sway(record, analysis, list(record.boundary.modifiers), of_effect=True)
    chances = record.boundary.terms["modifies_effect"].sort_values(ascending=False, kind="stable")
    return plausible_modifiers(record, [*found, *chances.index])


def _grid(dataset: Dataset, index: int) -> tuple[Floats, bool, int]:
    """The values to try, whether they are a grid, and how many levels are left out."""
    assert dataset.trial is not None
    tables = [dataset.trial] if dataset.alone else [dataset.observational, dataset.trial]
    values = np.concatenate([table.values[index] for table in tables])
    weights = np.concatenate([table.headcounts for table in tables])
    distinct, people = tally(values, weights)
    if dataset.schema.covariates[index].is_factor or len(distinct) <= _POINTS // 2:
        commonest = np.sort(np.argsort(-people, kind="stable")[:_POINTS])
        shown = commonest[people[commonest] >= FEWEST_PEOPLE]
        return distinct[shown], False, len(distinct) - len(shown)
    low, high = shared_quantiles(values, [0.05, 0.95], weights)  # the model knows little beyond
    if low == high:
        low, high = shared_quantiles(values, [0.0, 1.0], weights)
    return np.linspace(low, high, _POINTS), True, 0


def averaged_over(record: FitRecord, groups: Sequence[Table]) -> tuple[Floats, Floats]:
    """Each group's mean prediction under each arm, and its change from the control. Both are
    (arms, groups, 3): the estimate and its limits."""
    schema, weights = record.description.schema, followed_weights(record)
    arms = range(schema.arm_count)

    def averages(posterior: Predictive) -> Floats:
        """(arms, groups, draws)."""
        few = posterior.thinned(_DRAWS)
        found = [np.average(weights @ few.responses(g, arms), -1, g.weights) for g in groups]
        return np.stack(found, axis=1)

    def limits(by_posterior: Floats) -> Floats:
        flat = by_posterior.reshape(len(by_posterior), -1, by_posterior.shape[-1])
        found = spanned([summary_of(draws, draws.mean(axis=1)) for draws in flat])
        return found[:3].T.reshape(len(arms), len(groups), 3)

    posteriors = record.predictor.fused, record.predictor.guard
    draws = np.array([averages(each) for each in posteriors if each is not None])
    return limits(draws), limits(draws - draws[:, [schema.control]])


def _curve(record: FitRecord, dataset: Dataset, people: Table, index: int) -> Curve:
    column = record.description.schema.covariates[index]
    grid, continuous, omitted = _grid(dataset, index)
    if not len(grid):  # every level is rare
        empty = np.empty((dataset.schema.arm_count, 0, 3))
        return Curve(column.name, (), False, omitted, empty, empty)
    varied = np.arange(len(people.values))[:, None] == index
    groups = [replace(people, values=np.where(varied, value, people.values)) for value in grid]
    values = tuple(column.levels[int(v)] if column.is_factor else v for v in grid.tolist())
    return Curve(column.name, values, continuous, omitted, *averaged_over(record, groups))


def describe_curves(record: FitRecord, dataset: Dataset, covariates: Sequence[int]) -> list[Curve]:
    assert dataset.trial is not None
    people = _spread_by_prognosis(dataset.schema, dataset.trial, record.predictor.fused)
    return [_curve(record, dataset, people, index) for index in covariates]
