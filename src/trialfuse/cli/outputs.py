"""What a command reads and writes, and the table and plot that several commands give."""

import inspect
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from trialfuse.cli.common import (
    configured_sources,
    keywords,
    named_file,
    show,
)
from trialfuse.cli.writing import write_table
from trialfuse.errors import InputError
from trialfuse.files import (
    FIGURE_ENDINGS,
    TABLE_ENDINGS,
    check_target,
    paths_among,
    protecting,
    real_path,
    same_file,
    write_figure,
)


class Writes:
    """Marks a command's parameter as an output, whose name has one of these endings."""

    def __init__(self, *endings: str, folder: bool = False) -> None:
        self.endings, self.folder = endings, folder


TablePath = Annotated[
    Path | None,
    Writes(*TABLE_ENDINGS),
    Parameter(help="Write the table to this .csv or .parquet file."),
]
PlotPath = Annotated[
    Path | None,
    Writes(*FIGURE_ENDINGS),
    Parameter(help="Draw the plot to this .png, .svg or .pdf file."),
]
Numbers = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


def _read_by(value: Any) -> tuple[Path, ...]:
    """Plain text that happens to name a folder, as a column's name may, is no input."""
    if isinstance(value, list | tuple):
        return tuple(itertools.chain(*map(_read_by, value)))
    if hasattr(value, "config"):  # the options
        return paths_among(value.config, keywords(value).get("catalog"), configured_sources(value))
    if isinstance(value, Path):
        return paths_among(named_file(value)[1])
    return tuple(path for path in paths_among(value) if path.is_file())


@contextmanager
def guarded(call: inspect.BoundArguments) -> Iterator[None]:
    """Check a command's outputs before its work. Every other file that it names is an input."""
    inputs: list[Path] = []
    outputs: list[tuple[Path, Writes]] = []
    for name, parameter in call.signature.parameters.items():
        value = call.arguments.get(name, parameter.default)
        marks = getattr(parameter.annotation, "__metadata__", ())
        if (writes := next((mark for mark in marks if isinstance(mark, Writes)), None)) is None:
            inputs += _read_by(value)
        elif value is not None and not writes.folder:
            outputs.append((value, writes))
    with protecting(inputs):
        for path, writes in outputs:
            check_target(path, *writes.endings)
        for (one, _), (other, _) in itertools.combinations(outputs, 2):
            if same_file(real_path(one), real_path(other)):
                raise InputError(f"{one} and {other} are one file. Give each output its own.")
        yield


def deliver(result: Any, table: Path | None, plot: Path | None, json: bool) -> None:
    show(result, json)
    if table:
        write_table(result.table, table)
    if plot:
        write_figure(result.plot(), plot)
