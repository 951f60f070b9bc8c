"""A trial's plan in plain words."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from trialfuse.analyses.planning.bounds import SMALLEST_TRIAL
from trialfuse.analyses.planning.record import POWER, PlanRecord
from trialfuse.report.labels import for_readers
from trialfuse.report.layout import listing, number, page, paragraph, table
from trialfuse.report.text import data_section
from trialfuse.report.wording import scale_of
from trialfuse.results.description import Description
from trialfuse.tables.table import Schema

ANALYSES = {"trial": "unadjusted", "anchored": "anchored", "fused": "fused"}


def plan_amount(schema: Schema, value: float) -> str:
    points = " percentage points" * schema.outcome.in_percent
    return f"{'+' * int(value > 0)}{number(value * scale_of(schema))}{points}"


def _design(found: PlanRecord, schema: Schema) -> str:
    protocol, text = found.protocol, ""
    if protocol.cluster_size > 1:
        text += (
            f" Clusters of {protocol.cluster_size:,} people are randomized, within which outcomes"
            f" have a correlation of {protocol.cluster_correlation:g}."
        )
    if found.strata:
        text += f" Randomization is within {listing(found.strata)}."
    if protocol.dropout:
        text += f" The outcome is missing at random for {protocol.dropout:.0%}, whom sizes include."
    if protocol.take_up < 1:
        text += (
            f" Only {protocol.take_up:.0%} of the treated take the treatment, so the arms differ by"
            f" {plan_amount(schema, found.effect * protocol.take_up)}."
        )
    return text


def _goal(found: PlanRecord, schema: Schema) -> str:
    assert schema.treatment is not None
    subject, chances = schema.outcome.quantity(found.level), schema.outcome.in_percent
    text = (
        f"The trial is to detect a change of {plan_amount(schema, found.effect)} in {subject}, from"
        f" {number(found.baseline * scale_of(schema))}{'%' * chances}, with"
        f" {found.protocol.treated_share:.0%} of its people treated.{_design(found, schema)}"
    )
    if found.arm is None:
        return f"{text} Everyone in the table is taken to be untreated."
    control = schema.treatment.levels[schema.control]
    text += f" The trial compares {schema.treatment.name} = {found.arm} with {control}."
    if found.effect == found.estimate:
        return (
            f"{text} The change to detect is the observational estimate, which may be"
            " confounded; set `effect` to the smallest one that matters."
        )
    return f"{text} The observational estimate is {plan_amount(schema, found.estimate)}."


def _saving(found: PlanRecord) -> str:
    plain, anchored = (float(f"{size:.3g}") for size in found.needed["size"])
    gain = f"That saves about {plain - anchored:,.0f}" if plain > anchored else "That saves none"
    text = (
        f"For {POWER:.0%} power an unadjusted analysis needs about {plain:,.0f} people, and the"
        f" anchored one about {anchored:,.0f}. {gain}. The covariates explain"
        f" {found.explained:.0%} of the outcome's variance in held-out rows. The anchored analysis"
        " stays valid if the table is confounded."
    )
    if not found.table["size"].max() / 3 <= plain <= 1.5 * found.table["size"].max():
        text += " These sizes are extrapolated; give `sizes` near them to check."
    return text


def _price(found: PlanRecord, schema: Schema) -> str:
    fused = found.errors[(found.errors["estimator"] == "fused") & (found.errors["bias"] != 0)]
    if fused.empty:
        return "No bias was tried on the fused analysis."
    worst = fused.sort_values("false_positives", kind="stable").iloc[-1]
    powers = found.table[found.table["size"] == worst["size"]].set_index("estimator")["power"]
    biased = "level" if found.arm is None else "effect"
    return (
        f"With {worst['size']:,} people and no bias, the fused analysis has a"
        f" power of {powers['fused']:.0%} against the anchored {powers['anchored']:.0%}. If the"
        f" treatment does nothing and the table's {biased} is biased by"
        f" {plan_amount(schema, worst['bias'])}, it finds an effect in"
        f" {worst['false_positives']:.0%} of such trials, the most of any case tried."
    )


def _bounded(found: PlanRecord, schema: Schema) -> list[str]:
    if found.max_bias is None or found.bounds.empty:
        return []
    row = found.bounds.set_index("max_bias").loc[found.max_bias]
    size = f"about {row['size']:,.0f} people, {row['saved']:,.0f} fewer than the anchored one"
    if row["size"] <= SMALLEST_TRIAL:
        size = "hardly any trial, since the table alone has the power"
    text = (
        f"If the bias is at most {plan_amount(schema, found.max_bias).lstrip('+')}, as `max_bias`"
        f" says, the fused analysis needs {size}. Its false-positive rate is then at most"
        f" {row['false_positives']:.0%}."
    )
    if (wrong := row["false_positives_if_wrong"]) > row["false_positives"] + 0.005:
        text += f" At the larger biases that were tried, it reaches {wrong:.0%}."
    return [text]


def plan_paragraphs(found: PlanRecord, schema: Schema) -> list[str]:
    method = (
        f"Each figure is from {found.runs:,} simulated trials of people like those in the table,"
        " with its Monte Carlo error after ±. Narrower entry criteria would save fewer people."
    )
    if found.refused:
        method += f" {found.refused:,} simulations could not be analysed, and are left out."
    return [
        _goal(found, schema),
        _saving(found),
        _price(found, schema),
        *_bounded(found, schema),
        method,
    ]


def _with_errors(frame: pd.DataFrame, **formats: Callable[[float, float], str]) -> pd.DataFrame:
    shown = {
        name: list(map(form, frame[name], frame[f"{name}_error"])) for name, form in formats.items()
    }
    return frame[["size"]].assign(**shown)


def _percent(share: float, error: float) -> str:
    return f"{share:4.0%} ± {100 * error:.{0 if error >= 0.01 else 1}f}"


def _people(count: float, error: float) -> str:
    return f"{count:,.0f} ± {error:,.0f}" if count else ""


def _units(times: float, value: float, error: float) -> str:
    return f"{number(value * times)} ± {number(error * times, 2)}"


def _bounds_table(found: PlanRecord, schema: Schema) -> str:
    if found.bounds.empty:
        return ""
    rates = {name: found.bounds[name].map("{:.0%}".format) for name in found.bounds.columns[-2:]}
    return table(
        f"If you vouch for a largest bias{', in percentage points' * (scale_of(schema) > 1)}: the"
        f" size for {POWER:.0%} power, the people saved on the anchored analysis, and the worst"
        " false positives if the bound is right and at the biases that were tried.",
        found.bounds.assign(max_bias=found.bounds["max_bias"] * scale_of(schema), **rates),
    )


@for_readers
def plan_text(found: PlanRecord, description: Description) -> str:
    schema = description.schema
    units = partial(_units, scale_of(schema))
    points = " Widths and biases are in percentage points." * (scale_of(schema) > 1)
    power = _with_errors(
        found.table, power=_percent, width=units, saved=_people, detectable_bias=units
    )
    power.insert(1, "analysis", found.table["estimator"].map(ANALYSES))
    power.loc[found.table["estimator"] != "anchored", "detectable_bias"] = ""

    verdicts, errors = (f[f["effect"] == 0] for f in (found.verdicts, found.errors))
    rates = _with_errors(verdicts, conflict=_percent, wrong_verdict=_percent)
    rates.insert(1, "bias", verdicts["bias"] * scale_of(schema))
    positives = _with_errors(errors, false_positives=_percent)["false_positives"]
    for place, (name, title) in enumerate(ANALYSES.items(), start=2):
        rates.insert(place, title, positives[errors["estimator"] == name].to_numpy())
    return page(
        [
            *map(paragraph, plan_paragraphs(found, schema)),
            table(
                "If the effect is real and the table has no bias. `saved` is how many more people"
                f" an unadjusted trial would need for a 95% interval as narrow.{points}",
                power,
            ),
            table(
                "If the treatment does nothing: each analysis's false positives (its coverage is"
                " the rest), and how often the verdict is `conflict` or wrong.",
                rates,
            ),
            _bounds_table(found, schema),
            data_section(description),
        ]
    )
