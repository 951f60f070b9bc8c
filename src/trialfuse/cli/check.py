"""The `check` command."""

from trialfuse.cli.common import (
    Json,
    More,
    Observational,
    RolesArguments,
    Trial,
    keywords,
    show,
    tables_of,
)


def check(
    observational: Observational,
    trial: Trial = None,
    /,
    *more: More,
    options: RolesArguments = None,
    json: Json = False,
) -> int:
    """Show how each column is read, and what is wrong with the data. Exits 2 on any error."""
    from trialfuse.api.check import check

    result = check(*tables_of([observational, trial, *more], options), **keywords(options))
    show(result, json)
    return 0 if result.ok else 2
