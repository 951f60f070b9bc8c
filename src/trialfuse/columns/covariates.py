"""Giving each covariate one type for both tables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.column import Column
from trialfuse.columns import dates
from trialfuse.columns.cells import Cells, read_cells
from trialfuse.columns.encoder import Encoder, agreed, as_written, labelled
from trialfuse.columns.factors import (
    build_factor,
    case_matters,
    coded_differently,
    harmonized,
    mismatch_between,
    warn_of_unshared_levels,
)
from trialfuse.columns.flags import flag_question, with_one_value_and_gaps
from trialfuse.columns.gap_codes import ask_about_gaps, sounds_like_gap
from trialfuse.columns.names import named_covariates, require
from trialfuse.columns.numeric import (
    FEW_VALUES,
    are_numbers,
    encode_numbers,
    plain_places,
    quick_numbers,
    refuse_infinite,
    without_number_gaps,
)
from trialfuse.disclosure import FEWEST_PEOPLE
from trialfuse.errors import InputError
from trialfuse.reading.number_text import could_be_ticked, readings, seem_ticked
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.limits import MAX_FACTOR_LEVELS, MAX_SPELLINGS
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import listed, tidy, value_key

# A column, and its values in each table that has it.
Typed = tuple[Column, list[Floats]]

catalogue(
    {
        "id.text": "{what} It is set aside; name it in `factors` to use it.",
        "blank_flag": "{question}",
        "labelled_numbers": (
            "Column {column!r} is read as numbers, with its labelled values<< {values:list}|>>. "
            "Declare any that mean a gap in `missing`."
        ),
    }
)


class _NamesRows(InputError):
    """Text with a different value in most rows."""


def type_covariates(
    tables: Sequence[RawTable], names: Sequence[str], roles: Roles, findings: Findings
) -> tuple[list[Column], list[Floats]]:
    """The covariates that could be read, and each table's (covariates, rows) values."""
    places = np.array([plain_places(table, names) for table in tables], dtype=int)
    plain = (places.min(axis=0) >= 0) & (not roles.tabulated)
    typed = (
        Column(name)
        if is_plain and name not in roles.factors
        else _type_or_report([t for t in tables if name in t.places], name, roles, findings)
        for name, is_plain in zip(names, plain.tolist(), strict=True)
    )
    columns, faults = [column for column in typed if column], Findings()
    encoders = [Encoder.of(table, columns, faults) for table in tables]
    values = [encoder(table, faults) for encoder, table in zip(encoders, tables, strict=True)]
    for place, column in enumerate(columns):
        written = [encoder.columns[place] for encoder in encoders]
        column = agreed(written) if any(each is not column for each in written) else column
        columns[place] = labelled(column, tables)
    _question_flags(tables, columns, values, roles, findings)
    if not faults:
        return columns, values
    refused = {fault.columns[0]: fault for fault in reversed(faults)}
    findings += reversed(refused.values())
    kept = [place for place, column in enumerate(columns) if column.name not in refused]
    return [columns[place] for place in kept], [block[kept] for block in values]


def _question_flags(
    tables: Sequence[RawTable],
    columns: Sequence[Column],
    values: Sequence[Floats],
    roles: Roles,
    findings: Findings,
) -> None:
    """A named covariate would be lost as a constant, so that stops the fit."""
    for table, block in zip(tables, values, strict=True):
        for place in with_one_value_and_gaps(block):
            name = columns[place].name
            if question := flag_question(table, name, roles):
                every = np.concatenate([each[place] for each in values])
                if name in named_covariates(roles) and with_one_value_and_gaps(every[None]):
                    findings.refuse("blank_flag", question, name)
                else:
                    findings.warn("blank_flag", name, question=question)


def _type_or_report(
    tables: Sequence[RawTable], name: str, roles: Roles, findings: Findings
) -> Column | None:
    try:
        return _type_covariate(tables, name, roles, findings)
    except _NamesRows as error:
        if name in named_covariates(roles):
            findings.refuse("id", f"{error} Leave it out, or name it in `factors`.", name)
        else:
            findings.warn("id.text", name, what=str(error))
    except InputError as error:
        findings.refuse("unreadable_column", str(error), name)
    return None


def _type_covariate(
    tables: Sequence[RawTable], name: str, roles: Roles, findings: Findings
) -> Column:
    forced = name in roles.factors or roles.tabulated
    if not forced and all(dates.are_stamps(table, name) for table in tables):
        return Column(name, date_format=dates.ISO)
    if not forced and all(quick_numbers(table, name) is not None for table in tables):
        return Column(name)
    parts = [read_cells(table, name) for table in tables]
    if name in roles.numeric and not forced:
        without_number_gaps(parts, findings)
        return Column(name)
    if _are_ticked(parts, forced):
        return _type_factor([replace(cells, exact=True) for cells in parts], roles, findings)
    if forced or any(map(has_categories, parts)):
        return _type_factor(parts, roles, findings)
    sample = [value for cells in parts for value in cells.values[:200]]
    if dates.look_like_dates(sample):
        forms = dates.possible_formats(sample)
        stated = any(table.date_format for table in tables)
        if forms or stated or len(sample) > 2 * FEW_VALUES:  # or else codes, such as 1-2-3
            return Column(name, date_format=dates.CLOCK if forms == [dates.CLOCK] else dates.ISO)
    parts = without_number_gaps(parts, findings)
    if _are_flags(parts) or not are_numbers(parts):
        return _type_factor(parts, roles, findings)
    if _words_against_numbers(parts):
        raise InputError(mismatch_between(parts))
    _vet_labels(parts, roles, findings)
    return Column(name)


