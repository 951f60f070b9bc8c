"""The public verb: run a built-in study, a grid of scenarios, or a function of one's own."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from trialfuse.errors import InputError
from trialfuse.studies import experiment
from trialfuse.studies.experiment import Experiment, Measures, Study
from trialfuse.studies.grids import read_plan, study_of_plan
from trialfuse.studies.registry import BUILT_IN, built_in
from trialfuse.studies.result import StudyResult
from trialfuse.studies.runner import Execution, run_study


def study(
    source: str | os.PathLike[str] | Mapping[str, Any] | Callable[..., Measures],
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    trials: str | os.PathLike[str] | None = None,
    runs: int | None = None,
    seed: int | None = None,
    only: Sequence[str] | None = None,
    results: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
) -> StudyResult:
    """Repeat an experiment in every cell of a grid, and summarize it with Monte Carlo errors.

    Parameters
    ----------
    source
        A built-in study's name, a TOML file, a dictionary of the same form, or a function
        `run(seed, **cell)` that returns numbers by name.
    grid
        For a function, the values to try of each setting.
    trials
        For the study "validity", a folder of real trials.
    runs, seed
        The runs in each cell, and the seed of them all, in place of the study's own.
    only
        The experiments to run. By default, all.
    results
        A file to which each run is added, and from which an interrupted study resumes.
    workers, scheduler
        Processes on this machine, by default one for each core; or a Dask client or address.

    Examples
    --------
    >>> import trialfuse as tf
    >>> grid = {"bias": [0, 0.1]}
    >>> summary = tf.study({"scenario": "general", "grid": grid}, runs=2, workers=1).summary
    """
    execution = {
        "runs": runs,
        "seed": seed,
        "only": only,
        "results": results,
        "workers": workers,
        "scheduler": scheduler,
    }
    given = {name: value for name, value in execution.items() if value is not None}
    if trials is not None:
        if source != "validity" or grid is not None:
            raise InputError("`trials` goes with the validity study alone. Leave it out.")
        from trialfuse.studies.validity.study import validity

        chosen = validity(os.fspath(trials))
    elif callable(source):
        name = getattr(source, "__name__", "study")
        chosen = Study(name, [Experiment(name, source, experiment.grid(**(grid or {})))])
    elif grid is not None:
        raise InputError("`grid` goes with a function. A file or dictionary holds its own grid.")
    elif isinstance(source, str) and source in BUILT_IN:
        chosen = built_in(source)
    else:
        plan = source if isinstance(source, Mapping) else read_plan(source)
        chosen = study_of_plan(plan)
        given = {name: plan[name] for name in ("runs", "seed") if name in plan} | given
    return run_study(chosen, Execution(**given))
