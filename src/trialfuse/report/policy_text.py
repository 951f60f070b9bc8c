"""A policy in plain words."""

import math
from typing import Any

import pandas as pd

from trialfuse.analyses.policy.record import GAINS, PolicyRecord, Targeting
from trialfuse.analyses.policy.terms import Terms
from trialfuse.analyses.policy.tree import Condition, Group
from trialfuse.column import Column
from trialfuse.report.labels import for_readers, labels_of
from trialfuse.report.layout import (
    listing,
    number,
    p_text,
    page,
    paragraph,
    percent,
    table,
)
from trialfuse.report.wording import amount, arm_name, control_name, followed, in_percent, scale
from trialfuse.results.fit import FitRecord
from trialfuse.results.labels import LabelledColumn

NOT_VALUED = (
    "This policy was not valued before the model was saved, and a saved model holds no rows. It can"
    " still assign people. For its value and curve, ask the fit for the same `cost` and `budget`,"
    " and save it again."
)
_MOST_NAMED = 4  # levels that read better by name than as "not" the others


def _arms(record: FitRecord) -> list[str]:
    return [arm_name(record, label) for label in record.description.schema.arm_labels]


def _exact(record: FitRecord, column: Column, value: float) -> str:
    if column.is_factor:
        return str(column.levels[int(value)])
    name = column.raw.name if isinstance(column, LabelledColumn) else column.name
    if isinstance(label := labels_of(record.description).level(name, value), str):
        return label
    if column.date_format:  # read as a year with its fraction, or as an hour of the day
        return f"{value:.15g} (in {'years' if value > 24 else 'hours'})"
    text = f"{value:,.15g}" if abs(value) >= 10_000 else f"{value:.15g}"  # a year has no comma
    return f"{text} {column.unit}".rstrip()


def _clause(record: FitRecord, column: Column, conditions: list[Condition]) -> str:
    """All of a group's conditions on one covariate, as one."""
    if not column.is_factor and (flag := conditions[0]).levels:
        return f"{column.name} is {'not ' * flag.negated}{_exact(record, column, flag.levels[0])}"
    if not column.is_factor:
        above, below = ([c.threshold for c in conditions if c.negated == n] for n in (False, True))
        ends = [f"over {_exact(record, column, max(above))}"] if above else []
        ends += [f"at most {_exact(record, column, min(below))}"] if below else []
        return f"{column.name} is {' but '.join(ends)}"
    every, named = range(len(column.levels)), {at for each in conditions for at in each.levels}
    inside = [at for at in every if all((at in c.levels) != c.negated for c in conditions)]
    if set(inside) <= named or len(every) <= _MOST_NAMED:
        return f"{column.name} is {' or '.join(_exact(record, column, at) for at in inside)}"
    outside = [_exact(record, column, at) for at in every if at not in inside]
    return f"{column.name} is {'neither' if outside[1:] else 'not'} {' nor '.join(outside)}"


@for_readers
def group_sentences(record: FitRecord, groups: tuple[Group, ...]) -> list[str]:
    columns, arms = record.description.schema.covariates, _arms(record)

    def sentence(group: Group) -> str:
        if not group.conditions:
            return f"Give everyone {arms[group.arm]}."
        clauses = [
            _clause(record, columns[at], [c for c in group.conditions if c.covariate == at])
            for at in dict.fromkeys(each.covariate for each in group.conditions)
        ]
        return (
            f"If {' and '.join(clauses)}, give {arms[group.arm]} ({percent(group.share)} of the"
            " trial's people)."
        )

    return list(map(sentence, groups))


def tree_notes(record: FitRecord, terms: Terms, groups: tuple[Group, ...]) -> str:
    """The rest of what `assign` does with a tree."""
    columns = record.description.schema.covariates
    unknown = {columns[c.covariate]: c.unknown for group in groups for c in group.conditions}
    notes = [f"An unknown {c.name} counts as {_exact(record, c, v)}." for c, v in unknown.items()]
    if groups and terms.budget is not None:
        notes.append(
            "If more people qualify than the budget allows, they are served in this order, by lot"
            f" within a group, and the rest get {control_name(record)}."
        )
    return " ".join(notes)


def _given(record: FitRecord, shares: tuple[float, ...]) -> str:
    pairs = zip(_arms(record), shares, strict=True)
    return listing([f"{arm} to {percent(share)}" for arm, share in pairs if share > 1e-9])


