"""From a path or a data frame to a raw table."""

import os
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from trialfuse.errors import InputError
from trialfuse.reading.grid import HEAD_ROWS, find_header, trimmed
from trialfuse.reading.raw import RawTable
from trialfuse.tables.limits import refuse_too_wide
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import fold, has_id_name, listed, name_key, tidy

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_LABELLED = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_UNREAD = (".rds", ".rdata", ".rda", ".pkl", ".pickle", ".json", ".jsonl", ".zip", ".xz")
_FEW_CELLS = 10_000_000


def read_table(
    source: Any, roles: Roles, title: str, names: list[str], *, others: bool = True
) -> RawTable:
    """Read a table that is expected to hold `names`; without `others`, only they are needed."""
    if isinstance(source, str | os.PathLike):
        expected = expected_keys(names, roles)
        table = _read_file(Path(source).expanduser(), roles, title, expected, others)
    else:
        table = _from_frame(source, title)
    refuse_too_wide(len(table.names), title)
    named = [name or f"column {place + 1}" for place, name in enumerate(table.names)]
    return replace(
        table,
        names=named,
        decimal=roles.decimal or table.decimal,
        decimal_stated=bool(roles.decimal),
        date_format=roles.date_format or "",
    )


def expected_keys(names: list[str], roles: Roles) -> frozenset[str]:
    return frozenset(map(name_key, [*names, *roles.rename]))


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq") or path.is_dir()


def is_dask(source: Any) -> bool:
    return hasattr(type(source), "to_delayed") and hasattr(type(source), "columns")


def needed_names(names: list[Any], rows: int, only: frozenset[str] | None) -> list[Any]:
    """Of a large table, only the expected columns are read, and the ids that can show repeats."""
    names = [name for name in names if not str(name).startswith("__index_level_")]
    if only is None or len(names) * rows <= _FEW_CELLS:
        return names
    return [n for n in names if name_key(str(n)) in only or has_id_name(str(n))] or names


def _from_frame(source: Any, title: str) -> RawTable:
    if isinstance(source, pd.DataFrame):
        frame = source
    elif hasattr(source, "collect") and hasattr(source, "collect_schema"):  # a lazy Polars frame
        return _from_frame(source.collect(), title)
    elif is_dask(source):
        frame = source.compute()
    elif isinstance(source, pd.Series):
        frame = source.to_frame().T
    elif hasattr(source, "to_pandas"):
        frame = source.to_pandas()
    elif isinstance(source, Mapping):
        one_person = not any(map(pd.api.types.is_list_like, source.values()))
        try:
            frame = pd.DataFrame([dict(source)] if one_person else dict(source))
        except ValueError as error:
            raise InputError(f"Cannot make a table of {title}: {error}.") from error
    elif isinstance(source, list) and all(isinstance(row, Mapping) for row in source):
        frame = pd.DataFrame(source)
    elif hasattr(source, "__arrow_c_stream__"):
        import pyarrow as pa

        frame = pa.table(source).to_pandas()
    else:
        raise InputError(
            f"For {title}, pass a path or a pandas, Polars or Arrow frame with named columns, "
            f"not {type(source).__name__}."
        )
    return RawTable(frame, [str(name).strip() for name in frame.columns.tolist()], title)


def _read_file(
    path: Path, roles: Roles, title: str, expected: frozenset[str], others: bool
) -> RawTable:
    ending = path.suffix.lower()
    if ending in _UNREAD:
        raise InputError(f"Cannot read {ending} files such as {path}. Save it as CSV or Parquet.")
    try:
        if not path.exists():
            raise InputError(f"There is no file {path}. Check the path of {title}.")
        if is_parquet(path):
            return _read_parquet(path, title, None if others else expected)
        if ending in _WORKBOOKS:
            return _read_workbook(path, roles, title, expected)
        if ending in _LABELLED:
            return _read_labelled(path, roles, title)
        from trialfuse.reading.delimited import read_delimited

        return read_delimited(path, roles, title, expected)
    except InputError:
        raise
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: Exception) -> InputError:
    return InputError(
        f"Cannot read {path}: {str(error).rstrip('.')}. "
        "Check that the file is whole and that its ending names its format."
    )


def _read_parquet(path: Path, title: str, only: frozenset[str] | None) -> RawTable:
    import pyarrow.parquet as pq

    dataset = pq.ParquetDataset(path)
    names = dataset.schema.names
    if not names:
        raise InputError(f"{path} is a folder without Parquet files. Name a file for {title}.")
    names = needed_names(names, sum(part.count_rows() for part in dataset.fragments), only)
    refuse_too_wide(len(names), title)
    frame = dataset.read(names).to_pandas(ignore_metadata=True)
    frame.index += 1
    return _from_frame(frame, title)


def _read_workbook(path: Path, roles: Roles, title: str, expected: frozenset[str]) -> RawTable:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                name
                for name in book.sheet_names
                if roles.sheet is None or fold(name) == fold(roles.sheet)
            ]
            if not sheets:
                raise InputError(
                    f"{path} has no sheet {roles.sheet!r}. "
                    f"Set `sheet` to one of {listed(book.sheet_names)}."
                )
            pages = (book.get_sheet_by_name(name, load_merged_cells=False) for name in sheets)
            grids = {page.name: page.to_python(skip_empty_area=False) for page in pages}
    except CalamineError as error:
        raise unreadable(path, error) from error
    headers = {
        name: find_header(rows[:HEAD_ROWS], expected) for name, rows in grids.items() if rows
    }
    if not headers:
        raise InputError(f"{path} is empty. It needs a header and a row for each person.")
    most = max(found for _, found in headers.values())
    best = [name for name, (_, found) in headers.items() if found == most]
    if len(best) > 1 and most:
        raise InputError(
            f"The sheets {listed(best)} of {path} could each be {title}. "
            "Choose one with `sheet`, or for the trial with `trial_sheet`."
        )
    rows, place = grids[best[0]], headers[best[0]][0]
    names = [str(cell if isinstance(cell, str) else tidy(cell)).strip() for cell in rows[place]]
    numbers = pd.RangeIndex(place + 2, len(rows) + 1)
    frame = pd.DataFrame(rows[place + 1 :], numbers, range(len(names)), dtype=object)
    return trimmed(RawTable(frame, names, title), place)


def _read_labelled(path: Path, roles: Roles, title: str) -> RawTable:
    """SPSS, Stata or SAS. Codes and labels are kept apart, since the codes carry the order."""
    import pyreadstat

    reader = _LABELLED[path.suffix.lower()]
    options = {"encoding": roles.encoding} if roles.encoding and reader != "read_por" else {}
    try:
        frame, meta = getattr(pyreadstat, reader)(str(path), **options)
        labels = meta.variable_value_labels
        if roles.catalog and reader in ("read_sas7bdat", "read_xport"):
            catalog = str(Path(roles.catalog).expanduser())
            formats = pyreadstat.read_sas7bcat(catalog, roles.encoding)[1].value_labels
            labels = {name: formats.get(form) for name, form in meta.variable_to_label.items()}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise unreadable(path, error) from error
    frame.index += 1
    names = frame.columns.tolist()
    short = [name for name, kind in meta.readstat_variable_types.items() if kind == "float"]
    frame = frame.astype({name: "float32" for name in short if frame[name].dtype.kind == "f"})
    return RawTable(
        frame,
        names,
        title,
        labels={place: labels[name] for place, name in enumerate(names) if labels.get(name)},
        nominal=frozenset(
            i for i, name in enumerate(names) if meta.variable_measure.get(name) == "nominal"
        ),
    )
