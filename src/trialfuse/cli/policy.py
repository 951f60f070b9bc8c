"""The `policy` command."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from trialfuse.cli.common import (
    FitArguments,
    Json,
    More,
    Trial,
    fit_of,
    read_number,
    show,
    split_items,
)
from trialfuse.cli.outputs import Numbers, PlotPath, TablePath, Writes
from trialfuse.cli.writing import write_table
from trialfuse.errors import InputError
from trialfuse.files import REPORT_ENDINGS, TABLE_ENDINGS, write_figure


def _cost(text: str | None) -> Any:
    if text is None or "=" not in text:
        return read_number(text or "0", "cost")
    pairs = [item.rpartition("=") for item in split_items(text)]
    if len({arm.strip() for arm, _, _ in pairs} - {""}) < len(pairs):
        raise InputError(f"Cannot read --cost {text!r}. Write arm=cost,arm=cost, each arm once.")
    return {arm.strip(): read_number(cost, "cost") for arm, _, cost in pairs}


def _fitted(first: Path, others: list[Path | None], options: Any) -> Any:
    if first.suffix.lower() != ".tfz":
        return fit_of([first, *others], options)
    if any(others) or options is not None:
        raise InputError(
            "A saved model is already fitted, so it takes no trial and no option of `fit`. Give the"
            " people to assign in --rows, and their id in --keep."
        )
    from trialfuse.api.saved import load

    return load(first)


def policy(
    observational: Path,
    trial: Trial = None,
    /,
    *more: More,
    options: FitArguments = None,
    cost: Numbers = None,
    budget: Annotated[float | None, Parameter(allow_leading_hyphen=True)] = None,
    depth: int | None = None,
    rows: Path | None = None,
    keep: str | None = None,
    output: Annotated[
        Path | None, Writes(*TABLE_ENDINGS), Parameter(name=["--output", "-o"])
    ] = None,
    table: TablePath = None,
    plot: PlotPath = None,
    report: Annotated[Path | None, Writes(*REPORT_ENDINGS)] = None,
    save: Annotated[Path | None, Writes()] = None,
    small_cells: bool = False,
    json: Json = False,
) -> None:
    """Decide whom to give which arm, and value that on the trial. It needs --better.

    Parameters
    ----------
    observational
        The observational table, both tables stacked (see --source), a trial alone, or a model.
    cost
        Of treating one person, in the outcome's units. For each arm, write arm=cost,arm=cost.
    budget
        The largest share of people who can be treated, such as 0.2.
    depth
        Give a tree of this depth, from 1 to 3, in place of a ranking.
    rows
        A table of new people to assign. It needs --output.
    keep
        A column of those rows to carry over, such as their id.
    output
        Write their arms to this .csv or .parquet file.
    report
        Also write the fit's report, with this policy, to this HTML file.
    save
        Also save the model, with this policy, to this .tfz file.
    small_cells
        Allow a saved model that needs counts or levels of fewer than five people.
    """
    if (rows is None) != (output is None) or (keep and rows is None):
        raise InputError("To assign new people, give both --rows and --output.")
    if save is not None:
        from trialfuse.saving.archive import check_model_path

        check_model_path(save)
    costs, fit = _cost(cost), _fitted(observational, [trial, *more], options)
    found = fit.policy(costs, budget, depth)
    show(found, json)
    if table:
        write_table(found.value, table)
    if plot:
        write_figure(found.plot(), plot)
    if output:
        arms = found.assign(rows, keep)
        arms = arms if keep else arms.set_axis(arms.index + 1).rename_axis("row")
        if arms.name == arms.index.name:
            raise InputError(f"Two columns would be named {arms.name!r}. Pick another with --keep.")
        write_table(arms.reset_index(), output)
    if report:
        fit.report(report)
    if save:
        fit.save(save, small_cells=small_cells)
