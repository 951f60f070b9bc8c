"""The `study` command."""

import json as jsonlib
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from trialfuse.cli.common import Json, emit
from trialfuse.cli.outputs import PlotPath, TablePath, Writes
from trialfuse.studies.registry import BUILT_IN

_SOURCES = "A TOML file, or a built-in study. " + " ".join(f"{n}: {s}" for n, s in BUILT_IN.items())


def study(
    source: Annotated[str, Parameter(help=_SOURCES)],
    /,
    *,
    runs: int | None = None,
    seed: int | None = None,
    only: str | None = None,
    results: Annotated[Path | None, Writes()] = None,
    trials: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    table: TablePath = None,
    plot: PlotPath = None,
    json: Json = False,
) -> None:
    """Repeat simulations over a grid, with Monte Carlo errors.

    Parameters
    ----------
    runs
        Runs in each cell, in place of the study's own number.
    seed
        The same seed gives the same results, on any number of workers.
    only
        The experiments to run, as a,b,c.
    results
        A file to which each run is added. The same command resumes from it.
    trials
        For the validity study, a folder of real trials.
    workers
        Processes on this machine. Default: one for each core.
    scheduler
        The address of a Dask scheduler to run on.
    """
    from trialfuse.cli.writing import write_table
    from trialfuse.results.export import plain_data
    from trialfuse.studies.study import study
    from trialfuse.studies.summary import shown

    result = study(
        source,
        runs=runs,
        seed=seed,
        only=[name.strip() for name in only.split(",")] if only else None,
        results=results,
        trials=trials,
        workers=workers,
        scheduler=scheduler,
    )
    if json:
        whole = {"summary": result.summary, "cpu_seconds": result.cpu_seconds, **result.totals}
        emit(jsonlib.dumps(plain_data(whole | {"notes": result.study.notes}), indent=2))
    else:
        emit(str(result))
    if table:
        summary = result.summary
        mixed = [name for name in summary if summary[name].dtype == object]
        write_table(summary.assign(**{name: summary[name].map(shown) for name in mixed}), table)
    if plot:
        result.plot(plot)
