"""A column that says yes or is blank, as clinical and survey files write a flag."""

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.columns.cells import read_cells
from trialfuse.errors import InputError
from trialfuse.reading.raw import RawTable
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import YES, value_key


def with_one_value_and_gaps(values: Floats) -> list[int]:
    """The places of such columns among (columns, rows)."""
    gappy = np.flatnonzero(np.isnan(values.sum(axis=1))).tolist()
    return [at for at in gappy if np.fmin.reduce(values[at]) == np.fmax.reduce(values[at])]


def flag_question(table: RawTable, name: str, roles: Roles) -> str | None:
    """What to ask, if the column is such a flag."""
    # A blank, a lone value and a few spellings of either: more is no flag, and need not be read.
    if name in roles.trusted or len(set(map(str, table.column(name)[:100]))) > 5:
        return None
    cells = read_cells(table, name)
    keys = set(map(value_key, cells.shown()))
    if len(keys) != 1 or not keys <= {*YES, 1} or (cells.codes >= 0).all():
        return None
    yes = cells.shown()[0]
    no = {"y": "N", "yes": "no"}.get(str(*keys), "no") if isinstance(yes, str) else type(yes)(0)
    return (
        f"Column {name!r} of {table.title} is {yes!r} or blank. If a blank means no, pass "
        f"recode={{{name!r}: {{'': {no!r}}}}}; if it means unknown, pass trusted=[{name!r}]."
    )


def refuse_flag(table: RawTable, name: str, roles: Roles) -> None:
    if question := flag_question(table, name, roles):
        raise InputError(question)
