"""Recodes that spell out a value which few people have. A saved model would repeat it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trialfuse.column import Column, Label
from trialfuse.columns.cells import read_cells
from trialfuse.disclosure import FEWEST_PEOPLE, SMALL_CELLS
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.spelling import value_key
from trialfuse.tables.table import Table

catalogue(
    {
        f"{SMALL_CELLS}.recode": (
            "Predictions need the recode of {column!r}, which names a value that fewer than "
            "{fewest} people have."
        )
    }
)


def note_rare_recodes(
    raws: Sequence[RawTable],
    tables: Sequence[Table],
    covariates: Sequence[Column],
    findings: Findings,
) -> None:
    """A code for a gap is nobody's value, and is passed over."""
    for name in (column.name for column in covariates):
        rules = [rule for raw in raws for rule in raw.rules.get(name, {}).items()]
        if not (named := {value_key(old) for old, new in rules if new is not None}):
            continue
        people: Counter[Label] = Counter()
        for raw, table in zip(raws, tables, strict=True):
            if name not in raw.places:
                continue
            cells = read_cells(replace(raw, rules={}), name)
            weighted = np.bincount(cells.codes + 1, table.weights, len(cells.values) + 1)[1:]
            counts = np.maximum(cells.counts, weighted)  # a digest's rows stand for many
            for value, label, count in zip(cells.values, cells.shown(), counts, strict=True):
                people.update(dict.fromkeys({value_key(value), value_key(label)}, count))
        if any(0 < people[key] < FEWEST_PEOPLE for key in named):
            findings.note(f"{SMALL_CELLS}.recode", name, fewest=FEWEST_PEOPLE)
