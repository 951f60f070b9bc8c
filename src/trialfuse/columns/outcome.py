"""Reading the outcome: its kind, and the order of its levels."""

from collections.abc import Sequence

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.column import Column, Label
from trialfuse.columns.cells import Cells, read_cells
from trialfuse.columns.conventions import event_place, leading_numbers
from trialfuse.columns.covariates import Typed, has_categories, type_numbers
from trialfuse.columns.dates import look_like_dates
from trialfuse.columns.encoder import labelled
from trialfuse.columns.factors import (
    build_factor,
    coded_differently,
    encode_factor,
    harmonized,
    level_keys,
    mismatch_between,
    with_levels,
)
from trialfuse.columns.flags import refuse_flag
from trialfuse.columns.names import require
from trialfuse.columns.numeric import (
    FEW_VALUES,
    are_numbers,
    quick_numbers,
    refuse_infinite,
    without_number_gaps,
)
from trialfuse.columns.outcome_columns import refuse_faults, stated_outcome, type_further
from trialfuse.columns.outcome_doubts import (
    is_open_to_doubt,
    question_levels,
    question_unshared_levels,
    question_values,
    question_zero_words,
)
from trialfuse.errors import InputError
from trialfuse.outcomes.kinds import Kind
from trialfuse.outcomes.outcome import Levelled, Outcome
from trialfuse.outcomes.registry import OUTCOMES
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.limits import MAX_OUTCOME_LEVELS
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import is_gap, listed, tidy, value_key

_MANY_ZEROS = 0.05
# A log-normal is this skewed just when its mean lies three deviations above zero, which is about as
# far as a straight line's predictions reach.
_SKEWED, _DEVIATIONS = 1.0, 3.0
_AS_AMOUNT = 'so it is modelled as an amount. For a linear model, pass family="continuous".'

catalogue(
    {
        "unordered_outcome": (
            "The outcome {column!r} has the levels {levels:list} and no order to go by. It is "
            "read as unordered categories; if it has an order, list the levels from low to high "
            "in `levels`."
        ),
        "amount.zeros": "The outcome {column!r} is never negative and often zero, " + _AS_AMOUNT,
        "amount.tail": "The outcome {column!r} is never negative and long-tailed, " + _AS_AMOUNT,
        "event": "The event is {column!r} = {level!r}. To change that, put it last in `levels`.",
        "order": (
            "The outcome {column!r} is read as ordered, from low to high: {levels:list}. To "
            "change that, give `levels` or `family`."
        ),
    }
)


def read_outcome(
    tables: Sequence[RawTable], roles: Roles, findings: Findings
) -> tuple[Outcome, list[dict[str, Floats]]]:
    """The outcome, and each table's values of it and of its further columns, by role."""
    for table in tables:
        require(table, roles.outcome)
        refuse_flag(table, roles.outcome, roles)
    kind, own = _type_outcome(tables, roles, findings)
    further = type_further(tables, roles, findings)
    outcome = OUTCOMES[kind](
        labelled(own[0], tables), {role: column for role, (column, _) in further.items()}
    )
    typed = {"outcome": own, **further}
    columns = [{role: typed[role][1][place] for role in typed} for place in range(len(tables))]
    for table, values in zip(tables, columns, strict=True):
        refuse_faults(table, outcome, values)
    return outcome, columns


def settled(
    outcome: Outcome, values: Floats, weights: Floats, roles: Roles, findings: Findings
) -> Outcome:
    """Given its values in all tables. Numbers of no stated kind are an amount if a linear model
    would predict below zero what never is."""
    used = ~np.isnan(values) & (weights > 0)
    values, weights = values[used], weights[used]
    open_to_choice = stated_outcome(roles) is None and not outcome.levels
    if open_to_choice and len(values) and 0 <= values.min() < values.max():
        mean = np.average(values, weights=weights)
        variance, third = (np.average((values / mean - 1) ** n, weights=weights) for n in (2, 3))
        zeros = np.average(values == 0, weights=weights) > _MANY_ZEROS
        if zeros or (variance > _DEVIATIONS**-2 and third > _SKEWED * variance**1.5):
            findings.note("amount.zeros" if zeros else "amount.tail", outcome.name)
            outcome = OUTCOMES["amount"](outcome.column)
    return outcome.learned_from(values)


