"""A registry too large for memory: a streamed fit's time, passes and peak memory; and, with
--cluster, what one pass sends between the processes of a local Dask cluster."""

import json
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import timing

import trialfuse as tf
from trialfuse import progress

ROLES = {"outcome": "died", "treatment": "treated", "covariates": "all"}
COVARIATES, GROUP, TRIAL = 20, 250_000, 400


def people(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Five covariates matter: one along a curve, and one modifies the effect."""
    x, treated = rng.standard_normal((COVARIATES, rows)), rng.integers(0, 2, rows)
    risk = -1 + 0.4 * x[:5].sum(axis=0) + 0.2 * np.abs(x[0]) + treated * (0.3 * x[1] - 0.5)
    frame = pd.DataFrame(x.T, columns=[f"x{place}" for place in range(COVARIATES)])
    return frame.assign(treated=treated, died=(rng.logistic(size=rows) < risk).astype(int))


def write(folder: Path, rows: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    people(TRIAL, rng).to_parquet(folder / "trial.parquet")
    (folder / "registry").mkdir()
    for first in range(0, rows, GROUP):
        part = pa.Table.from_pandas(people(min(GROUP, rows - first), rng))
        pq.write_table(part, folder / "registry" / f"{first:012}.parquet", use_dictionary=False)


def fit_once(folder: Path, memory: float) -> None:
    """Run in a process of its own, so that the peak is the fit's."""
    passes: Counter[str] = Counter()
    seconds: Counter[str] = Counter()
    last = time.process_time()

    def listen(task: str, done: float, total: float) -> None:
        nonlocal last
        seconds[task] += time.process_time() - last
        passes[task] += done >= total
        last = time.process_time()

    with progress.listening(listen):
        fit = tf.fit(folder / "registry", folder / "trial.parquet", **ROLES, memory=memory)
        str(fit)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    found = {
        "peak": peak * (1 if sys.platform == "darwin" else 1024) / 1e9,
        "seconds": time.process_time(),
        "tasks": {task: (passes[task], seconds[task]) for task in passes},
        "boundary": fit.boundary.covariates,
        "terms": fit.boundary.terms.to_numpy().tolist(),
        "effects": fit.effects()[["estimate", "lower", "upper"]].to_numpy().tolist(),
    }
    print(json.dumps(found))


def measure(folder: Path, compare: bool) -> None:
    budgets = {"streamed": 2.0} | ({"in memory": 1000.0} if compare else {})
    runs = {
        name: json.loads(timing.run(sys.executable, __file__, "--fit", folder, "--memory", memory))
        for name, memory in budgets.items()
    }
    timing.table("A whole fit", ["Rows are", "CPU seconds", "Peak GB", "Boundary"])
    for name, run in runs.items():
        timing.row(name, run["seconds"], run["peak"], ", ".join(run["boundary"]))
    timing.table("The streamed fit's work", ["Task", "Times", "CPU seconds"])
    for task, figures in runs["streamed"]["tasks"].items():
        timing.row(task, *figures)
    for key in ("terms", "effects") if compare else ():
        gap = np.nanmax(np.abs(np.subtract(*(run[key] for run in runs.values()))))
        print(f"Largest difference between the two, in the {key}: {gap:.2g}")


def traffic(folder: Path, trimming: bool) -> None:
    """Every byte that any process of the cluster writes to a socket, heartbeats included."""
    import dask
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    from trialfuse.loading.streaming import open_dataset
    from trialfuse.models.problem import build_problem
    from trialfuse.options import SearchOptions

    # Otherwise Dask may copy whole partitions to an idle worker, which is no cost of the pass.
    dask.config.set({"distributed.scheduler.work-stealing": False})
    if not trimming:
        dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    options = SearchOptions(**ROLES)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        frame = dd.read_parquet(folder / "registry").persist()
        problem = build_problem(open_dataset(frame, None, options), options)
        regression = problem.observational
        every, point = np.arange(problem.basis.width + 1)[None], np.zeros((1, problem.model.size))
        for run in (client.run, lambda function: function()):
            run(count_bytes)

        def used() -> np.ndarray:
            here = bytes_and_seconds()  # the scheduler shares this process
            workers = np.sum(list(client.run(bytes_and_seconds).values()), axis=0)
            return np.array([here[0] + workers[0], workers[1], here[1]])

        before = used()
        regression.likelihood(every, point)
        cost = used() - before
        partitions = frame.npartitions
    timing.table(
        f"One pass with all {problem.basis.width} columns, {partitions} partitions, 2 workers",
        ["", "MB sent", "Workers' CPU seconds", "Client's and scheduler's CPU seconds"],
    )
    timing.row("In all", cost[0] / 1e6, *cost[1:])
    timing.row("Per partition", cost[0] / 1e6 / partitions, *(cost[1:] / partitions))


def count_bytes() -> None:
    from distributed.comm.tcp import TCP

    write = TCP.write

    async def counted(*arguments, **keywords):
        size = await write(*arguments, **keywords)
        TCP.written += size
        return size

    TCP.write, TCP.written = counted, 0


def bytes_and_seconds() -> tuple[int, float]:
    from distributed.comm.tcp import TCP

    return TCP.written, time.process_time()


def main() -> None:
    parser = timing.seeded_parser(__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000, help="170 bytes of disk each")
    parser.add_argument("--compare", action="store_true", help="fit in memory too: 1.5 kB a row")
    parser.add_argument("--cluster", action="store_true")
    parser.add_argument("--trimming", action="store_true", help="keep Dask's allocator setting")
    parser.add_argument("--fit", type=Path, help="only fit the files in this folder")
    parser.add_argument("--memory", type=float, default=2.0, help="gigabytes, for --fit")
    given = parser.parse_args()
    if given.fit:
        return fit_once(given.fit, given.memory)
    timing.begin(given.seed)
    print(f"{given.rows:,} rows, {COVARIATES} covariates, default settings")
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), given.rows, given.seed)
        if given.cluster:
            return traffic(Path(name), given.trimming)
        return measure(Path(name), given.compare)


if __name__ == "__main__":
    main()
