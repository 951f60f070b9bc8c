"""Seeing that nobody is in a table twice, or in both, and giving the rows their design."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trialfuse.arrays import Ints, Mask
from trialfuse.checks.design import vet_design
from trialfuse.checks.ids import People, Roll, person_columns, roll_columns, vet_ids
from trialfuse.checks.matching import find_links, match_ids
from trialfuse.checks.repeats import find_repeats
from trialfuse.checks.undeclared import vet_undeclared_clusters, vet_weights
from trialfuse.column import Column
from trialfuse.columns.design import read_observational_design, read_trial_design
from trialfuse.columns.identifiers import own_groups, read_keys
from trialfuse.columns.names import TRIAL, named_covariates, require
from trialfuse.columns.numeric import LARGEST, refuse_infinite
from trialfuse.columns.row_counts import KeyRows
from trialfuse.errors import InputError
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.limits import MAX_FACTOR_LEVELS
from trialfuse.tables.roles import Roles
from trialfuse.tables.table import Schema, Table

_TRIAL_OPTIONS = ("strata", "probability", "cluster", "sampling_weights", "received")
_SMALL_STRATA = 5  # rows, on average: pairs and blocks say nothing of a new person

catalogue(
    {
        "id.person": "Column {column!r} names people, so it is not a covariate.",
        "small_strata": "The strata {column!r} are too many to be a covariate as well.",
    }
)


def design_options(roles: Roles) -> list[str]:
    """Those given that only a trial can have."""
    return [name for name in _TRIAL_OPTIONS if getattr(roles, name)]


def require_design(raws: Sequence[RawTable], roles: Roles) -> None:
    if roles.id and not any(roles.id in raw.places for raw in raws):
        require(raws[-1], roles.id)
    if raws[-1].title != TRIAL and (given := design_options(roles)):
        raise InputError(
            f"`{given[0]}` describes a trial, and this table is not read as one. Leave it out, or "
            "use `fit`, which takes a trial alone."
        )


def without_labels(
    covariates: Sequence[str], trial: RawTable, roles: Roles, findings: Findings
) -> list[str]:
    """Under "all", a design may bring columns that only label people or small sets of them."""
    asked, labels = {*named_covariates(roles), *roles.factors, *roles.numeric}, {}
    for name in set(roles.strata) & set(covariates) - asked:
        if trial.has(name):
            count = len(np.unique(read_keys(trial, name)))
            if count > min(MAX_FACTOR_LEVELS, len(trial) / _SMALL_STRATA):
                labels[name] = "small_strata"
    if roles.cluster:  # where they may repeat, and so pass for numbers or levels
        labels |= dict.fromkeys(set(person_columns(trial, roles)) - asked, "id.person")
    for name in covariates:
        if name in labels:
            findings.note(labels[name], name)
    return [name for name in covariates if name not in labels]


def take_roll(raw: RawTable, rows: KeyRows, kept: Mask, names: list[str], roles: Roles) -> Roll:
    """Of the rows that are `kept`, and of any other with an outcome: in a file with a row for each
    visit, the arm may be in the first alone."""
    listed = kept if roles.cluster in names else kept | ~np.isnan(rows.outcome) & (rows.weights > 0)
    return Roll.of(raw.take(listed), np.nan_to_num(rows.arm[listed], nan=-1), names)


def count_people(
    raw: RawTable, rows: KeyRows, kept: Mask, roles: Roles, findings: Findings
) -> People | None:
    """None unless the `id` repeats. A streamed table's people are counted in its census."""
    if raw.stands_for or not (names := roll_columns(raw, roles)):
        return None
    return vet_ids(take_roll(raw, rows, kept, names, roles), raw, roles, findings)


def with_design(
    schema: Schema,
    tables: Sequence[Table],
    raws: Sequence[RawTable],
    people: Sequence[People | None],
    findings: Findings,
) -> list[Table]:
    """The observational table, if any, and everyone randomized, with their extras."""
    roles, arms = schema.roles, schema.treatment
    assert arms is not None
    if roles.weights:
        for table, raw in zip(tables, raws, strict=True):
            vet_weights(table, raw, roles, findings)
    designs = [read_observational_design(raw, roles) for raw in raws[:-1]]
    designs.append(read_trial_design(raws[-1], ~np.isnan(tables[-1].outcome), arms, roles))
    found = []
    for table, raw, design, counted in zip(tables, raws, designs, people, strict=True):
        table = replace(table, extras={**table.extras, **design})
        found.append(
            counted_once(table, counted, read_keys(raw, str(roles.id))) if counted else table
        )
    found[-1] = vet_design(found[-1], raws[-1], arms, roles, findings)
    if not any(each.code == "repeated_id" for each in findings):  # which looks like a cluster too
        vet_undeclared_clusters(found[-1], raws[-1], schema.arm_count, roles, findings)
    return found


def counted_once(table: Table, people: People, keys: Ints) -> Table:
    """With each person's rows sharing one person's sampling weight, unless they are spans of one
    follow-up. Those add up already, and it takes survival to have a second."""
    shares = people.shares(keys)
    extras = {**table.extras, "share": shares}
    if not np.any(table.extras.get("entry", 0.0)):
        extras["sampling_weight"] = table.sampling_weights * shares
    return replace(table, extras=extras)


def settle_dropouts(randomized: Table, raw: RawTable, columns: Sequence[Column]) -> None:
    """Blank what was measured in drop-outs alone, and refuse their infinite values."""
    randomized.values[[not column.in_trial for column in columns]] = np.nan
    lost = randomized.values[:, np.isnan(randomized.outcome)]
    for place in np.flatnonzero((np.abs(lost) > LARGEST).any(axis=1)).tolist():
        refuse_infinite(raw, columns[place].name, randomized.values[place])


def with_outcomes(table: Table) -> Table:
    seen = ~np.isnan(table.outcome)
    return table if seen.all() else contiguous(table.take(seen))


def dropouts_of(randomized: Table) -> Table | None:
    lost = np.isnan(randomized.outcome)
    return contiguous(randomized.take(lost)) if lost.any() else None


def contiguous(table: Table) -> Table:
    return replace(table, values=np.ascontiguousarray(table.values))


def renumbered(table: Table) -> Table:
    """With its clusters, of which some may be gone, coded from zero."""
    if "cluster" not in table.extras:
        return table
    codes = own_groups(table.extras["cluster"].astype(np.int64)).astype(float)
    return replace(table, extras={**table.extras, "cluster": codes})


def find_trial_people(
    schema: Schema,
    tables: Sequence[Table],
    raws: Sequence[RawTable],
    findings: Findings,
    thinning: int = 1,
) -> Mask:
    """Which observational rows are people of the trial: by id or, failing that, by their values.
    Only rows that stand for one person can be."""
    found = match_ids(schema, tables, raws[0], find_links(raws[0], raws[1], schema.roles), findings)
    if not found.any():
        trial, raw = with_outcomes(tables[1]), raws[1].take(~np.isnan(tables[1].outcome))
        found = find_repeats(schema, [tables[0], trial], [raws[0], raw], thinning)
    return found & (tables[0].weights == 1)