def _type_outcome(
    tables: Sequence[RawTable], roles: Roles, findings: Findings
) -> tuple[Kind, Typed]:
    name = roles.outcome
    stated = stated_outcome(roles)
    of_numbers = stated is not None and not issubclass(stated, Levelled)
    kind: Kind = stated.kind if stated else "continuous"
    if roles.levels is not None and of_numbers:
        raise InputError(f"The {kind} family has no levels. Drop `levels` for {name!r}.")
    if roles.levels is None and (of_numbers or roles.family is None):
        quick = [quick_numbers(table, name) for table in tables]
        found = [numbers for numbers in quick if numbers is not None]
        if len(found) == len(tables) and len(np.unique(found[0][:200])) > FEW_VALUES + 1:
            return kind, _finite(tables, (Column(name), found))
    parts = harmonized([read_cells(table, name) for table in tables])
    if roles.levels is None:
        written, parts = parts, without_number_gaps(parts, findings)
        if is_open_to_doubt(roles):
            question_zero_words(written, parts)
            question_values(parts, roles)
    for cells in parts:
        if not cells.values:
            raise InputError(f"The outcome {name!r} is blank in every row of {cells.table.title}.")
    if roles.levels is None and look_like_dates(parts[0].values[:200]):
        raise InputError(
            f"The outcome {name!r} holds dates or times. Give the time from the start of follow-up "
            "as a number, such as days, and how it ended in `event`."
        )
    if of_numbers:
        return kind, _finite(tables, type_numbers(parts, roles, findings))
    if roles.levels is None and not any(map(has_categories, parts)) and are_numbers(parts):
        if all(len(cells.values) <= FEW_VALUES for cells in parts) and coded_differently(parts):
            _refuse_other_coding(parts)
        typed = _finite(tables, type_numbers(parts, roles, findings))
        if roles.family in (None, "table") and not _is_short_scale(parts, roles):
            if roles.family is None:
                return kind, typed
            raise InputError(
                f"The outcome {name!r} looks continuous, but the table family needs categories. "
                "Give its `levels`, or choose another `family`."
            )
    return _discrete(parts, roles, findings)


def _refuse_other_coding(parts: Sequence[Cells]) -> None:
    """A few measurements may well share no value; codes that recur must."""
    if all(cells.counts.sum() >= 3 * len(cells.values) for cells in parts):
        raise InputError(mismatch_between(parts))


def _finite(tables: Sequence[RawTable], typed: Typed) -> Typed:
    for table, numbers in zip(tables, typed[1], strict=True):
        refuse_infinite(table, typed[0].name, numbers)
    return typed


def _is_short_scale(parts: Sequence[Cells], roles: Roles) -> bool:
    if any(len(cells.values) > MAX_OUTCOME_LEVELS for cells in parts):
        return False
    keys = {value_key(value) for cells in parts for value in cells.values}
    whole = [key for key in keys if isinstance(key, int)]
    if len(keys) <= 2 or len(whole) < len(keys):
        return len(keys) <= 2
    recurring = sum(cells.counts.sum() for cells in parts) >= 5 * len(keys)
    few = len(keys) <= FEW_VALUES or roles.tabulated
    return few and (recurring or max(whole) - min(whole) <= FEW_VALUES)


def _discrete(parts: Sequence[Cells], roles: Roles, findings: Findings) -> tuple[Kind, Typed]:
    name = roles.outcome
    _refuse_too_many(name, max(len(cells.values) for cells in parts), 10 * MAX_OUTCOME_LEVELS)
    if roles.levels is None:
        if coded_differently(parts):
            _refuse_other_coding(parts)
        column = build_factor(parts, findings)
        order = _own_order(parts, column.levels)
        levels = order or column.levels
        if order and (scale := _frame_scale(parts[0], order)):
            order = levels = scale
        if is_open_to_doubt(roles) and roles.family != "binary":
            question_levels(parts, levels, order is not None)
            question_unshared_levels(parts)
    else:
        order = levels = _declared_levels(parts, roles.levels)
    _refuse_too_many(name, len(levels), MAX_OUTCOME_LEVELS)
    if len(levels) < 2:
        raise InputError(never_varies(name, levels[0]))
    kind = _kind(name, levels, order is not None, roles, findings)
    column = with_levels(parts, levels)
    mend = "Add it to `levels`, or declare it in `missing` or `recode`."
    values: list[Floats] = [encode_factor(cells, column, mend) for cells in parts]
    return kind, (column, values)


