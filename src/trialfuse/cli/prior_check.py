"""The `prior-check` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from trialfuse.cli.common import FitArguments, Json, keywords, read_prior, show, tables_of
from trialfuse.cli.outputs import Writes
from trialfuse.files import FIGURE_ENDINGS, write_figure


def prior_check(
    data: Path,
    trial: Path | None = None,
    /,
    *more: Annotated[Path, Parameter(show=False)],  # to be refused in the library's words
    options: FitArguments = None,
    priors: Annotated[list[str] | None, Parameter(negative_iterable=(), json_list=False)] = None,
    sensitivity: bool | None = None,
    plot: Annotated[Path | None, Writes(*FIGURE_ENDINGS)] = None,
    json: Json = False,
) -> None:
    """See what a prior implies for your covariates, and whether the answer depends on it.

    Parameters
    ----------
    data
        The observational table, or any one table.
    trial
        The randomized trial.
    priors
        More priors to compare. Write normal:10,adaptive:0.5.
    sensitivity
        Repeat the analysis under each prior. On when there is a trial.
    plot
        Write the histograms to this .png, .svg or .pdf file.
    """
    from trialfuse.api.priors import prior_check

    named = [read_prior([text.strip()]) for texts in priors or [] for text in texts.split(",")]
    tables = tables_of([data, trial, *more], options)
    found = prior_check(*tables, priors=named, sensitivity=sensitivity, **keywords(options))
    show(found, json)
    if plot:
        write_figure(found.plot(), plot)
