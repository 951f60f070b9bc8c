"""The `validate` command."""

from pathlib import Path

from trialfuse.cli.common import FitArguments, Json, fit_of
from trialfuse.cli.outputs import PlotPath, TablePath, deliver


def validate(
    observational: Path,
    trial: Path | None = None,
    /,
    *more: Path,
    options: FitArguments = None,
    folds: int | None = None,
    table: TablePath = None,
    plot: PlotPath = None,
    json: Json = False,
) -> None:
    """Cross-validate on the trial: whether borrowing helped, and what treating by benefit gains.

    Parameters
    ----------
    observational
        The observational table, both tables stacked (see --source), or a trial alone.
    trial
        The randomized trial.
    more
        For several sources, write NAME=FILE for each, and the trial last.
    folds
        The number of parts that the trial is split into. Default: 5.
    """
    deliver(fit_of([observational, trial, *more], options).validate(folds), table, plot, json)
