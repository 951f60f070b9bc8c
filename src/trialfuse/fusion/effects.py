"""Average effects over the trial's people, by each estimator."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, systematic_sample
from trialfuse.fusion.predictive import Predictive
from trialfuse.inference.intervals import SamplingError, score_limits
from trialfuse.inference.working_model import ArmMeans
from trialfuse.outcomes.measures import Measure
from trialfuse.tables.table import Schema, Table

_MOST_PEOPLE = 1000
_PEOPLE_AT_ONCE = 32


def mean_responses(posterior: Predictive, table: Table, arms: int) -> Floats:
    """(arms, outputs, rows): each person's posterior mean, from a few of the draws."""
    few = posterior.thinned(64)
    parts = (table.take(slice(first, first + 1024)) for first in range(0, len(table), 1024))
    return np.concatenate([few.responses(p, range(arms)).mean(axis=1) for p in parts], axis=2)


def average_draws(posterior: Predictive, table: Table, arms: int, discrete: bool) -> Floats:
    """(draws, arms, outputs): the mean response over a table's people.

    For a large table the draws come from a sample of people, moved to the mean of all.
    """
    people, shift = table, np.zeros(1)
    if len(table) > _MOST_PEOPLE:
        everyone = mean_responses(posterior, table, arms)
        order = np.argsort(everyone[0, -1], kind="stable")
        rows = order[systematic_sample(table.weights[order], _MOST_PEOPLE)]
        sampled = table.take(rows)
        people = Table(sampled.outcome, sampled.arm, sampled.values, np.ones(len(rows)))
        shift = np.average(everyone, axis=2, weights=table.weights) - everyone[:, :, rows].mean(
            axis=2
        )
    step = _PEOPLE_AT_ONCE * (8 if np.isnan(people.values).any() else 1)
    parts = (people.take(slice(first, first + step)) for first in range(0, len(people), step))
    total = np.sum(
        [posterior.responses(p, range(arms)).swapaxes(1, 2) @ p.weights for p in parts], 0
    )
    means = total.transpose(2, 0, 1) / people.weights.sum() + shift
    return np.clip(means, 1e-15, 1 - 1e-15) if discrete else means


def _from_draws(measure: Measure, pair: Floats) -> Floats:
    values = measure.compute(pair)
    return measure.shown(np.array([values.mean(), *np.quantile(values, [0.025, 0.975])]))


def _with_open_limits(measure: Measure, values: Floats) -> Floats:
    """With no events a ratio's limit is open, which arrives here as 0/0."""
    values[1:] = np.where(np.isnan(values[1:]), [-np.inf, np.inf], values[1:])
    return measure.shown(values)


@dataclass(frozen=True)
class _Pair:
    """Two arms of the trial, control first."""

    means: Floats  # (2, outputs)
    shares: Floats  # (2, outputs, rows)
    events: Floats  # (2, outputs): the sums of what was observed
    sizes: Floats  # (2,)
    trial: Table
    adjusted: bool

    def error(self, gradient: Floats) -> SamplingError:
        shares = np.tensordot(gradient, self.shares, 2)
        return SamplingError.of(shares, self.trial.arm, self.trial.weights)

    def by_score(self, measure: Measure, output: int) -> Floats:
        """The score interval, at the sample size that the adjustment is worth."""
        risks, gain = self.means[:, output], 1.0
        binomial = np.sum(risks * (1 - risks) / self.sizes)
        if self.adjusted and binomial > 0:
            gradient = np.zeros(self.means.shape)
            gradient[:, output] = -1.0, 1.0
            rarer = min(self.events[:, output].sum(), np.sum(self.sizes - self.events[:, output]))
            trust = rarer**2 / (rarer**2 + 50.0)  # a few events cannot show a gain
            gain = 1.0 + trust * (self.error(gradient).variance / binomial - 1.0)
        ends = np.repeat(self.means[None], 3, axis=0)
        ends[1:, :, output] = score_limits(risks, self.sizes / max(gain, 0.01), measure.name)
        return _with_open_limits(measure, measure.compute(ends))

    def by_split(self, measure: Measure) -> Floats:
        """An ordinal odds ratio where the arms hardly overlap, so that no slope describes its
        error: the score interval of the levels above the median against the rest."""
        below = np.cumsum(self.means, axis=1)[:, :-1]
        risks = np.clip(1 - below[:, np.abs(below.mean(axis=0) - 0.5).argmin()], 0.0, 1.0).round(12)
        ends = np.vstack([risks, score_limits(risks, self.sizes, "odds_ratio")])
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.diff(np.log(ends) - np.log1p(-ends))[:, 0]
        return _with_open_limits(measure, values)

    def by_delta_method(self, measure: Measure) -> Floats:
        if measure.is_ratio:
            pairs = np.outer(*self.means)
            if min(np.triu(pairs, 1).sum(), np.tril(pairs, -1).sum()) * self.sizes.min() < 0.5:
                return self.by_split(measure)
        step = 1e-6 * max(1.0, float(np.abs(self.means).max()))
        moves = step * np.eye(self.means.size).reshape(-1, *self.means.shape)
        values = measure.compute(self.means + np.concatenate([0 * moves[:1], moves]))
        half = self.error(((values[1:] - values[0]) / step).reshape(self.means.shape)).half_width()
        half = half if self.sizes.min() >= 2 else np.inf
        ends = values[0] + np.array([0.0, -half, half])
        return np.clip(ends, -1, 1) if "_minus_" in measure.name else measure.shown(ends)


