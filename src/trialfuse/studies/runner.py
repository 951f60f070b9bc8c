"""Running a study: every run of every cell, once, wherever and in whatever order."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from trialfuse import progress
from trialfuse.checked import checked_choice, checked_count
from trialfuse.errors import InputError
from trialfuse.parallel import check_workers, finished
from trialfuse.studies.experiment import Cell, Measures, Study
from trialfuse.studies.journal import Key, Run, header_of, journal
from trialfuse.studies.result import StudyResult

_MOST_RUNS = 5_000_000


@dataclass(frozen=True, kw_only=True)
class Execution:
    """How much of a study to run, and where. Only `seed` changes a run's result."""

    runs: int | None = None
    """Runs in each cell; by default, what each experiment asks for."""
    seed: int = 0
    only: Sequence[str] = ()
    """The experiments to run; by default all."""
    results: str | os.PathLike[str] | None = None
    """A file to which each run is added, and from which an interrupted study resumes."""
    workers: int | None = None
    """Processes on this machine; by default one for each core."""
    scheduler: Any = None
    """A Dask scheduler's address, or a `distributed.Client`."""


def run_study(study: Study, execution: Execution) -> StudyResult:
    """Do the runs that the results file lacks, and summarize all that were asked for."""
    seed = checked_count("seed", execution.seed, 0, 2**64)
    check_workers(execution.workers, execution.scheduler)
    parts = {part.name: part for part in study.experiments}
    keys = _keys(study, execution)
    with journal(execution.results, header_of(study, seed)) as (done, add):
        jobs = []
        for key in keys:
            if key not in done:
                part, cell, run = parts[key[0]], key[1], key[2]
                jobs.append(
                    partial(
                        _perform, part.run, part.cells[cell], key, part.seed_of(seed, cell, run)
                    )
                )
        resumed = len(keys) - len(jobs)
        progress.advance(study.name, resumed, len(keys))
        with closing(finished(jobs, execution.workers, execution.scheduler)) as results:
            for count, result in enumerate(results, start=resumed + 1):
                add(result)
                progress.advance(study.name, count, len(keys))
    runs = [done[key] for key in keys]
    if all(run.failure for run in runs):
        raise InputError(f"Every run failed. The first: {runs[0].failure}")
    return StudyResult(study, runs, resumed)


def _keys(study: Study, execution: Execution) -> list[Key]:
    names = tuple(part.name for part in study.experiments)
    only = [execution.only] if isinstance(execution.only, str) else execution.only
    chosen = [checked_choice("only", name, names) for name in only] or names
    sizes = [
        (part, part.runs if execution.runs is None else execution.runs)
        for part in study.experiments
        if part.name in chosen
    ]
    total = sum(
        len(part.cells) * checked_count("runs", runs, 1, _MOST_RUNS) for part, runs in sizes
    )
    if not 0 < total <= _MOST_RUNS:
        raise InputError(f"A study has from 1 to {_MOST_RUNS:,} runs in all, not {total:,}.")
    # Cells take turns, so that a faulty one shows at once and progress is even.
    return [
        (part.name, cell, run)
        for part, runs in sizes
        for run in range(runs)
        for cell in range(len(part.cells))
    ]


def _perform(function: Callable[..., Measures], cell: Cell, key: Key, seed: int) -> Run:
    start = time.process_time()
    measures: Any = {}
    failure = None
    try:
        with progress.listening(None):
            measures = function(seed=seed, **cell)
    except InputError as error:  # a small sample may hold no event; it is counted, not hidden
        failure = str(error) or "refused"
    except Exception as error:
        error.add_note(f"In {key[0]}, with seed={seed} and {dict(cell)}.")
        raise
    return Run(*key, seed, _numbers(measures), failure, time.process_time() - start)


def _numbers(measures: object) -> Measures:
    if not isinstance(measures, Mapping) or not all(
        isinstance(value, Real | np.bool_) for value in measures.values()
    ):
        raise InputError(f"A run must return numbers by name, not {measures!r:.200}.")
    return {
        str(name): bool(value) if isinstance(value, bool | np.bool_) else float(value)
        for name, value in measures.items()
    }
