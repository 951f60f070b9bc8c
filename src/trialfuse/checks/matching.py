"""Matching the observational table's people with the trial's by id.

Two tables that each number their own people share ids too. What tells them from tables that share
people is whether the rows with one id are alike.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.checks.ids import person_columns
from trialfuse.columns.identifiers import BLANK, first_rows, group_codes, read_keys
from trialfuse.errors import InputError
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import has_id_name
from trialfuse.tables.table import Schema, Table

# A column agrees if rows with one id are this much closer in it than strangers are. The first
# allows for rounding, as of age to decades. The second is lenient, since the user named the id.
_SAME, _RELATED = 0.25, 0.75
_FEWEST_STRANGERS = 10  # fewer rows cannot show that they are other people, and cost little to lose
_MOST_COMPARED = 2000

catalogue(
    {
        "separate_ids": (
            "The observational table has {rows:#row} with a {column!r} of the trial's, but they "
            "resemble those people no more than strangers would, so they are kept. If they are the "
            "same people, pass trusted=[{column!r}]."
        ),
    }
)


@dataclass(frozen=True)
class Link:
    """A column of the observational table that may hold the trial's ids."""

    name: str
    digits_alone: bool  # as where one table writes P-017 and the other 17
    declared: bool
    keys: pd.Index  # of the trial's people
    rows: Ints  # the trial's first row with each

    def partners(self, raw: RawTable) -> Ints:
        """For each row, the trial's row with the same id, or -1."""
        keys = read_keys(raw, self.name, digits_alone=self.digits_alone)
        return np.append(self.rows, -1)[self.keys.get_indexer(keys)]


def find_links(observational: RawTable, trial: RawTable, roles: Roles) -> list[Link]:
    """Each pair of a person's id in both, and other ids, such as row numbers, that both have."""
    ours, theirs = (person_columns(raw, roles) for raw in (observational, trial))
    pairs = [(one, other) for one in ours for other in theirs]
    pairs += [(n, n) for n in observational.readable() if n in trial.places and has_id_name(n)]
    links: list[Link] = []
    for one, other in dict.fromkeys(pairs):
        with suppress(InputError):  # lists, or a name that several columns have
            read_keys(observational.take(np.arange(len(observational)) < 1), one)
            links += _links(observational, trial, one, other, other in theirs, roles)
    return links


def _links(
    observational: RawTable, trial: RawTable, one: str, other: str, personal: bool, roles: Roles
) -> Iterator[Link]:
    people = 0
    numbers = all(
        r.column(n).dtype.kind in "iuf" for r, n in ((observational, one), (trial, other))
    )
    for digits_alone in (False,) if numbers else (False, True):
        keys = read_keys(trial, other, digits_alone=digits_alone)
        known = np.flatnonzero(keys != BLANK)
        rows = known[first_rows(group_codes([keys[known]]))]
        if len(rows) >= max(people, 1) and (personal or len(rows) == len(known)):
            declared = one == other == roles.id and not digits_alone
            yield Link(one, digits_alone, declared, pd.Index(keys[rows]), rows)
        people = len(rows)


def match_ids(
    schema: Schema,
    tables: Sequence[Table],
    raw: RawTable,
    links: Sequence[Link],
    findings: Findings,
) -> Mask:
    """Which rows of the first table are people of the second, everyone randomized."""
    found = np.zeros(len(raw), dtype=bool)
    for link in links:
        partners = link.partners(raw)
        rows = np.flatnonzero(partners >= 0)
        if found[rows].all():
            continue
        step = 1 + len(rows) // _MOST_COMPARED
        events, covariates = _distances(schema, tables, rows[::step], partners[rows[::step]])
        if link.declared:
            unrelated = len(covariates) and (covariates > _RELATED).all()
            same = (
                link.name in schema.roles.trusted or len(rows) < _FEWEST_STRANGERS or not unrelated
            )
        else:  # a registry may record another treatment and a later outcome
            agree = np.append(covariates, events) < _SAME
            by_covariates = len(covariates) > 1 and 2 * (covariates < _SAME).sum() > len(covariates)
            same = by_covariates or 2 * agree.sum() > len(agree)
        found[rows] |= bool(same)
        if link.declared and not same:
            findings.warn("separate_ids", link.name, rows=len(rows))
    return found


def _distances(
    schema: Schema, tables: Sequence[Table], rows: Ints, partners: Ints
) -> tuple[Floats, Floats]:
    """How far the rows are from their partners, over how far they are from people of the trial
    taken at random: in the outcome and the arm, and in each covariate that can be compared."""
    ours, theirs = tables[0].take(rows), tables[1]
    strangers = np.random.default_rng(0).integers(len(theirs), size=_MOST_COMPARED)
    factors = [bool(schema.outcome.levels), True, *(c.is_factor for c in schema.covariates)]
    ratios = np.full(len(factors), np.nan)
    columns = ([table.outcome, table.arm, *table.values] for table in (ours, theirs))
    for place, (one, other, is_factor) in enumerate(zip(*columns, factors, strict=True)):
        pairs = (one - other[partners], np.resize(one, len(strangers)) - other[strangers])
        near, far = (np.abs(gaps[~np.isnan(gaps)]) for gaps in pairs)
        if len(near) and far.any():
            near, far = (near > 0, far > 0) if is_factor else (near, far)
            ratios[place] = near.mean() / far.mean()
    events, covariates = (part[~np.isnan(part)] for part in np.split(ratios, [2]))
    return events, covariates
