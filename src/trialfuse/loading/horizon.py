"""The horizon of a time to an event, and its baseline's knots. Neither looks at the effect, and
each is a round number or the mean of several people's times."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats, ratio_or_zero, sums_by
from trialfuse.disclosure import shared_quantiles, tally
from trialfuse.errors import InputError
from trialfuse.loading.settling import with_settled_entries
from trialfuse.outcomes.product_limit import ALWAYS, FollowUp, Span
from trialfuse.outcomes.survival import Survival
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.table import Dataset, Table

_PIECES_BEFORE, _PIECES_AFTER, _EVENTS_PER_PIECE = 5, 2, 10
_EARLY = 1.4  # a hazard changes fastest at first, so the first of five pieces has a tenth of events
_MOST_ENDED = 0.9  # of the people, by the default horizon
_AT_RISK = 2.0  # times the root of the most who ever are
_FEW_UNSEEN = 0.05  # of a risk; that is about the error of a large table
_FEW_TIES = 0.02  # of a piece's pairs of events; they move a risk by under a thousandth

catalogue(
    {
        "horizon": (
            "Risks are by {column!r} {horizon:,.10g}: the median follow-up of all arms together "
            "or, if sooner, when few are left. To choose another time, give `horizon`."
        ),
        "short_follow_up": (
            "The observational table follows too few in arm {arm!r} past {column!r} {end:,.10g}. "
            "Its estimates take the later time from the trial, and the verdict leaves it out."
        ),
        "late_entry": (
            "Too few in arm {arm!r} of the observational table had entered before {column!r} "
            "{start:,.10g}. Its estimates take that time from the trial, and the verdict leaves it "
            "out."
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


def _seen_span(rows: FollowUp, weights: Floats, horizon: float, share: float) -> Span:
    """From when enough are at risk, until censoring leaves too few. Hazards are taken only from
    risk sets that grow as a power of the sample (Lai and Ying 1991). The first must also have this
    `share` of the largest."""
    curve = rows.product_limit(weights)
    entries, entering = tally(0 * weights if rows.entries is None else rows.entries, weights)
    left = np.append(0.0, curve.ended.sum(axis=0).cumsum())[curve.after(entries)]
    at_risk = np.maximum(entering.cumsum() - left * (entries > 0), 0.0)
    enough = min(_AT_RISK * at_risk.max() ** 0.5, at_risk.max() / 2)
    start = entries[(at_risk >= max(enough, share * at_risk.max())).argmax()]
    # Those who had an event are no loss, so the people at risk count over the share without one.
    hazards = curve.hazards.sum(axis=0) * ((curve.times > start) | (start == 0))
    alive = np.append(1.0, np.cumprod(1 - hazards[:-1]))
    last = np.flatnonzero(curve.at_risk >= enough * alive)[-1]
    stays = curve.at_risk[last] * np.exp(-curve.censoring_steps[last]) >= enough * alive[last]
    end = np.inf if stays or curve.times[last] >= horizon else _rounded(curve.times[last], 2)
    return _rounded(start, 2, math.ceil), end


def _seen_spans(table: Table, arms: int, horizon: float, share: float = 0.0) -> list[Span]:
    """By arm, when an observational table shows the hazards before the horizon."""
    rows, found = FollowUp.of(table.outcome_columns), [ALWAYS] * arms
    for arm in np.unique(table.arm).tolist():
        own = table.arm == arm
        found[arm] = _seen_span(rows.take(own), table.weights[own], horizon, share)
    return found


def partly_seen(dataset: Dataset, share: float = 0.0) -> list[Span]:
    """Those spans, or none if no time is unseen."""
    if not isinstance(outcome := dataset.schema.outcome, Survival):
        return []
    spans = _seen_spans(dataset.sample, outcome.arms, outcome.horizon, share)
    return [] if set(spans) == {ALWAYS} else spans


def _unseen_edges(dataset: Dataset, horizon: float, findings: Findings) -> set[float]:
    """Knots, so that no piece carries the observational hazards into times that they do not show.
    Those times are reported if they hold more than a few of the trial's events."""
    schema, trial = dataset.schema, dataset.trial
    assert trial is not None
    spans, name = _seen_spans(dataset.sample, schema.arm_count, horizon), schema.outcome.name
    events = trial.weights * (trial.extras["event"] > 0) * (trial.outcome <= horizon)
    if all(spans[arm][0] >= min(spans[arm][1], horizon) for arm in np.unique(dataset.sample.arm)):
        raise InputError(
            f"The observational table has too few under observation before {name!r}"
            f" {horizon:,.10g} to say anything of the risk by then. Give a later `horizon`."
        )
    for arm, (start, end) in zip(schema.arm_labels, spans, strict=True):
        if events @ (trial.outcome <= start) * (start > 0) > _FEW_UNSEEN * events.sum():
            findings.warn("late_entry", name, arm=arm, start=start)
        if events @ (trial.outcome > end) > _FEW_UNSEEN * events.sum():
            findings.warn("short_follow_up", name, arm=arm, end=end)
    inner = [[time for time in side if 0 < time < horizon] for side in zip(*spans, strict=True)]
    return {pick(side) for side in inner if side for pick in (min, max)}


def _default_horizon(table: Table) -> float:
    """The median follow-up is that of the reverse Kaplan-Meier curve (Schemper and Smith 1996)."""
    curve = FollowUp.of(table.outcome_columns).product_limit(table.weights)
    halved = curve.times[np.cumsum(curve.censoring_steps) >= math.log(2)]
    late = shared_quantiles(table.outcome, [_MOST_ENDED], table.headcounts)[0]
    limits = (late, *halved[:1], *_followed(table).values())
    return _rounded(min((limit for limit in limits if limit > 0), default=1.0), 2)


def _knots(times: Floats, weights: Floats, horizon: float, given: set[float]) -> tuple[float, ...]:
    """From the events' times: pieces up to the horizon and after it. They are rounded up, so that
    the events at a shared time still end their piece."""
    knots = list(given)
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
    both, people, edges = judged, judged.headcounts, set()
    if trial is not None and not dataset.alone:
        dataset = with_settled_entries(dataset, horizon, findings)
        both, people = dataset.sample.stack(trial), np.append(dataset.sample.headcounts, people)
        edges = _unseen_edges(dataset, horizon, findings)
    events = both.extras["event"] > 0
    outcome = replace(
        outcome,
        horizon=horizon,
        knots=_knots(both.outcome[events], people[events], horizon, edges),
        arms=schema.arm_count,
        reach=max(_rounded(both.outcome.max(), 1, math.ceil), horizon),
    )
    outcome = _with_ties(outcome, both.outcome[events], people[events])
    return replace(dataset, schema=replace(schema, outcome=outcome))