def terms_sentences(record: FitRecord, terms: Terms, found: PolicyRecord | None) -> str:
    arms, control = _arms(record), record.description.schema.control
    treatment = arms[1 - control] if len(arms) == 2 else "their best arm"
    text = "The policy is a small tree, which follows the predicted benefits."
    if terms.depth is None:
        text = (
            f"The policy ranks people by the predicted benefit of {treatment} over"
            f" {arms[control]}{', less its cost' * any(terms.costs)}, and treats them from the top"
            " while that is positive."
        )
    unit = record.description.schema.outcome.unit
    costs = [
        f"{number(cost * scale(record))}{unit} for"
        f" {listing([arm for arm, own in zip(arms, terms.costs, strict=True) if own == cost])}"
        for cost in dict.fromkeys(filter(None, terms.costs))
    ]
    text += f" The cost is {'; '.join(costs)}." * bool(costs)
    if terms.budget is not None:
        text += f" The budget is {100 * terms.budget:.4g}% of people."
    if found:
        text += f" Among the trial's people it gives {_given(record, found.shares)}."
        nobody = found.value.iloc[1 + control]
        if found.shares[control] < 1 - 1e-9 and not nobody["gain_lower"] > 0:
            text += f" The trial does not show that this beats giving everyone {arms[control]}."
    return text


def rule_name(record: FitRecord, row: dict[str, Any]) -> str:
    if row["arm"] is None:
        return "the same arms by lot" if row["rule"] == "chance" else "the policy"
    return f"everyone {arm_name(record, row['arm'])}"


def gain_sentence(record: FitRecord, rival: str, row: dict[str, Any]) -> str:
    gain, *limits = (row[name] for name in GAINS)
    if not math.isfinite(limits[1] - limits[0]):
        return f"It differs from giving {rival} for too few of the trial's people to compare them."
    lower, upper = (amount(record, limit, True, False) for limit in limits)
    return (
        f"Against giving {rival}, it {'gains' if gain >= 0 else 'loses'}"
        f" {amount(record, abs(gain))} (95% interval of the gain: {lower} to"
        f" {upper}){', which is within noise' * (limits[0] <= 0 <= limits[1])}."
    )


def rivals(found: PolicyRecord) -> list[Any]:
    """The rows of the rules that differ from the policy for anyone."""
    rows = found.value.iloc[1:].to_dict("records")
    return [row for row in rows if row["gain_lower"] != 0 or row["gain_upper"] != 0]


def value_sentences(record: FitRecord, found: PolicyRecord) -> str:
    own, sign = found.value.iloc[0], "%" * in_percent(record)
    value, lower, upper = (
        amount(record, own[n], unit=False) for n in ("estimate", "lower", "upper")
    )
    return " ".join(
        [
            f"Under it, {followed(record)} is {value}{sign} (95% interval: {lower} to {upper}).",
            *(gain_sentence(record, rule_name(record, row), row) for row in rivals(found)),
            *["These gains are after costs."] * any(found.terms.costs),
            *["Treating everyone is beyond the budget."] * ((found.terms.budget or 1) < 1),
        ]
    )


def targeting_sentence(record: FitRecord, found: Targeting) -> str:
    if math.isnan(found.p_value):
        return "The model ranks everyone alike, so there is no targeting to test."
    area, lower, upper = found.area
    opening = "The trial cannot tell whether targeting helps"
    if lower > 0 or upper < 0:
        opening = "Targeting helps" if lower > 0 else "Targeting does harm"
    low, high = (amount(record, limit, True, False) for limit in (lower, upper))
    return (
        f"{opening}: averaged over all budgets, the ranking {'gains' if area >= 0 else 'loses'}"
        f" {amount(record, abs(area))} on a lottery (95% interval of the gain: {low} to {high};"
        f" {p_text(found.p_value)})."
    )


def method_sentences(record: FitRecord, found: PolicyRecord) -> str:
    sources = "the observational table and " * (not record.description.alone)
    return (
        f"These values rest on the trial's randomization. It was split into {found.folds} folds,"
        f" and {found.people:,.0f} people were scored by rules learned from {sources}the folds"
        " before their own. The policy itself is learned from everyone, so it may do better than"
        " those rules did. The intervals allow for that."
    )


@for_readers
def policy_paragraphs(record: FitRecord, terms: Terms, found: PolicyRecord | None) -> list[str]:
    if found is None:
        return [terms_sentences(record, terms, None), NOT_VALUED]
    paragraphs = [
        terms_sentences(record, terms, found),
        *group_sentences(record, found.groups),
        tree_notes(record, terms, found.groups),
        value_sentences(record, found),
        targeting_sentence(record, found.targeting),
        method_sentences(record, found),
    ]
    return list(filter(None, paragraphs))


@for_readers
def policy_text(record: FitRecord, terms: Terms, found: PolicyRecord | None) -> str:
    first, *others = policy_paragraphs(record, terms, found)
    if found is None:
        return page(map(paragraph, [first, *others]))
    count, names = len(found.groups), ["estimate", "lower", "upper", *["cost"] * any(terms.costs)]
    rules = (paragraph(text, f"  {place + 1}. ") for place, text in enumerate(others[:count]))
    values: pd.DataFrame = found.value[names] * scale(record)
    rows: list[Any] = found.value.to_dict("records")
    values.insert(0, "rule", [rule_name(record, row) for row in rows])
    title = f"Value: {followed(record)}{', in percent' * in_percent(record)}, under each rule"
    words = map(paragraph, others[count:])
    return page([paragraph(first), "\n".join(rules), *words, table(title, values)])
