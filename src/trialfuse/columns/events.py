"""Reading the column that says how each person's follow-up ended."""

import re
from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.column import Column, Label
from trialfuse.columns.cells import Cells, read_cells
from trialfuse.columns.conventions import say_the_same
from trialfuse.columns.covariates import Typed, type_numbers
from trialfuse.columns.design import is_filled, refuse_cells
from trialfuse.columns.factors import (
    coded_differently,
    encode_factor,
    harmonized,
    level_keys,
    mismatch_between,
)
from trialfuse.columns.flags import refuse_flag
from trialfuse.columns.gap_codes import ask_about_gaps, is_usual_code, sounds_like_gap
from trialfuse.columns.names import TRIAL, require
from trialfuse.columns.numeric import without_number_gaps
from trialfuse.errors import InputError
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import listed, natural_order, tidy, value_key

_REVERSED = re.compile(r"cnsr|cens|alive|living|survived|survivor|event.?free", re.IGNORECASE)
_MOST_ENDINGS = 20  # with more distinct numbers, they are times
_MOST_COMPETING = 3  # causes with a hazard each; more share one

catalogue({"no_entry": "With no {column!r}, everyone in {table} is at risk from time zero."})


class _Endings:
    """The column's values in all tables. Each is known by its label, and named by that or by its
    code."""

    def __init__(self, parts: Sequence[Cells]) -> None:
        self.name = parts[0].name
        self.shown: dict[Label, Label] = {}
        self.known: dict[Label, Label] = {}
        for cells in parts:
            for value, label in zip(cells.values, cells.shown(), strict=True):
                self.shown.setdefault(value_key(label), label)
                self.known |= dict.fromkeys((value_key(value), value_key(label)), value_key(label))

    def listed(self, keys: Any = None) -> str:
        return listed(sorted((self.shown[key] for key in keys or self.shown), key=natural_order))

    def named(self, option: str, values: Any) -> list[Label]:
        found = [self.known[key] for key in map(value_key, values) if key in self.known]
        # A table in which everyone had the event has no 0, and that is no slip.
        if not found and (option == "cause" or len(self.shown) > 1):
            raise InputError(
                f"`{option}` is {listed(values)}, which {self.name!r} never holds. Use one of"
                f" {self.listed()}."
            )
        return list(dict.fromkeys(found))


def _refuse_times(parts: Sequence[Cells]) -> None:
    for cells in parts:
        numbers = [at for at, value in enumerate(cells.values) if not isinstance(value, str)]
        broken = [at for at in numbers if isinstance(tidy(cells.values[at]), float)]
        if broken or len(cells.values) > _MOST_ENDINGS:
            raise InputError(
                f"{cells.cell((broken or [len(cells.values) - 1])[0])}, so it seems to hold times."
                " `event` says how follow-up ended, such as 1 for the event and 0 for censoring."
                " The time goes in `outcome`."
            )


def _censoring(endings: _Endings, roles: Roles) -> list[Label]:
    if roles.censored is not None:
        return endings.named("censored", roles.censored)
    ask = f"Say which of {endings.listed()} means that follow-up ended without the event, in"
    usual = [key for said, key in endings.known.items() if said == 0 or say_the_same(said, "no")]
    others = [str(label) for key, label in endings.shown.items() if key not in usual]
    if any(map(_REVERSED.search, [endings.name, *others])):
        raise InputError(
            f"The `event` column {endings.name!r} may mark censoring and not the event. {ask}"
            " `censored`."
        )
    if not usual and len(endings.shown) > 1:
        raise InputError(
            f"The `event` column {endings.name!r} has no 0 or no. {ask} `censored`. If a blank"
            f" does, pass recode={{{endings.name!r}: {{'': 0}}}}."
        )
    return list(dict.fromkeys(usual))


