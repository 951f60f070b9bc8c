"""One pass from the sources to a dataset, noting every fault on the way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.checks.balance import vet_balance
from trialfuse.checks.codes import warn_of_unused_codes
from trialfuse.checks.ids import People
from trialfuse.checks.outcome_values import vet_blank_outcomes, vet_outcome
from trialfuse.checks.recodes import note_rare_recodes
from trialfuse.checks.vetting import vet_roles, vet_values
from trialfuse.column import Column
from trialfuse.columns import names
from trialfuse.columns.arms import choose_control, read_weights, split_by_source, type_arms
from trialfuse.columns.covariates import Typed, type_covariates
from trialfuse.columns.flags import refuse_flag
from trialfuse.columns.names import OBSERVATIONAL, TRIAL
from trialfuse.columns.outcome import never_varies, read_outcome, settled
from trialfuse.columns.row_counts import KeyRows, report_repeats, report_rows
from trialfuse.errors import InputError
from trialfuse.loading import people
from trialfuse.loading.horizon import with_horizon
from trialfuse.loading.register import Register
from trialfuse.outcomes.outcome import Outcome
from trialfuse.reading.notes import without_notes
from trialfuse.reading.options import options_for, refuse_unknown_tables
from trialfuse.reading.raw import RawTable
from trialfuse.reading.read import expected_keys, read_table
from trialfuse.tables.findings import Findings, Severity, catalogue
from trialfuse.tables.limits import refuse_too_large
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import tidy
from trialfuse.tables.table import Dataset, RowCount, Schema, Table

catalogue(
    {
        "weights": "With no {column!r}, each row of {table} counts once.",
        "constant_outcome": (
            "The outcome {column!r} is {value!r} in every row of {table}. Check how it is coded "
            "there."
        ),
    }
)


@dataclass(frozen=True)
class Inspection:
    """As much as could be read. There is a dataset only if no finding is an error."""

    findings: Findings
    rows: tuple[int, ...] = ()
    outcome: Outcome | None = None
    outcome_columns: Sequence[Mapping[str, Floats]] = ()  # by table, then by role
    arms: Typed | None = None
    covariates: Sequence[Column] = ()  # with those set aside
    values: Sequence[Floats] = ()
    aside: set[int] = field(default_factory=set)
    dataset: Dataset | None = None
    sampled: bool = False  # the first table's values are only some of its rows


@dataclass(frozen=True)
class TypedTables:
    """The observational table's usable rows and everyone whom the trial randomized, before repeats
    are sought and rows are counted."""

    schema: Schema
    tables: list[Table]
    raws: list[RawTable]
    rows: list[KeyRows]
    people: list[People | None]

    def count(self, place: int, table: Table, repeated: int = 0) -> RowCount:
        measured = [(c.in_observational, c.in_trial)[place] for c in self.schema.covariates]
        count = self.rows[place].count(table, self.schema.arm_count, measured, repeated)
        return replace(count, people=found.count) if (found := self.people[place]) else count

    def dataset(self, observational: Table, count: RowCount) -> Dataset:
        counts = {"observational": count}
        if self.raws[-1].title != TRIAL:
            return Dataset(self.schema, observational, None, counts)
        trial, dropouts = people.with_outcomes(self.tables[-1]), people.dropouts_of(self.tables[-1])
        counts["trial"] = self.count(-1, trial)
        if len(self.tables) == 1:
            observational, counts = trial, {"trial": counts["trial"]}
        return Dataset(self.schema, observational, trial, counts, dropouts=dropouts)


def inspect_sources(
    observational: Any, trial: Any, roles: Roles, register: Register | None = None
) -> Inspection:
    findings = Findings()
    raws: list[RawTable] = []
    with findings.catching("unreadable_table"):
        found, roles = read_sources(observational, trial, names.plain_roles(roles), findings)
        if found and roles.source:
            found = split_by_source(names.with_rules(found[0], "", roles), roles.source, roles)
        if found:
            people.require_design(found, roles)
        raws = names.with_own_rules(found, roles)
    if not raws:
        return Inspection(findings)
    covariates = names.covariate_names(raws, roles, findings)
    return inspect_tables(
        raws, covariates, roles, findings, partial(settle, register or Register())
    )


def inspect_keys(
    raws: Sequence[RawTable], roles: Roles, findings: Findings
) -> tuple[Inspection, int, list[KeyRows]]:
    """The outcome and the arms, the control's place, and each table's usable rows."""
    seen = _type_keys(raws, roles, Inspection(findings, tuple(map(len, raws))))
    control = 0
    weights: list[Floats] = [np.ones(len(raw)) for raw in raws]
    if seen.arms:
        with findings.catching("control", seen.arms[0].name):
            control = choose_control(seen.arms[0], raws[-1].title == TRIAL, roles, findings)
    if roles.weights:
        with findings.catching("weights", roles.weights):
            weights = _read_weights(raws, roles.weights, roles, findings)
    outcomes = seen.outcome_columns or [{"outcome": np.zeros(len(raw))} for raw in raws]
    if seen.outcome:
        pooled = np.concatenate([each["outcome"] for each in outcomes]), np.concatenate(weights)
        seen = replace(seen, outcome=settled(seen.outcome, *pooled, roles, findings))
    arms = seen.arms[1] if seen.arms else [np.zeros(len(raw)) for raw in raws]
    return seen, control, [KeyRows(*parts) for parts in zip(outcomes, arms, weights, strict=True)]


def inspect_tables(
    raws: list[RawTable],
    covariates: Sequence[str],
    roles: Roles,
    findings: Findings,
    finish: Callable[[TypedTables, Findings], Dataset | None],
) -> Inspection:
    warn_of_unused_codes(raws, roles, findings)
    seen, control, rows = inspect_keys(raws, roles, findings)
    with_trial = raws[-1].title == TRIAL
    kept = [each.usable for each in rows]
    if with_trial:  # which keeps its drop-outs
        kept[-1] = rows[-1].treated
    parts = list(zip(raws, rows, kept, strict=True))
    counted = [people.count_people(*part, roles, findings) for part in parts]
    whole = [raw.take(mask) for raw, _, mask in parts]
    covariates = people.without_labels(covariates, whole[-1], roles, findings)
    columns, blocks = type_covariates(whole, covariates, roles, findings)
    everyone = [
        each.table(block, mask) for (_, each, mask), block in zip(parts, blocks, strict=True)
    ]
    # A column is judged by the rows with an outcome: one that only drop-outs have is no covariate.
    tables = [people.with_outcomes(table) for table in everyone]
    raws = [raw.take(~np.isnan(table.outcome)) for raw, table in zip(whole, everyone, strict=True)]
    values = [table.values for table in tables]
    columns, aside = vet_values(raws, columns, values, roles, findings)
    seen = replace(seen, covariates=columns, values=values, aside=aside)
    if not seen.outcome or (roles.treatment and not seen.arms):
        return seen
    treatment = seen.arms[0] if seen.arms else None
    schema = Schema(roles, seen.outcome, treatment, control, tuple(columns))
    before = len(findings.errors)
    with findings.catching("nothing_to_learn"):
        _refuse_uninformative(schema, tables, raws, findings)
    with findings.catching("too_many_parameters"):
        _refuse_too_large(schema, aside)
    if len(findings.errors) > before or any(found.code == "infinite" for found in findings):
        return seen
    size = raws[0].stands_for or len(tables[0])
    if with_trial:
        with findings.catching("design"):
            people.settle_dropouts(everyone[-1], whole[-1], columns)
            everyone = people.with_design(schema, everyone, whole, counted, findings)
        if len(findings.errors) > before:  # under a wrong design, the other checks would mislead
            return seen
    vet_blank_outcomes(schema, seen.outcome_columns, [raw.title for raw in raws], findings)
    vet_outcome(schema, tables, raws, findings)
    aside = vet_roles(schema, tables, size, with_trial, aside, findings)
    schema, everyone = _without_covariates(schema, everyone, aside)
    note_rare_recodes(whole, everyone, schema.covariates, findings)
    if with_trial and not any(found.code == "repeated_id" for found in findings):
        larger = len(tables[-1]) > size
        allocating = vet_balance(schema, everyone[-1], larger, findings)
        schema = replace(schema, allocating=allocating)
    dataset = None
    with findings.catching("unreadable_column"):
        dataset = finish(TypedTables(schema, everyone, whole, rows, counted), findings)
    with findings.catching("horizon", schema.outcome.name):
        dataset = dataset if dataset is None or findings.errors else with_horizon(dataset, findings)
    if dataset is None:
        return replace(seen, aside=aside)
    for raw, count in zip(raws, dataset.counts.values(), strict=True):
        report_rows(raw.title, count, schema, findings)
    dataset = None if findings.errors else replace(dataset, findings=tuple(findings))
    return replace(seen, aside=aside, dataset=dataset)


def settle(register: Register, typed: TypedTables, findings: Findings) -> Dataset:
    """Tables in memory, counted, and with nobody in both."""
    table, raw = typed.tables[0], typed.raws[0]
    if len(typed.tables) == 1:
        return typed.dataset(table, typed.count(0, table))
    gone = people.find_trial_people(typed.schema, typed.tables, typed.raws, findings)
    if repeated := int(gone.sum()):
        report_repeats(repeated, len(table), findings)
        table, raw = people.renumbered(people.contiguous(table.take(~gone))), raw.take(~gone)
    if not gone.all():
        register.enter(
            typed.schema, table, raw, lambda e: int(e.repeats(table, raw, findings).sum()), findings
        )
    return typed.dataset(table, typed.count(0, table, repeated))


def read_one(source: Any, key: str, title: str, roles: Roles) -> RawTable:
    """The table that options call `key`, unless it was read already."""
    if isinstance(source, RawTable):
        return source
    expected, others = expected_keys(_mentioned(roles), roles), wanted_keys(roles) is None
    raw = without_notes(read_table(source, options_for(roles, key), title, expected, others=others))
    if not len(raw):
        raise InputError(f"There are no rows in {title}. It needs one for each person.")
    return raw


def read_sources(
    observational: Any, trial: Any, roles: Roles, findings: Findings
) -> tuple[list[RawTable], Roles]:
    paired = trial is not None or roles.source is not None
    if trial is not None and roles.source is not None:
        raise InputError("Pass either two tables, or one stacked table with `source`, not both.")
    if paired and roles.treatment is None:
        raise InputError("Name the column that holds each person's arm in `treatment`.")
    sources = [(observational, "the table", "observational")]
    if trial is not None:
        beside = [] if observational is None else [(observational, OBSERVATIONAL, "observational")]
        sources = [*beside, (trial, TRIAL, "trial")]
    refuse_unknown_tables(roles, [key for _, _, key in sources])
    wanted = [*names.key_names(roles), *names.named_covariates(roles)]
    raws: list[RawTable] = []
    for source, title, key in sources:
        with findings.catching("unreadable_table"):
            raw = read_one(source, key, title, roles)
            raws.append(names.aligned(raw, roles.rename, wanted))
            wanted += raws[-1].places
            findings += raw.findings
    if len(raws) < len(sources):
        return [], roles
    return raws, names.in_one_spelling(roles, raws)


def _mentioned(roles: Roles) -> list[str]:
    return [*names.mentioned_names(roles), *roles.recode, *roles.missing]


def wanted_keys(roles: Roles) -> frozenset[str] | None:
    """The columns that a fit needs, as `name_key`s; None if it needs them all."""
    return expected_keys(_mentioned(roles), roles) if isinstance(roles.covariates, tuple) else None


def _type_keys(raws: Sequence[RawTable], roles: Roles, seen: Inspection) -> Inspection:
    findings = seen.findings
    with findings.catching("outcome", roles.outcome):
        outcome, columns = read_outcome(raws, roles, findings)
        seen = replace(seen, outcome=outcome, outcome_columns=columns)
    if roles.treatment is not None:
        with findings.catching("treatment", roles.treatment):
            for raw in raws:
                names.require(raw, roles.treatment)
                refuse_flag(raw, roles.treatment, roles)
            column, values = type_arms(raws, roles.treatment, roles, findings)
            seen = replace(seen, arms=(column, values))
    return seen


def _read_weights(
    raws: Sequence[RawTable], name: str, roles: Roles, findings: Findings
) -> list[Floats]:
    found = [read_weights(raw, roles, findings) for raw in raws]
    if all(weights is None for weights in found):
        names.require(raws[0], name)
        raise InputError(f"The weights {name!r} are blank. Fill them in, or leave out `weights`.")
    for raw, weights in zip(raws, found, strict=True):
        if weights is None:
            findings.note("weights", name, table=raw.title)
    return [np.ones(len(raw)) if w is None else w for raw, w in zip(raws, found, strict=True)]


def _refuse_uninformative(
    schema: Schema, tables: Sequence[Table], raws: Sequence[RawTable], findings: Findings
) -> None:
    outcome = schema.outcome
    for table, raw in zip(tables, raws, strict=True):
        if not len(table):
            raise InputError(
                f"No row of {raw.title} can be used: each lacks its {outcome.name!r}, its "
                "treatment or its weight. Check these columns and their `missing` codes."
            )
    if schema.treatment:
        empty = np.bincount(tables[-1].arm, minlength=schema.arm_count) == 0
        if empty.any():
            arm = schema.treatment.levels[int(empty.argmax())]
            raise InputError(
                f"No row of {raws[-1].title} with {schema.treatment.name!r} = {arm!r} has an "
                f"outcome. Fill in {outcome.name!r}, or declare that arm in `missing`."
            )
    fixed = [np.ptp(table.outcome) == 0 for table in tables]
    first = [table.outcome[0] for table in tables]
    shown = [outcome.levels[int(value)] if outcome.levels else tidy(value) for value in first]
    if all(fixed) and first[0] == first[-1]:
        raise InputError(never_varies(outcome.name, shown[0]))
    for place, (raw, is_fixed, value) in enumerate(zip(raws, fixed, shown, strict=True)):
        if is_fixed:  # a small trial of a rare event may see none, but only by a fair chance
            chance = np.mean(tables[-1 - place].outcome == first[place]) ** len(tables[place])
            severity: Severity = "warning" if chance > 1e-6 else "error"
            findings.add(severity, "constant_outcome", outcome.name, value=value, table=raw.title)


def _refuse_too_large(schema: Schema, aside: set[int]) -> None:
    refuse_too_large(_without_covariates(schema, [], aside)[0])


def _without_covariates(
    schema: Schema, tables: list[Table], aside: set[int]
) -> tuple[Schema, list[Table]]:
    columns = schema.covariates
    if aside:
        kept = [place for place in range(len(columns)) if place not in aside]
        columns = tuple(columns[place] for place in kept)
        tables = [replace(table, values=table.values[kept]) for table in tables]
    always = tuple(i for i, column in enumerate(columns) if column.name in schema.roles.always)
    return replace(schema, covariates=columns, always=always), tables
