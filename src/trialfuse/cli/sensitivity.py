"""The `sensitivity` command."""

from pathlib import Path

from trialfuse.cli.common import FitArguments, Json, keywords
from trialfuse.cli.outputs import Numbers, PlotPath, TablePath, deliver, numbers


def sensitivity(
    observational: Path,
    trial: Path | None = None,
    /,
    *,
    options: FitArguments = None,
    biases: Numbers = None,
    table: TablePath = None,
    plot: PlotPath = None,
    json: Json = False,
) -> None:
    """See the fused effect under each assumed bias, and the bias that changes the conclusion.

    Parameters
    ----------
    observational
        The observational table, or both tables stacked (see --source).
    trial
        The randomized trial.
    biases
        The biases to tabulate, in the outcome's units, as -0.05,0,0.05.
    """
    from trialfuse.api.fit import fit

    assumed = numbers(biases, "biases")
    found = fit(observational, trial, **keywords(options)).sensitivity(assumed)
    deliver(found, table, plot, json)