def trial_means(means: ArmMeans, discrete: bool) -> tuple[Floats, Floats]:
    """`means.estimate()`, with shares of levels kept possible: a level that an arm never had
    gets none."""
    estimates, shares = means.estimate()
    if discrete:
        estimates = np.where(
            means.membership @ means.observed.T > 0, np.maximum(estimates, 1e-4), 0.0
        )
        estimates /= np.maximum(estimates.sum(axis=1, keepdims=True), 1e-300)
    return estimates, shares


def trial_intervals(
    schema: Schema, means: ArmMeans, arm: int, measures: list[Measure], adjusted: bool = True
) -> Floats:
    """(measures, 3): an arm against the control by randomization alone, with 95% limits."""
    arms, source = [schema.control, arm], means if adjusted else means.unadjusted()
    events, sizes = source.membership[arms] @ source.observed.T, source.sizes[arms]
    if sizes.min() == 0:
        return np.full((len(measures), 3), np.nan)
    estimates, shares = trial_means(source, schema.kind != "continuous")
    two = _Pair(estimates[arms], shares[arms], events, sizes, source.trial, adjusted)
    return np.array(
        [
            two.by_delta_method(each) if each.risk_of is None else two.by_score(each, each.risk_of)
            for each in measures
        ]
    )


@dataclass(frozen=True)
class Estimators:
    """The four views of each arm's mean over one set of the trial's people."""

    schema: Schema
    anchored: ArmMeans
    fused: Floats  # (draws, arms, outputs)
    observational: Floats  # the same; NaN for an arm that the observational table lacks

    def _intervals(self, name: str, arm: int, measures: list[Measure]) -> Floats:
        if name in ("anchored", "trial"):
            return trial_intervals(self.schema, self.anchored, arm, measures, name == "anchored")
        pair = getattr(self, name)[:, [self.schema.control, arm]]
        if np.isnan(pair).any():
            return np.full((len(measures), 3), np.nan)
        return np.array([_from_draws(measure, pair) for measure in measures])

    def effects(self, measures: list[Measure]) -> pd.DataFrame:
        assert self.schema.treatment is not None
        rows = [
            (name, label, measure.name, measure.level, *values.tolist())
            for name in ("anchored", "fused", "trial", "observational")
            for arm, label in enumerate(self.schema.treatment.levels)
            if arm != self.schema.control
            for measure, values in zip(measures, self._intervals(name, arm, measures), strict=True)
        ]
        names = ["estimator", "arm", "measure", "level", "estimate", "lower", "upper"]
        frame = pd.DataFrame(rows, columns=names)
        frame["level"] = pd.Series([row[3] for row in rows], dtype=object)
        return frame if frame["level"].notna().any() else frame.drop(columns="level")

    def arm_means(self) -> pd.DataFrame:
        """Each arm's share of each level, or its mean."""
        assert self.schema.treatment is not None
        discrete = self.schema.kind != "continuous"
        estimates = {
            "anchored": trial_means(self.anchored, discrete)[0],
            "fused": self.fused.mean(axis=0),
            "trial": trial_means(self.anchored.unadjusted(), discrete)[0],
            "observational": self.observational.mean(axis=0),
        }
        rows = [
            (name, arm, level, float(value))
            for name, by_arm in estimates.items()
            for arm, values in zip(self.schema.treatment.levels, by_arm, strict=True)
            for level, value in zip(self.schema.outcome.levels or (None,), values, strict=True)
        ]
        return pd.DataFrame(rows, columns=["estimator", "arm", "level", "estimate"])
