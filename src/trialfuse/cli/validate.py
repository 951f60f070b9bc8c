"""The `validate` command."""

from trialfuse.cli.common import FitArguments, Json, More, Observational, Trial, fit_of
from trialfuse.cli.outputs import PlotPath, TablePath, deliver


def validate(
    observational: Observational,
    trial: Trial = None,
    /,
    *more: More,
    options: FitArguments = None,
    folds: int | None = None,
    table: TablePath = None,
    plot: PlotPath = None,
    json: Json = False,
) -> None:
    """Cross-validate on the trial: whether borrowing helped, and what treating by benefit gains.

    Parameters
    ----------
    folds
        The number of parts that the trial is split into. Default: 5.
    """
    deliver(fit_of([observational, trial, *more], options).validate(folds), table, plot, json)
