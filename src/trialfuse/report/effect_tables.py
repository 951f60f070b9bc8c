"""The outcome in each arm, the effects and their tests as text, for the page and the terminal."""

import re
from typing import Any

import pandas as pd

from trialfuse.report.layout import number, p_value_text
from trialfuse.report.wording import (
    ESTIMATOR_TITLES,
    arm_name,
    estimators_in,
    level_with_interval,
    quantity,
    with_interval,
)
from trialfuse.results.fit import FitRecord

_MEASURE_TITLES = {
    "better_minus_worse": "Chance of doing better, less worse",
    "higher_minus_lower": "Chance of a higher level, less a lower",
}


def measure_words(record: FitRecord, row: Any) -> tuple[str, str, str]:
    """Of a row of effects: its measure's title and unit, and its estimate with the interval."""
    outcome, measure, level = (
        record.description.schema.outcome,
        row.measure,
        getattr(row, "level", None),
    )
    title = _MEASURE_TITLES.get(measure, measure.replace("_", " ").capitalize())
    title += "" if level is None else f" for {outcome.column.having(level)}"
    points = measure == "risk_difference" or measure in _MEASURE_TITLES
    is_ratio, is_time = measure.endswith("ratio"), measure == "restricted_mean_difference"
    unit = "percentage points" if points else "" if is_ratio else outcome.column.unit
    limits = row.estimate, row.lower, row.upper
    text = with_interval(record, limits, is_ratio or is_time, points)
    return title, unit, re.sub(r"(?<![-\d.,])(?=\d)", "+", text) if is_time else text


def effect_table(record: FitRecord) -> pd.DataFrame:
    """Every estimate of the headline and of the difference, and the anchored one of the rest."""
    effects, outcome = record.effects, record.description.schema.outcome
    leading = outcome.headline.name, outcome.difference(outcome.quantities[0][0]).name
    effects = effects[effects["measure"].isin(leading) | (effects["estimator"] == "anchored")]
    keys, rows = [name for name in ("arm", "measure", "level") if name in effects], []
    for _, part in effects.groupby(keys, sort=False, dropna=False):
        row: Any
        for place, row in enumerate(part.itertuples()):
            title, unit, estimate = measure_words(record, row)
            title += f" ({unit.replace('percentage', '%')})" * bool(unit)
            p_value = p_value_text(getattr(row, "p_value", float("nan")))  # format 1 has none
            names = ("", "") if place else (row.arm, title)
            rows.append((*names, ESTIMATOR_TITLES[row.estimator], estimate, p_value))
    frame = pd.DataFrame(
        rows, columns=["arm", "measure", "estimator", "estimate (95% interval)", "p"]
    )
    idle = ["arm"] * (effects["arm"].nunique() == 1) + ["p"] * ("p_value" not in effects)
    return frame.drop(columns=idle)


def _outcomes(record: FitRecord, estimator: str, level: object, as_chance: bool) -> list[str]:
    """By arm: `61.2% (54.9 to 67.1)`. A model of format 1 has no limits."""
    means = record.arm_means[record.arm_means["estimator"] == estimator]
    means = means if level is None else means[means["level"] == level]
    limits = means.reindex(columns=["estimate", "lower", "upper"]).to_numpy()
    texts = [level_with_interval(record, values, as_chance) for values in limits]
    return texts if "lower" in means else [text.partition(" (")[0] for text in texts]


def arm_table(
    record: FitRecord, arms: pd.DataFrame, every: bool = False
) -> tuple[str, pd.DataFrame]:
    """Its title and its cells, by the anchored estimator or by `every` one."""
    schema, outcome = record.description.schema, record.description.schema.outcome
    cells: dict[str, Any] = {"Arm": [arm_name(record, arm) for arm in schema.arm_labels]}
    people = arms.get("with_outcome", record.description.counts["trial"].used_by_arm)
    lost = any(record.description.counts["trial"].without_outcome_by_arm)
    noun = "Rows" if record.description.counts["trial"].people else "People"
    cells["With an outcome" if lost else noun] = [f"{count:,.0f}" for count in people]
    if (events := arms.get("events")) is not None:
        name = "Events" + " in all follow-up" * outcome.is_censored
        cells[name] = [f"{count:,.0f}" for count in events]
    if "exposure" in arms:
        cells["Exposure"] = list(map(number, arms["exposure"]))
    if outcome.shown_by_level:  # the levels may be many, so they go down the page
        rows = [[name, *values] for name, values in cells.items()]
        rows += [
            [outcome.column.having(v), *_outcomes(record, "anchored", v, True)]
            for v in outcome.levels
        ]
        title = "The trial's arms, and each level's anchored share (95% interval)"
        return title, pd.DataFrame(rows[1:], columns=rows[0])
    level = outcome.levels[-1] if outcome.levels else None
    for name in estimators_in(record)[: None if every else 1]:
        cells[ESTIMATOR_TITLES[name]] = _outcomes(record, name, level, False)
    title = f"The trial's arms, and {quantity(record)} if everyone were in that arm (95% interval)"
    return title, pd.DataFrame(cells)


def question_rows(record: FitRecord, tests: pd.DataFrame) -> list[list[str]]:
    """The question and its p-value."""

    def question(test: str, of: object) -> str:
        if test == "noninferiority":
            return f"Is {arm_name(record, of)} non-inferior? (one-sided)"
        return "Do the arms differ?" if test == "arms" else f"Does the effect differ by {of}?"

    known = tests.dropna(subset="p_value") if len(tests) else tests
    return [[question(r["test"], r["of"]), p_value_text(r["p_value"])] for _, r in known.iterrows()]
