"""Reading what divides and counts the rows: the treatment, a source column, and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.column import Column, Label
from trialfuse.columns.arm_doubts import is_tiny, question_arms, question_dose, question_untested
from trialfuse.columns.cells import Cells, read_cells
from trialfuse.columns.conventions import control_place
from trialfuse.columns.covariates import Typed, read_numbers
from trialfuse.columns.encoder import labelled
from trialfuse.columns.factors import (
    OTHER_ARM,
    build_factor,
    encode_factor,
    harmonized,
    level_keys,
    match_level,
    mismatch_between,
)
from trialfuse.columns.names import OBSERVATIONAL, TRIAL, require
from trialfuse.columns.numeric import (
    FEW_VALUES,
    without_number_gaps,
)
from trialfuse.errors import InputError
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.limits import MAX_ARMS
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import listed, value_key

_TRIAL_WORDS = {"trial", "rct", "randomized", "randomised", "experiment", "experimental"}

catalogue(
    {
        "arm_not_in_trial": (
            "Left out {rows:#row} of the observational table with <<{column!r} = {arms:list}, "
            "which|a value of {column!r} that>> the trial did not test. If that is another name "
            "for one of its arms, use `recode`."
        ),
        "tiny_arm": (
            "<<The arm {column!r} = {arm!r}|An arm>> has only {rows:#row} in {table}. If it is a "
            "typo or a gap, use `recode` or `missing`."
        ),
        "control": "The control is {column!r} = {arm!r}. To change that, set `control`.",
        "control.first": (
            "The control is {column!r} = {arm!r} only because it comes first. Set `control`."
        ),
        "fractional_weights": (
            "The weights {column!r} in {table} are not whole numbers. They are read as counts of "
            "people, so sampling or propensity weights give intervals of the wrong width."
        ),
    }
)


def type_arms(tables: Sequence[RawTable], name: str, roles: Roles, findings: Findings) -> Typed:
    """The arms are the trial's, or a lone table's."""
    parts = [read_cells(table, name) for table in tables]
    for cells in parts:
        if not cells.values:
            raise InputError(f"The treatment {name!r} is blank in all of {cells.table.title}.")
        _refuse_too_many(cells, len(cells.values), 10 * MAX_ARMS)
    parts = harmonized(without_number_gaps(parts, findings))
    keys = [set(level_keys(cells)) for cells in parts]
    _refuse_too_many(parts[-1], len(keys[-1]), MAX_ARMS)
    if len(keys[-1]) < 2:
        is_trial = tables[-1].title == TRIAL
        raise InputError(
            f"The treatment {name!r} is {listed(parts[-1].shown()[:1])} in every row of "
            f"{parts[-1].table.title}, so there is nothing to compare. "
            + ("A trial needs two or more arms." if is_trial else "Leave out `treatment`.")
        )
    open_to_doubt = name not in roles.trusted
    if open_to_doubt:
        question_dose(parts[-1], of_arms=True)
        if len(keys[0] - keys[-1]) > FEW_VALUES:
            question_dose(parts[0], of_arms=False)
    others = keys[0] - keys[-1]
    if others and not keys[-1] <= keys[0]:
        raise InputError(
            f"{mismatch_between(parts)} To leave out an arm that the trial lacks, "
            "declare it in `missing`."
        )
    shown = parts[0].shown()
    is_other = np.array([value_key(label) in others for label in shown], dtype=bool)
    untested, lost = parts[0].spread(is_other.tolist()) == 1, parts[0].counts[is_other].sum()
    ignored = tuple(dict.fromkeys(label for label in shown if value_key(label) in others))
    if others:
        if open_to_doubt:
            question_untested(parts[0], ignored, parts[-1].shown(), lost)
        findings.warn("arm_not_in_trial", name, rows=lost, arms=ignored)
        pairs = zip(parts[0].values, shown, strict=True)
        parts[0] = parts[0].with_values([None if value_key(s) in others else v for v, s in pairs])
    column = labelled(replace(build_factor(parts, findings), ignored=ignored), tables)
    codes = [encode_factor(cells, column) for cells in parts]
    codes[0][untested] = OTHER_ARM
    places = [match_level(column, label) for label in parts[-1].shown()]
    sizes = np.bincount(places, parts[-1].counts).astype(int)
    if open_to_doubt and parts[-1].table.title == TRIAL:
        question_arms(parts[-1], column.levels, sizes, roles)
    if open_to_doubt and is_tiny(sizes, roles):
        arm, title = column.levels[sizes.argmin()], parts[-1].table.title
        findings.warn("tiny_arm", name, arm=arm, rows=sizes.min(), table=title)
    return column, codes


def _refuse_too_many(cells: Cells, count: int, most: int) -> None:
    if count > most:
        raise InputError(
            f"The treatment {cells.name!r} has {count:,} different values in {cells.table.title}; "
            f"the limit is {MAX_ARMS} arms. A treatment has to be arms: group doses with `recode`."
        )


def choose_control(arms: Column, of_trial: bool, roles: Roles, findings: Findings) -> int:
    """In a trial the control gives every effect its sign, so the alphabet does not choose it."""
    if roles.control is not None:
        return match_level(arms, roles.control)
    place = control_place(arms.levels)
    if place is None and of_trial and arms.name not in roles.trusted:
        raise InputError(
            f"The names of the arms of {arms.name!r} do not say which is the control. "
            f"Set `control` to one of {listed(arms.levels)}."
        )
    if place is None:
        findings.warn("control.first", arms.name, arm=arms.levels[0])
    elif arms.levels[place] != 0:
        findings.note("control", arms.name, arm=arms.levels[place])
    return place or 0


def read_weights(table: RawTable, roles: Roles, findings: Findings) -> Floats | None:
    """Frequencies, or None if the table has none."""
    name = roles.weights
    if name is None or name not in table.places:
        return None
    weights = read_numbers(table, name, roles, findings)
    if np.isnan(weights).all():
        return None
    if not (valid := weights >= 0).all():
        raise InputError(
            f"{table.cell(name, int(valid.argmin()))}, but a weight counts people. "
            "Give each row a weight of zero or more."
        )
    if weights.sum() < 0.5 * np.count_nonzero(weights):
        raise InputError(
            f"The weights {name!r} in {table.title} average less than a half, but a weight counts "
            "people. Give counts, or leave out `weights`."
        )
    if (weights % 1).any():
        findings.warn("fractional_weights", name, table=table.title)
    return weights


@dataclass(frozen=True)
class Stack:
    """The column that tells a stacked table's sources and its trial apart."""

    levels: tuple[Label, ...]
    codes: Ints  # (rows,)
    trial: int

    @property
    def sources(self) -> dict[str, int]:
        """Their codes, by name."""
        return {
            str(self.levels[at]): at for at in np.unique(self.codes).tolist() if at != self.trial
        }


def read_stack(table: RawTable, name: str, roles: Roles) -> Stack:
    require(table, name)
    cells = read_cells(table, name)
    if (cells.codes < 0).any():
        row = int(np.argmin(cells.codes))
        raise InputError(f"{table.cell(name, row)}. Give every row its source.")
    column, value = build_factor([cells], Findings()), roles.trial_value
    if value is None:
        likely = [level for level in column.levels if value_key(level) in _TRIAL_WORDS]
        if len(likely) != 1:
            raise InputError(
                f"Say which value of {name!r} marks the trial's rows with `trial_value`: "
                f"{listed(column.levels)}."
            )
        value = likely[0]
    stack = Stack(
        column.levels, encode_factor(cells, column).astype(np.intp), match_level(column, value)
    )
    if not stack.sources:
        raise InputError(f"Column {name!r} is {value!r} in every row, so none is observational.")
    return stack


def split_by_source(table: RawTable, name: str, roles: Roles) -> list[RawTable]:
    """One stacked table as the observational table and the trial."""
    stack = read_stack(table, name, roles)
    in_trial = stack.codes == stack.trial
    return [
        replace(table.take(~in_trial), title=OBSERVATIONAL),
        replace(table.take(in_trial), title=TRIAL, findings=()),
    ]
