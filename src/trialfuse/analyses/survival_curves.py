"""Each arm's product-limit curve in both tables, beside the model's, and the trial's medians."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, ratio_or_zero, systematic_sample
from trialfuse.disclosure import FEWEST_PEOPLE
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.averages import with_gaps_drawn
from trialfuse.fusion.blend import predictor_of
from trialfuse.fusion.prediction import Predictor
from trialfuse.inference.censored_scores import CensoredScores
from trialfuse.inference.intervals import NORMAL_95
from trialfuse.loading.joint import JointDataset
from trialfuse.outcomes.product_limit import FollowUp, ProductLimit
from trialfuse.tables.table import Table

_TICKS, STEPS_PER_TICK = 5, 5  # a coarse grid, on which no one's own time shows
_PEOPLE, _DRAWS = 300, 32  # over which the model's curve is averaged
_MEDIANS = ["estimate", "lower", "upper", "restricted_mean", "restricted_mean_error"]


def _first_at_half(times: Floats, survival: Floats) -> float:
    """Where a curve lies at one half for a while, the middle of that. Infinite if not reached."""
    reached, below = (
        times[survival <= 0.5 + 1e-9],
        times[(survival < 0.5 - 1e-9) & (times < np.inf)],
    )
    return float(np.mean([reached[0], *below[:1]])) if len(reached) else np.inf


def _median(scores: CensoredScores, curve: ProductLimit, arm: int) -> list[float]:
    """Its limits are where those of the curve cross one half (Brookmeyer and Crowley 1982). They
    are Greenwood's, on the log scale, times the design's effect on the error at the median."""
    ended, survival = curve.ended[1:].sum(axis=0), curve.survival[1:]
    # One of the last few times would point to its person, and the curve is noise by then.
    followed = curve.at_risk >= min(FEWEST_PEOPLE, curve.at_risk[0] / 10)
    times = np.where(followed, curve.times, np.inf)
    median = _first_at_half(times, survival)
    variances = np.cumsum(ratio_or_zero(ended, curve.at_risk * (curve.at_risk - ended)))
    if len(alive := np.flatnonzero(followed & (times <= median) & (survival * variances > 0))):
        family = replace(scores.follow_up.family, horizon=max(curve.times[alive[-1]], 1e-100))
        there = replace(scores, follow_up=replace(scores.follow_up, family=family)).arm_means()
        error = there.level(arm, 1.0 * (np.arange(family.outputs) != 1)).standard_error
        variances *= (error / survival[alive[-1]]) ** 2 / variances[alive[-1]]
    reach = np.minimum(NORMAL_95 * np.sqrt(variances), 50.0)
    upper = np.where(survival > 0, survival * np.exp(reach), 1.0)
    return [median, *(_first_at_half(times, s) for s in (survival * np.exp(-reach), upper))]


def describe_medians(analysis: Analysis) -> pd.DataFrame | None:
    """Of the time without any event, by the trial's arms, without adjustment."""
    schema, scores = analysis.dataset.schema, analysis.scores.unadjusted()
    if not isinstance(scores, CensoredScores):
        return None
    follow_up, means, rows = scores.follow_up, scores.arm_means(), []
    weights, family = scores.shares() * scores.trial.weights, follow_up.family
    for arm, label in enumerate(schema.arm_labels):
        own = (scores.trial.arm == arm) & (weights > 0)
        people = scores.trial.weights[own]
        curve = follow_up.rows.product_limit(weights * people.sum(), own)
        mean = means.level(arm, np.eye(family.outputs)[1])
        restricted = family.horizon * mean.estimate, family.horizon * mean.standard_error
        counts = round(people.sum()), round(people @ (follow_up.rows.endings[own] > 0))
        rows.append((label, *counts, *_median(scores, curve, arm), *restricted))
    return pd.DataFrame(rows, columns=["arm", "people", "events", *_MEDIANS])


def _grid(last: float) -> Floats:
    """Round steps, up to the `last` time at most."""
    power = 10.0 ** np.floor(np.log10(last / _TICKS))
    tick = next(
        step * power for step in (1, 2, 2.5, 5, 10) if step * power * _TICKS >= last * 0.999
    )
    return np.round(np.arange(0, last * (1 + 1e-9), tick / STEPS_PER_TICK), 12)


def _curve(table: Table, predictor: Predictor, times: Floats, scale: float) -> pd.DataFrame:
    """Of one arm's rows, for as long as enough are at risk. Each row is `scale` people."""
    rows, arm = FollowUp.of(table.outcome_columns), int(table.arm[0])
    weights = table.represented
    curve, entries = rows.product_limit(weights), 0.0 if rows.entries is None else rows.entries
    present = [(entries <= time) & (time <= rows.times) for time in times]
    at_risk, people_at_risk = (
        np.array([inside @ counts for inside in present]) * scale
        for counts in (table.weights, table.headcounts)
    )
    some = np.arange(0, len(table), 1 + len(table) // (16 * _PEOPLE))
    people = with_gaps_drawn(predictor.fused, table.take(some))
    order = np.argsort(predictor.by(times[-1]).means(people, arm)[:, 0])
    people = people.take(order[systematic_sample(weights[some[order]], _PEOPLE)])
    frame = pd.DataFrame({"time": times, "at_risk": at_risk.round()})
    frame["observed"] = curve.incidences[0, curve.after(times)]
    frame["model"] = [predictor.by(time).means(people, arm).mean() for time in times.tolist()]
    enough = people_at_risk.round(6) >= FEWEST_PEOPLE
    frame.loc[~enough, ["at_risk", "observed"]] = np.nan
    return frame.iloc[: np.flatnonzero(enough).max(initial=-1) + 1]


def describe_follow_up(analysis: Analysis) -> pd.DataFrame:
    """table, arm, time, at_risk, and the risk by then: observed, and by the model for the same
    people. That is the fused model for the trial, and its own for the observational table."""
    dataset, schema, frames = analysis.dataset, analysis.dataset.schema, []
    if (horizon := schema.outcome.risk_time()) is None:
        return pd.DataFrame()
    assert dataset.trial is not None
    tables = {"trial": (dataset.trial, analysis.predictor.fused, 1.0)}
    if not (dataset.alone or isinstance(dataset, JointDataset)):  # each source has its own curves
        scale = dataset.outcome_moments.totals[0] / dataset.sample.weights.sum()
        tables["observational"] = dataset.sample, analysis.backend.observational, scale
    late = np.quantile(dataset.trial.outcome, 0.95)
    times = _grid(max(float(late), horizon))
    for name, (table, posterior, scale) in tables.items():
        predictor = predictor_of(posterior.thinned(_DRAWS), 1)
        for arm in np.unique(table.arm).tolist():
            found = _curve(table.take(table.arm == arm), predictor, times, scale)
            found.insert(0, "arm", pd.Series(schema.arm_labels[arm], found.index, object))
            found.insert(0, "table", name)
            frames.append(found)
    return pd.concat(frames, ignore_index=True)
