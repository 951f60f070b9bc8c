"""The public verb: run a built-in study, a grid of scenarios, or a function of one's own."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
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
    **execution: Any,
) -> StudyResult:
    """Repeat an experiment in every cell of a grid, and summarize it with Monte Carlo errors.

    `source` is a built-in study's name, a TOML file, a dictionary of the same form, or a function
    `run(seed, **cell)` that returns numbers by name, with the cells' values in `grid`.
    `trials` is a folder of real trials for the study "validity". The other options are the fields
    of `Execution`: runs, seed, only, results, workers and scheduler.
    """
    known = [field.name for field in fields(Execution)]
    if unknown := [name for name in execution if name not in known]:
        raise InputError(f"There is no option {unknown[0]!r}. The options: {', '.join(known)}.")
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