def _causes(endings: _Endings, censoring: list[Label], roles: Roles) -> list[list[Label]]:
    """The values of the event of interest, then those of each competing hazard."""
    events = sorted(endings.shown.keys() - set(censoring), key=natural_order)
    if not events:
        raise InputError(
            f"Everyone is censored by {endings.name!r}, so nothing can be learned. Check the column"
            " and `censored`."
        )
    wanted = events if roles.cause is None else endings.named("cause", roles.cause)
    if both := set(wanted) & set(censoring):
        raise InputError(
            f"{endings.listed(both)} in {endings.name!r} means censoring, so it is no `cause`."
            " Change one of `cause` and `censored`."
        )
    if roles.cause is None and len(events) > 1:
        raise InputError(
            f"Column {endings.name!r} has several kinds of event: {endings.listed(events)}. Name"
            " the one of interest in `cause`, and the others compete with it; or list all there."
            " Put any that mean censoring in `censored`, and any gap in `missing`."
        )
    others = [key for key in events if key not in wanted]
    gaps = [
        endings.shown[key]
        for key in others
        if (sounds_like_gap(key) if isinstance(key, str) else key < 0 or _is_code(key))
    ]
    if gaps and endings.name not in roles.trusted:
        question = ask_about_gaps(endings.name, gaps)
        raise InputError(f"Column {endings.name!r} holds {listed(gaps)} as an event. {question}")
    return [wanted, *([[key] for key in others] if len(others) <= _MOST_COMPETING else [others])]


def _refuse_shifted_codes(parts: Sequence[Cells], censoring: list[Label], roles: Roles) -> None:
    """As with 1 and 2 in one table, where another has 0 and 1."""
    for one, other in permutations([set(level_keys(cells)) for cells in parts], 2):
        shifted = len(one) > 1 and one - other and one.isdisjoint(censoring)
        if shifted and not other.isdisjoint(censoring) and parts[0].name not in roles.trusted:
            raise InputError(mismatch_between(parts))


def _is_code(value: float) -> bool:
    return value > _MOST_ENDINGS and bool(is_usual_code(np.array([value], float))[0])


def type_event(tables: Sequence[RawTable], name: str, roles: Roles, findings: Findings) -> Typed:
    """Its levels are censoring, the event of interest, and the competing events."""
    for table in tables:
        require(table, name)
        refuse_flag(table, name, roles)
    parts = without_number_gaps(harmonized([read_cells(t, name) for t in tables]), findings)
    _refuse_times(parts)
    if coded_differently(parts) and not set(level_keys(parts[0])) & set(level_keys(parts[1])):
        raise InputError(mismatch_between(parts))
    endings = _Endings(parts)
    censoring = _censoring(endings, roles)
    _refuse_shifted_codes(parts, censoring, roles)
    groups = [censoring, *_causes(endings, censoring, roles)]
    names = [[endings.shown[key] for key in group] or ["(censored)"] for group in groups]
    levels = (each[0] if len(each) == 1 else " or ".join(map(str, each)) for each in names)
    codes = ((key, place) for place, group in enumerate(groups) for key in group)
    column = Column(name, tuple(levels), codes=tuple(codes))
    return column, [encode_factor(cells, column) for cells in parts]


def type_entry(tables: Sequence[RawTable], name: str, roles: Roles, findings: Findings) -> Typed:
    """A table that follows everyone from the start, as a trial does, may lack the column."""
    if not any(name in table.places for table in tables):
        require(tables[0], name)
    values: list[Floats] = [np.zeros(len(table)) for table in tables]
    column = Column(name)
    if having := [at for at, table in enumerate(tables) if is_filled(table, name)]:
        column, found = type_numbers(
            [read_cells(tables[at], name) for at in having], roles, findings
        )
        for at, own in zip(having, found, strict=True):
            values[at] = own
    if 0 not in having and tables[0].title != TRIAL:
        findings.note("no_entry", name, table=tables[0].title)
    if tables[-1].title == TRIAL:
        values[-1] = np.nan_to_num(values[-1])
        need = "a trial's time runs from randomization. Count it from there, and set `entry` to 0"
        refuse_cells(tables[-1], name, values[-1] != 0, need)
    return column, values
