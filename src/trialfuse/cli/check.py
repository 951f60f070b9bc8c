"""The `check` command."""

from pathlib import Path

from trialfuse.cli.common import Json, RolesArguments, keywords, show, tables_of


def check(
    observational: Path,
    trial: Path | None = None,
    /,
    *more: Path,
    options: RolesArguments = None,
    json: Json = False,
) -> int:
    """Show how each column is read, and what is wrong with the data. Exits 2 on any error.

    Parameters
    ----------
    observational
        The observational table, a stacked table, or a lone table.
    trial
        The trial.
    more
        For several sources, write NAME=FILE for each, and the trial last.
    """
    from trialfuse.api.check import check

    result = check(*tables_of([observational, trial, *more], options), **keywords(options))
    show(result, json)
    return 0 if result.ok else 2
