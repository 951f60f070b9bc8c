"""Reading SPSS, Stata and SAS files, with their labels."""

from pathlib import Path

from trialfuse.reading.options import FileOptions
from trialfuse.reading.raw import RawTable, unreadable

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_labelled(path: Path, options: FileOptions, title: str) -> RawTable:
    """Codes and labels are kept apart, since the codes carry the order."""
    import pyreadstat

    reader, encoding = READERS[path.suffix.lower()], options.get("encoding")
    stated = {"encoding": encoding} if encoding and reader != "read_por" else {}
    try:
        frame, meta = getattr(pyreadstat, reader)(str(path), **stated)
        labels = meta.variable_value_labels
        if (catalog := options.get("catalog")) and reader in ("read_sas7bdat", "read_xport"):
            found = pyreadstat.read_sas7bcat(str(Path(catalog).expanduser()), encoding)[1]
            labels = {n: found.value_labels.get(form) for n, form in meta.variable_to_label.items()}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise unreadable(path, error) from error
    frame.index += 1
    names = frame.columns.tolist()
    short = [name for name, kind in meta.readstat_variable_types.items() if kind == "float"]
    return RawTable(
        frame.astype({name: "float32" for name in short if frame[name].dtype.kind == "f"}),
        names,
        title,
        labels={place: labels[name] for place, name in enumerate(names) if labels.get(name)},
        variable_labels={i: text.strip() for i, text in enumerate(meta.column_labels) if text},
        nominal=frozenset(
            i for i, name in enumerate(names) if meta.variable_measure.get(name) == "nominal"
        ),
    )
