"""The `validate` command."""

from pathlib import Path

from trialfuse.cli.common import FitArguments, Json, keywords
from trialfuse.cli.outputs import PlotPath, TablePath, deliver


def validate(
    observational: Path,
    trial: Path | None = None,
    /,
    *,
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
        The observational table, or both tables stacked (see --source).
    trial
        The randomized trial.
    folds
        The number of parts that the trial is split into. Default: 5.
    """
    from trialfuse.api.fit import fit

    deliver(fit(observational, trial, **keywords(options)).validate(folds), table, plot, json)
