"""Giving each covariate one type for both tables."""

from collections.abc import Sequence

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.column import Column
from trialfuse.columns import dates
from trialfuse.columns.cells import Cells, read_cells
from trialfuse.columns.factors import (
    build_factor,
    coded_differently,
    encode_factor,
    harmonized,
    mismatch_between,
    warn_of_unshared_levels,
)
from trialfuse.columns.names import named_covariates
from trialfuse.columns.numeric import (
    FEW_VALUES,
    are_numbers,
    encode_numbers,
    plain_block,
    plain_places,
    quick_numbers,
    with_number_style,
    without_number_gaps,
)
from trialfuse.errors import InputError
from trialfuse.reading.number_text import readings
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.limits import MAX_FACTOR_LEVELS
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import tidy, value_key

# A column, and its values in each table that has it.
Typed = tuple[Column, list[Floats]]

catalogue(
    {
        "id.text": "{what} It is set aside; name it in `factors` to use it.",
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
    plain = (places >= 0).all(axis=0) & (roles.family != "table")
    plain &= np.array([name not in roles.factors for name in names], dtype=bool)
    blocks = [plain_block(table, at[plain]) for table, at in zip(tables, places, strict=True)]
    if plain.all():
        return [Column(name) for name in names], blocks
    columns, rows = [], [[] for _ in tables]  # type: ignore[var-annotated]
    for name, is_plain, at in zip(names, plain, np.cumsum(plain) - 1, strict=True):
        if is_plain:
            typed: Typed | None = Column(name), [block[at] for block in blocks]
        else:
            typed = _type_or_report([t for t in tables if name in t.places], name, roles, findings)
        if typed:
            columns.append(typed[0])
            found = iter(typed[1])
            for table, values in zip(tables, rows, strict=True):
                values.append(next(found) if name in table.places else np.full(len(table), np.nan))
    shapes = [(len(columns), len(table)) for table in tables]
    return columns, [np.array(r, float).reshape(s) for r, s in zip(rows, shapes, strict=True)]


def _type_or_report(
    tables: Sequence[RawTable], name: str, roles: Roles, findings: Findings
) -> Typed | None:
    try:
        return type_covariate(tables, name, roles, findings)
    except _NamesRows as error:
        if name in named_covariates(roles):
            findings.refuse("id", f"{error} Leave it out, or name it in `factors`.", name)
        else:
            findings.warn("id.text", name, what=str(error))
    except InputError as error:
        findings.refuse("unreadable_column", str(error), name)
    return None


def type_covariate(
    tables: Sequence[RawTable], name: str, roles: Roles, findings: Findings
) -> Typed:
    forced = name in roles.factors or roles.family == "table"
    if not forced:
        quick = [quick_numbers(table, name) for table in tables]
        if all(numbers is not None for numbers in quick):
            decimal = "," if all(table.decimal == "," for table in tables) else ""
            return Column(name, decimal=decimal), quick  # type: ignore[return-value]
        series = [table.column(name) for table in tables]
        if all(map(dates.are_stamps, series)) and not any(name in t.rules for t in tables):
            return Column(name, date_format=dates.ISO), [dates.years(each) for each in series]
    parts = [read_cells(table, name) for table in tables]
    if forced:
        return _type_factor(parts, roles, findings)
    if name not in roles.numeric and any(map(has_categories, parts)):
        return _type_factor(parts, roles, findings)
    sample = [value for cells in parts for value in cells.values[:200]]
    if name not in roles.numeric and dates.look_like_dates(sample):
        return _type_dates(parts, roles, findings)
    parts = without_number_gaps(parts, findings)
    if name in roles.numeric or (not _are_flags(parts) and are_numbers(parts)):
        if name not in roles.numeric and _words_against_numbers(parts):
            raise InputError(mismatch_between(parts))
        return type_numbers(parts, roles, findings)
    return _type_factor(parts, roles, findings)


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
    name = parts[0].name
    styles = [with_number_style(Column(name), cells, roles) for cells in parts]
    values = [encode_numbers(cells, style) for cells, style in zip(parts, styles, strict=True)]
    labelled = {
        f"{tidy(value)} = {cells.labels[value_key(value)]}": None
        for cells in parts
        if cells.labels and name not in roles.numeric
        for value in cells.values
        if value_key(value) in cells.labels
    }
    if labelled:
        findings.warn("labelled_numbers", name, values=list(labelled))
    if len({(style.decimal, style.grouped) for style in styles}) == 1 and styles[0].decimal != "?":
        return styles[0], values
    learned = {style.decimal for style in styles} - {"", "?"}
    return Column(name, decimal=learned.pop() if len(learned) == 1 else ""), values


def _type_dates(parts: Sequence[Cells], roles: Roles, findings: Findings) -> Typed:
    parts = [cells.without(lambda value: str(value).strip() == "-") for cells in parts]
    forms = [roles.date_format or dates.date_format(cells) for cells in parts]
    values = [dates.encode_dates(cells, form) for cells, form in zip(parts, forms, strict=True)]
    own = set(forms) - {dates.ISO}
    return Column(parts[0].name, date_format=own.pop() if len(own) == 1 else dates.ISO), values


def _type_factor(parts: Sequence[Cells], roles: Roles, findings: Findings) -> Typed:
    name, parts = parts[0].name, harmonized(parts)
    distinct = max(len(cells.values) for cells in parts)
    rows = max(int(cells.counts.sum()) for cells in parts)
    if distinct > max(2 * FEW_VALUES, rows / 2) and name not in (*roles.factors, *roles.trusted):
        if roles.family == "table" and are_numbers(parts):
            raise InputError(
                f"Column {name!r} has {distinct:,} different numbers, but the table family needs "
                "categories. Group its values, or choose another `family`."
            )
        raise _NamesRows(
            f"Column {name!r} has {distinct:,} different values in {rows:,} rows, "
            "like an id or free text."
        )
    # Spellings may yet merge, but not tenfold.
    column = build_factor(parts, findings) if distinct <= 10 * MAX_FACTOR_LEVELS else None
    if column is None or len(column.levels) > MAX_FACTOR_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(column.levels) if column else distinct:,} categories; the "
            f"limit is {MAX_FACTOR_LEVELS}. Group them with `recode`, or `exclude` the column."
        )
    present = [cells for cells in parts if cells.values]
    # One value in each table only tells them apart, and is set aside later.
    if distinct > 1 and len(present) == 2 and name not in (*roles.factors, *roles.trusted):
        if coded_differently(present):
            raise InputError(f"{mismatch_between(parts)} If they do differ, name it in `trusted`.")
        warn_of_unshared_levels(present, findings)
    return column, [encode_factor(cells, column) for cells in parts]
