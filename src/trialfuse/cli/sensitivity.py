"""The `sensitivity` command."""

from trialfuse.cli.common import (
    FitArguments,
    Json,
    More,
    Observational,
    Trial,
    fit_of,
    read_numbers,
)
from trialfuse.cli.outputs import Numbers, PlotPath, TablePath, deliver


def sensitivity(
    observational: Observational,
    trial: Trial = None,
    /,
    *more: More,
    options: FitArguments = None,
    biases: Numbers = None,
    table: TablePath = None,
    plot: PlotPath = None,
    json: Json = False,
) -> None:
    """See the fused effect under each assumed bias or bound, and where the conclusion changes.

    Parameters
    ----------
    biases
        The biases to tabulate, in the outcome's units, as -0.05,0,0.05.
    """
    assumed = None if biases is None else read_numbers([biases], "biases")
    found = fit_of([observational, trial, *more], options).sensitivity(assumed)
    deliver(found, table, plot, json)