def never_varies(name: str, value: Label) -> str:
    return (
        f"The outcome {name!r} is {value!r} in every row, so nothing can be learned about it. "
        "Check the column and its `missing` codes."
    )


def _refuse_too_many(name: str, count: int, most: int) -> None:
    if count > most:
        raise InputError(
            f"The outcome {name!r} has {count:,} levels; the limit is {MAX_OUTCOME_LEVELS}. "
            'Group them with `recode`, or pass family="continuous" if they are numbers.'
        )


def _declared_levels(parts: Sequence[Cells], given: Sequence[Label]) -> list[Label]:
    """The user's levels; those given by code are shown by their label."""
    labels, shown = parts[0].labels, {value_key(text) for text in parts[0].labels.values()}
    levels = [
        tidy(level) if value_key(level) in shown else labels.get(value_key(level), tidy(level))
        for level in given
    ]
    if len(set(map(value_key, levels))) < max(len(levels), 2):
        raise InputError(f"`levels` must list two or more levels, each once, not {list(given)}.")
    return levels


def _frame_scale(cells: Cells, seen: Sequence[Label]) -> list[Label] | None:
    """An ordered categorical column's levels, with those that no row has."""
    if not (cells.declared and cells.ordered):
        return None
    declared = cells.table.column(cells.name).cat.categories
    scale = [tidy(level) for level in declared if not is_gap(str(level))]
    unseen = set(scale) - set(map(tidy, cells.table.column(cells.name).dropna().unique()))
    scale = [level for level in scale if level in seen or level in unseen]
    return scale if len(scale) > 2 and set(seen) <= set(scale) else None


def _own_order(parts: Sequence[Cells], levels: Sequence[Label]) -> Sequence[Label] | None:
    """The levels from low to high, if anything but the alphabet says so."""
    if len(levels) == 2 and (event := event_place(levels)) is not None:
        return levels[1 - event], levels[event]
    if len(levels) == 2 and any(cells.labels and not _are_zero_one(cells) for cells in parts):
        return None  # surveys number yes 1 and no 2
    keys = [value_key(level) for level in levels]
    orders = [level_keys(cells) for cells in parts if cells.ordered]
    agreed = all(order == [key for key in keys if key in order] for order in orders)
    # Statistics programs number text by the alphabet unless told otherwise.
    by_alphabet = any(cells.labels for cells in parts) and keys == sorted(keys, key=str)
    complete = any(len(order) == len(keys) for order in orders) or parts[0].labels
    if orders and agreed and complete and not by_alphabet:
        return levels
    if numbers := leading_numbers(levels):
        return [levels[place] for place in np.argsort(numbers)]
    return None


def _are_zero_one(cells: Cells) -> bool:
    return set(map(value_key, cells.values)) <= {0, 1}


def _kind(
    name: str, levels: Sequence[Label], ordered: bool, roles: Roles, findings: Findings
) -> Kind:
    family = None if roles.family == "table" else roles.family
    if family == "binary" and len(levels) > 2:
        raise InputError(
            f"The outcome {name!r} has {len(levels)} levels, {listed(levels)}, but a binary one "
            "has two. Join them with `recode`, declare gaps in `missing`, or change `family`."
        )
    if not ordered and family != "categorical":
        if len(levels) == 2:
            raise InputError(
                f"Say which level of the outcome {name!r} is the event by putting it last: "
                f"levels={list(levels)} or levels={list(levels)[::-1]}."
            )
        message = f"The outcome {name!r} has the levels {listed(levels)} and no order to go by."
        if family == "ordinal":
            raise InputError(f"{message} List them from low to high in `levels`.")
        findings.warn("unordered_outcome", name, levels=levels)
        return "categorical"
    kind = family or ("binary" if len(levels) == 2 else "ordinal")
    if roles.levels is None and kind == "binary" and tuple(levels) != (0, 1):
        findings.note("event", name, level=levels[1])
    elif roles.levels is None and kind == "ordinal" and family is None:
        findings.note("order", name, levels=levels)
    return kind
