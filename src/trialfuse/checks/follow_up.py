"""Times to an event: those that were not declared, and declared ones in two different units.

Censored at random, times look like any other measurement, and their flag like any other. So the
columns' names have to say what they are, unless follow-up plainly stops at one time.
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
    r"event|died|dead|death|deceased|fail(ed|ure|ind)?|relapsed?|recur\w*|progress(ed|ion)"
    rf"|churn(ed)?|{_ENDPOINT}"
)
_FOLLOW_UP = re.compile(
    rf"^({_FOLLOWED}|tte)$|\b({_FOLLOWED}|surv\w*|{_ENDPOINT}) ?{_LENGTH}\b"
    rf"|\b{_LENGTH} ((of )?{_FOLLOWED}|at risk|(to|until) ({_ENDING}))\b"
)
_TIME = re.compile(
    rf"{_FOLLOW_UP.pattern}|^(\w*time|t|td|aval|duration|tenure|stop|surv|survival|{_ENDPOINT}"
    rf"|(time |duration )?({_UNIT})|(obs\w*|event|death|fail\w*) (time|{_UNIT}))$"
)
_EVENT = re.compile(
    rf"cnsr|cens(or\w*)?\b|\b({_ENDING})\b|^(f?u?stat(us)?|vital status|delta|observed|d|e)$"
)
_EARLIER = re.compile(r"\b(prior|prev\w*|past|history|hx|baseline|family|since|before)\b")
_MOST_ROWS, _ENOUGH, _MOST_ENDINGS = 5000, 20, 5
# The ninth decile of follow-up over the first. A visit at six months, held between five and seven
# and a half, stays below it.
_WIDELY = 1.5
# Weeks and days differ sevenfold. Follow-up and hazards each differ a few times between real
# tables, but not both by so much, and inversely.
_OTHER_UNITS = 5.0


def _words(name: str) -> str:
    return " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _unclaimed(schema: Schema, raw: RawTable, like: re.Pattern[str]) -> Iterator[str]:
    """Columns with such a name, but for those that the user said came before treatment."""
    roles = schema.roles
    claimed = {*key_names(roles), *named_covariates(roles), *roles.trusted, *roles.strata}
    for name in raw.readable(besides=claimed):
        if like.search(words := _words(name)) and not _EARLIER.search(words):
            yield name


def _stops_at_one_time(times: Floats, codes: np.ndarray) -> bool:
    """Whether the rows at the longest time are most of one code's, and hardly anyone else's."""
    last = times == times.max()
    inside = codes == np.bincount(codes[last]).argmax()
    if min(inside.sum(), (~inside).sum()) < _ENOUGH:
        return False
    return bool(last[inside].mean() > 0.5 and last[~inside].mean() < 0.05)


def _event_column(schema: Schema, times: Floats, raw: RawTable) -> str | None:
    words = _words(schema.outcome.name)
    named = bool(_TIME.search(words) or re.search(rf"\b{_LENGTH} (to|until)\b", words))
    if times.min() < 0 or not (named or np.sum(times == times.max()) >= _ENOUGH):
        return None
    for name in _unclaimed(schema, raw, _EVENT):
        codes = pd.factorize(raw.column(name).astype(str))[0]
        if 0 < codes.max() < _MOST_ENDINGS and (named or _stops_at_one_time(times, codes)):
            return name
    return None


def _follow_up_column(schema: Schema, events: Mask, raw: RawTable) -> str | None:
    flag = _words(schema.outcome.name)
    if "cnsr" in flag or "censor" in flag:
        events = ~events
    for name in _unclaimed(schema, raw, _TIME if _EVENT.search(flag) else _FOLLOW_UP):
        times = pd.to_numeric(raw.column(name), errors="coerce").to_numpy(float, na_value=np.nan)
        spared, struck = (times[side & (times >= 0)] for side in (~events, events))
        if len(spared) >= _ENOUGH and len(struck):
            short, long = np.quantile(spared, [0.1, 0.9])
            if long > _WIDELY * short and np.mean(struck > short) > 0.1:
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
