"""The horizon of a time to an event, and its baseline's knots. Neither looks at the effect, and
each is a round number or the mean of several people's times."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats, ratio_or_zero, sums_by
from trialfuse.disclosure import shared_quantiles, tally
from trialfuse.errors import InputError
from trialfuse.outcomes.product_limit import FollowUp
from trialfuse.outcomes.survival import Survival
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.table import Dataset, Table

_PIECES_BEFORE, _PIECES_AFTER, _EVENTS_PER_PIECE = 5, 2, 10
_EARLY = 1.4  # a hazard changes fastest at first, so the first of five pieces has a tenth of events
_MOST_ENDED = 0.9  # of the people, by the default horizon
_FEW_UNSEEN = 0.05  # of a risk; that is about the error of a large table
_FEW_TIES = 0.02  # of a piece's pairs of events; they move a risk by under a thousandth

catalogue(
    {
        "horizon": (
            "Risks are by {column!r} {horizon:,.10g}: the median follow-up of all arms together "
            "or, if sooner, when few are left. To choose another time, give `horizon`."
        ),
        "short_follow_up": (
            "The observational table follows nobody in arm {arm!r} up to the horizon, so its risks "
            "there rest on the model. Consider an earlier `horizon`."
        ),
        "late_entry": (
            "Nobody in arm {arm!r} of the observational table had entered by the time of the "
            "trial's first events. Its estimates only guess at that early risk, so they may be "
            "further off than their intervals say, and may conflict with the trial for that alone."
        ),
    }
)


def _rounded(value: float, digits: int, way: Callable[[float], int] = math.floor) -> float:
    if value <= 0:
        return 0.0
    step = 10.0 ** (math.floor(math.log10(value)) + 1 - digits)
    return float(f"{way(round(value / step, 9)) * step:.12g}")


def _followed(table: Table) -> dict[int, float]:
    """By arm, how long its risk is known: for ever, if its last people all had an event."""
    found = {}
    for arm in np.unique(table.arm).tolist():
        times, endings = (v[table.arm == arm] for v in (table.outcome, table.extras["event"]))
        found[arm] = np.inf if endings[times == times.max()].all() else float(times.max())
    return found


def _unseen_share(table: Table, trial: Table, arm: int, horizon: float) -> float:
    """Of the trial's events by the horizon, those before anyone entered the table's arm."""
    first = table.extras["entry"][table.arm == arm].min() if "entry" in table.extras else 0.0
    events = trial.weights * (trial.extras["event"] > 0) * (trial.outcome <= horizon)
    return float(events @ (trial.outcome < first) / (events.sum() or 1.0))


def _default_horizon(table: Table) -> float:
    """The median follow-up is that of the reverse Kaplan-Meier curve (Schemper and Smith 1996)."""
    curve = FollowUp.of(table.outcome_columns).product_limit(table.weights)
    halved = curve.times[np.cumsum(curve.censoring_steps) >= math.log(2)]
    late = shared_quantiles(table.outcome, [_MOST_ENDED], table.headcounts)[0]
    limits = (late, *halved[:1], *_followed(table).values())
    return _rounded(min((limit for limit in limits if limit > 0), default=1.0), 2)


def _knots(times: Floats, weights: Floats, horizon: float) -> tuple[float, ...]:
    """From the events' times: pieces up to the horizon and after it. They are rounded up, so that
    the events at a shared time still end their piece."""
    knots: list[float] = []
    for side, most, last in (
        (times <= horizon, _PIECES_BEFORE, horizon),
        (times > horizon, _PIECES_AFTER, np.inf),
    ):
        if pieces := min(int(weights[side].sum() // _EVENTS_PER_PIECE), most):
            shares = (np.arange(1, pieces) / pieces) ** _EARLY
            found = shared_quantiles(times[side], shares, weights[side]).tolist()
            knots += [min(_rounded(knot, 3, math.ceil), last) for knot in found]
            knots += [horizon] * (last > horizon)
    return tuple(sorted(knot for knot in set(knots) if knot <= times.max()))


def _with_ties(outcome: Survival, times: Floats, weights: Floats) -> Survival:
    """Given the events. Those of a piece that share a time stand for their share of its width."""
    times, people = tally(times, weights)
    edges = np.array([0.0, *outcome.knots, times.max(initial=0.0)])
    pieces, widths = np.searchsorted(outcome.knots, times), np.diff(edges)
    lead = outcome.horizon * (0 in times)
    if lead and len(times) > 1:
        later = people[(pieces == pieces[1]) & (times > 0)].sum()
        lead = _rounded(widths[pieces[1]] * people[0] / later, 2)
    widths[0] += lead
    totals, pairs = sums_by(pieces, np.array([people, people * (people - 1)]), len(widths))
    shares = ratio_or_zero(pairs.clip(0.0), totals * (totals - 1))
    ties = [_rounded(tie, 2, round) for tie in (widths * shares / 2).tolist()]
    return replace(outcome, lead=lead, ties=tuple(ties) * bool(shares.max() > _FEW_TIES))


def with_horizon(dataset: Dataset, findings: Findings) -> Dataset:
    schema, trial = dataset.schema, dataset.trial
    if not isinstance(outcome := schema.outcome, Survival):
        return dataset
    judged = dataset.sample if trial is None else trial
    labels = schema.treatment.levels if schema.treatment else ()
    if (horizon := schema.roles.horizon) is None:
        horizon = _default_horizon(judged)
        findings.note("horizon", outcome.name, horizon=horizon)
    for arm, last in _followed(judged).items():
        if horizon > last:
            raise InputError(
                f"`horizon` is {horizon:,.10g}, but {outcome.name!r} ends at {last:,.10g}"
                + (f" in arm {labels[arm]!r}" if labels else "")
                + ", so the risk by then is unknown. Give an earlier one, in that column's units."
            )
    both, people = judged, judged.headcounts
    if trial is not None and not dataset.alone:
        both, people = dataset.sample.stack(trial), np.append(dataset.sample.headcounts, people)
        for arm, last in _followed(dataset.sample).items():
            if horizon > last:
                findings.warn("short_follow_up", arm=labels[arm])
            if _unseen_share(dataset.sample, trial, arm, horizon) > _FEW_UNSEEN:
                findings.warn("late_entry", arm=labels[arm])
    events = both.extras["event"] > 0
    outcome = replace(
        outcome,
        horizon=horizon,
        knots=_knots(both.outcome[events], people[events], horizon),
        arms=schema.arm_count,
        reach=max(_rounded(both.outcome.max(), 1, math.ceil), horizon),
    )
    outcome = _with_ties(outcome, both.outcome[events], people[events])
    return replace(dataset, schema=replace(schema, outcome=outcome))
