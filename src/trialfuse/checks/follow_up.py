"""Times to an event: those that were not declared, and declared ones in two different units.

Censored at random, times look like any other measurement, and their flag like any other. So the
columns' names have to say what they are. One name is enough if the events plainly come first.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Mask
from trialfuse.columns.names import key_names, named_covariates
from trialfuse.outcomes.product_limit import FollowUp
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings
from trialfuse.tables.table import Schema, Table

_ENDPOINT = r"os|pfs|dfs|rfs|efs|dss|ttp"
_UNIT = r"days?|weeks?|wks|months?|mos?|years|yrs"
_LENGTH, _FOLLOWED = rf"(time|length|duration|{_UNIT})", r"(follow ?up|followed|fup?)"
_ENDING = (
    r"event|died|dead|death|dth|deceased|mortality|fail(ed|ure|ind)?|relapsed?|recur\w*"
    rf"|progress(ed|ion)|churn(ed)?|{_ENDPOINT}"
)
_FOLLOW_UP = re.compile(
    rf"^({_FOLLOWED}|tte|lenfol|p(erson)? ?({_UNIT}|time))$"
    rf"|\b({_FOLLOWED}|surv\w*|{_ENDPOINT}) ?{_LENGTH}\b"
    rf"|\b{_LENGTH} ((of |to last )?{_FOLLOWED}|at risk|(to|until) ({_ENDING}))\b"
)
_TIME = re.compile(
    rf"{_FOLLOW_UP.pattern}|^(\w*time|t|td|aval|duration|tenure|stop|survt?|survival|{_ENDPOINT}"
    rf"|(time |duration |n )?({_UNIT})|(obs\w*|event|death|fail\w*) (time|{_UNIT}))$"
)
_EVENT = re.compile(
    rf"cnsr|cens(or\w*)?\b|\b({_ENDING})\b|^((f|fu|mort)?stat(us)?|(vital|.*survival) status|alive"
    r"|delta|observed|d|e)$"
)
# What is added to an endpoint's name for its time, and for its flag.
_FOR_TIME = rf"(time|{_UNIT})(to|until)?"
_FOR_FLAG = re.compile(r"(ind|flag|event|stat|status|e)$")
_NO_EVENT = ("0", "0.0", "no", "false", "censored", "alive")
_EARLIER = re.compile(r"\b(prior|prev\w*|past|history|hx|baseline|family|since|before)\b")
_MOST_ROWS, _ENOUGH, _MOST_ENDINGS = 5000, 20, 5
# The ninth decile of follow-up over the first. A visit at six months, held between five and seven
# and a half, stays below it.
_WIDELY = 1.5
# The chance that an event's time is the shorter of a pair. A covariate would need a hazard ratio
# of over two for that.
_PLAINLY_FIRST = 0.7
# Weeks and days differ sevenfold. Follow-up and hazards each differ a few times between real
# tables, but not both by so much, and inversely.
_OTHER_UNITS = 5.0


def _words(name: str) -> str:
    return " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _unclaimed(schema: Schema, raw: RawTable) -> Iterator[tuple[str, str]]:
    """Columns and their words, but for those that the user said came before treatment."""
    roles = schema.roles
    claimed = {*key_names(roles), *named_covariates(roles), *roles.trusted, *roles.strata}
    for name in raw.readable(besides=claimed):
        if not _EARLIER.search(words := _words(name)):
            yield name, words


def _are_paired(time: str, flag: str) -> bool:
    """As "days to stroke" and "stroke" are."""
    time, flag = time.replace(" ", ""), flag.replace(" ", "")
    stems = "|".join(stem for stem in (flag, _FOR_FLAG.sub("", flag)) if len(stem) > 1)
    return bool(stems and re.fullmatch(rf"(tt?|{_FOR_TIME})({stems})|({stems}){_FOR_TIME}", time))


def _come_first(struck: Floats, spared: Floats) -> bool:
    if min(len(struck), len(spared)) < _ENOUGH:
        return False
    return bool(np.searchsorted(np.sort(struck), spared).mean() > _PLAINLY_FIRST * len(struck))


def _stops_at_one_time(times: Floats, codes: np.ndarray) -> bool:
    """Whether the rows at the longest time are most of one code's, and hardly anyone else's."""
    last = times == times.max()
    inside = codes == np.bincount(codes[last]).argmax()
    if min(inside.sum(), (~inside).sum()) < _ENOUGH:
        return False
    return bool(last[inside].mean() > 0.5 and last[~inside].mean() < 0.05)


def _event_column(schema: Schema, times: Floats, raw: RawTable) -> str | None:
    time = _words(schema.outcome.name)
    named = bool(_TIME.search(time) or re.search(rf"\b{_LENGTH} (to|until)\b", time))
    if times.min() < 0:
        return None
    may_stop, unnamed = np.sum(times == times.max()) >= _ENOUGH, None
    for name, flag in _unclaimed(schema, raw):
        paired, likely = _are_paired(time, flag), _EVENT.search(flag)
        if not (named or paired or (likely and may_stop)):
            continue
        codes, values = pd.factorize(raw.column(name).to_numpy(), use_na_sentinel=False)
        if not 1 < len(values) <= _MOST_ENDINGS:
            continue
        if paired or (likely and (named or _stops_at_one_time(times, codes))):
            return name
        spared = np.array([str(value).lower() in _NO_EVENT for value in values])[codes]
        if named and _come_first(times[~spared], times[spared]):
            unnamed = unnamed or name
    return unnamed


def _follow_up_column(schema: Schema, events: Mask, raw: RawTable) -> str | None:
    flag = _words(schema.outcome.name)
    if re.search("cnsr|censor|alive", flag):
        events = ~events
    for name, time in _unclaimed(schema, raw):
        is_time = _TIME.search(time)
        named = _FOLLOW_UP.search(time) or _are_paired(time, flag)
        if not (named or is_time):
            continue
        times = pd.to_numeric(raw.column(name), errors="coerce").to_numpy(float, na_value=np.nan)
        spared, struck = (times[side & (times >= 0)] for side in (~events, events))
        if len(spared) < _ENOUGH or not len(struck):
            continue
        short, long = np.quantile(spared, [0.1, 0.9])
        varies = long > _WIDELY * short and np.mean(struck > short) > 0.1
        if varies and (named or _EVENT.search(flag) or _come_first(struck, spared)):
            return name
    return None


def vet_undeclared_censoring(
    schema: Schema, tables: Sequence[Table], raws: Sequence[RawTable], findings: Findings
) -> None:
    name, levels = schema.outcome.name, schema.outcome.levels
    if schema.roles.family or schema.outcome.further or name in schema.roles.trusted:
        return
    for table, whole in zip(tables, raws, strict=True):
        rows = np.arange(len(table)) % (1 + len(table) // _MOST_ROWS) == 0
        values, raw = table.outcome[rows], whole.take(rows)
        if len(levels) == 2 and (time := _follow_up_column(schema, values > 0, raw)):
            message = (
                f"Those without the event {name!r} were followed for very different times, by"
                f" {time!r} in {raw.title}, so some were censored. Pass outcome={time!r} and"
                f' event={name!r}. If everyone\'s outcome is known, pass family="binary".'
            )
        elif len(levels) != 2 and (event := _event_column(schema, values, raw)):
            kind = "ordinal" if levels else schema.outcome.kind
            message = (
                f"The outcome {name!r} looks like a time of follow-up, and {event!r} in {raw.title}"
                f" like how that ended. Name that column with `event`, as in event={event!r}. If no"
                f' time is censored, pass family="{kind}".'
            )
        else:
            continue
        findings.refuse("censored", message, name)
        return


def vet_time_units(name: str, tables: Sequence[Table], findings: Findings) -> None:
    """Longer follow-up brings more events at the same hazard. Smaller units bring a lower one."""
    lengths, hazards = [], []
    for table in tables:
        rows = FollowUp.of(table.outcome_columns)
        at_risk = rows.times - (0.0 if rows.entries is None else rows.entries)
        lengths.append(float(np.average(rows.times, weights=table.weights)))
        events = float((rows.endings > 0) @ table.weights)
        hazards.append((events + 1) / float(at_risk @ table.weights or 1.0))
    longer = int(np.argmax(lengths))
    stretches = (
        lengths[longer] / (lengths[1 - longer] or 1.0),
        hazards[1 - longer] / hazards[longer],
    )
    if min(stretches) > _OTHER_UNITS and not _overlap(tables[longer], tables[1 - longer]):
        findings.refuse(
            "other_units",
            f"The time {name!r} averages {lengths[0]:.3g} in the observational table and "
            f"{lengths[1]:.3g} in the trial, and events come that much faster in one. Give both "
            f"the same units or, if they have them, pass trusted=[{name!r}].",
            name,
        )


def _overlap(longer: Table, shorter: Table) -> bool:
    """Whether the events are about as frequent while both are followed. A hazard that falls
    steeply, as after a stroke, has a low average over long follow-up."""
    until = float(np.quantile(shorter.outcome, 0.75))
    risks = []
    for table in (longer, shorter):
        curve = FollowUp.of(table.outcome_columns).product_limit(table.weights)
        risks.append(1 - curve.survival[curve.after(until)])
    return bool(risks[0] > risks[1] / 2 > 0)