def _are_ticked(parts: Sequence[Cells], forced: bool) -> bool:
    """Whether 1,2 means two options. It does where other numbers have decimal points."""
    values = [value for cells in parts for value in cells.values[:MAX_SPELLINGS]]
    if not could_be_ticked(values):
        return False
    listing = [cells for cells in parts if any("," in str(value) for value in cells.values)]
    marks = {cells.table.decimal or _mark_of_others(cells.table) for cells in listing}
    if "." in marks or not all(readings(value) for value in values if "," in str(value)):
        return True
    if "," in marks or not seem_ticked(values):
        return False
    if forced:
        return True
    place = next(at for at, value in enumerate(listing[0].values) if "," in str(value))
    raise InputError(
        f"{listing[0].cell(place)}, which could be a number or a list of options. Pass "
        "decimal=',' for a number, or name the column in `factors` for options."
    )


def _mark_of_others(table: RawTable) -> str:
    """Semicolons go with decimal commas. In a frame, numbers would not have been left as text
    beside others that were read."""
    if table.semicolons:
        return ","
    head = table.frame.head(200)
    return "." if (head.select_dtypes("floating") % 1 > 0).any(axis=None) else ""


def has_categories(cells: Cells) -> bool:
    """Whether the file or frame declares categories. A few labels on a scale do not."""
    labelled = sum(value_key(v) in cells.labels for v in cells.values) if cells.labels else 0
    return cells.declared or 2 * labelled > len(cells.values)


def _are_flags(parts: Sequence[Cells]) -> bool:
    values = [value for cells in parts for value in cells.values[:FEW_VALUES]]
    return bool(values) and all(isinstance(tidy(value), bool) for value in values)


def _words_against_numbers(parts: Sequence[Cells]) -> bool:
    return any(cells.values and not any(map(readings, cells.values)) for cells in parts) and any(
        cells.values and all(map(readings, cells.values)) for cells in parts
    )


def type_numbers(parts: Sequence[Cells], roles: Roles, findings: Findings) -> Typed:
    """Each table may write numbers its own way. The schema keeps what neither contradicts."""
    written = [as_written(cells.table, Column(cells.name)) for cells in parts]
    if parts[0].name not in roles.numeric:
        _vet_labels(parts, roles, findings)
    return agreed(written), list(map(encode_numbers, parts, written))


def read_numbers(table: RawTable, name: str, roles: Roles, findings: Findings) -> Floats:
    """One table's column, which has to hold finite numbers."""
    require(table, name)
    if (numbers := quick_numbers(table, name)) is None:
        numbers = type_numbers([read_cells(table, name)], roles, findings)[1][0]
    refuse_infinite(table, name, numbers)
    return numbers


def _vet_labels(parts: Sequence[Cells], roles: Roles, findings: Findings) -> None:
    name = parts[0].name
    labelled = {
        tidy(value): cells.labels[value_key(value)]
        for cells in parts
        if cells.labels
        for value in cells.values
        if value_key(value) in cells.labels
    }
    shown = [f"{code} = {label}" for code, label in labelled.items()]
    gaps = [code for code, label in labelled.items() if sounds_like_gap(label)]
    if gaps and name not in roles.trusted:
        question = ask_about_gaps(name, gaps)
        raise InputError(f"Column {name!r} holds the labelled numbers {listed(shown)}. {question}")
    if labelled:
        findings.warn("labelled_numbers", name, values=shown)


def _type_factor(parts: Sequence[Cells], roles: Roles, findings: Findings) -> Column:
    name, parts = parts[0].name, harmonized(parts)
    distinct = max(len(cells.values) for cells in parts)
    rows = max(int(cells.counts.sum()) for cells in parts)
    present = [cells for cells in parts if cells.values]
    # Names may repeat, as a household's do. They are then rare, and each table has its own.
    per_value = FEWEST_PEOPLE if coded_differently(present) else 2
    if distinct > max(2 * FEW_VALUES, rows / per_value) and name not in (
        *roles.factors,
        *roles.trusted,
    ):
        if roles.tabulated and are_numbers(parts):
            raise InputError(
                f"Column {name!r} has {distinct:,} different numbers, but the table family needs "
                "categories. Group its values, or choose another `family`."
            )
        raise _NamesRows(
            f"Column {name!r} has {distinct:,} different values in {rows:,} rows, "
            "like an id or free text."
        )
    if distinct <= MAX_SPELLINGS and case_matters(parts):
        parts = [replace(cells, exact=True) for cells in parts]
    column = build_factor(parts, findings) if distinct <= MAX_SPELLINGS else None
    if column is None or len(column.levels) > MAX_FACTOR_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(column.levels) if column else distinct:,} categories; the "
            f"limit is {MAX_FACTOR_LEVELS:,}. Group them with `recode`, or `exclude` the column."
        )
    # One value in each table only tells them apart, and is set aside later.
    if distinct > 1 and len(present) == 2 and name not in (*roles.factors, *roles.trusted):
        if coded_differently(present):
            mend = "If they do differ, name it in `trusted`, or `exclude` it."
            raise InputError(f"{mismatch_between(parts)} {mend}")
        warn_of_unshared_levels(present, findings)
    return column
