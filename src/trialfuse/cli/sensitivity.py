"""The `sensitivity` command."""

from pathlib import Path

from trialfuse.cli.common import FitArguments, Json, fit_of
from trialfuse.cli.outputs import Numbers, PlotPath, TablePath, deliver, numbers


def sensitivity(
    observational: Path,
    trial: Path | None = None,
    /,
    *more: Path,
    options: FitArguments = None,
    biases: Numbers = None,
    table: TablePath = None,
    plot: PlotPath = None,
    json: Json = False,
) -> None:
    """See the fused effect under each assumed bias or bound, and where the conclusion changes.

    Parameters
    ----------
    observational
        The observational table, both tables stacked (see --source), or a trial alone.
    trial
        The randomized trial.
    more
        For several sources, write NAME=FILE for each, and the trial last.
    biases
        The biases to tabulate, in the outcome's units, as -0.05,0,0.05.
    """
    assumed = numbers(biases, "biases")
    found = fit_of([observational, trial, *more], options).sensitivity(assumed)
    deliver(found, table, plot, json)
