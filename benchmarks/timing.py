"""What every benchmark shares: one thread, the clocks, the seed and the table of results."""

import argparse
import os
import platform
import secrets
import statistics
import subprocess
import sysconfig
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import threadpoolctl

THREAD_VARIABLES = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "RCPP_PARALLEL_NUM_THREADS",
]
COMMAND = Path(sysconfig.get_path("scripts")) / "trialfuse"
ENOUGH_SECONDS = 1.0
MOST_REPEATS = 15


class Failed(Exception):
    """A program that a benchmark started did not succeed."""


def seeded_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--seed", type=int, default=secrets.randbelow(10**6), help="default: a fresh one"
    )
    return parser


def begin(seed: int | None = None) -> None:
    """Hold this process and its children to one thread, and say what they run on."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    threadpoolctl.threadpool_limits(1)
    kernels = {
        f"{pool['internal_api']} {pool['version']}, {pool.get('architecture', 'default')} kernel"
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas"
    }
    print(f"{processor()}; Python {platform.python_version()}; NumPy {np.__version__}; one thread")
    print(f"BLAS: {'; '.join(sorted(kernels)) or 'not known to threadpoolctl'}")
    forced = [name for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE") if name in os.environ]
    if forced:
        print(f"Unset {' and '.join(forced)} to let OpenBLAS choose its fastest kernel.")
    if seed is not None:
        print(f"Seed: {seed}")


def processor() -> str:
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def cpu_clock() -> float:
    """CPU seconds of this process and of the children that it has waited for."""
    used = os.times()
    return time.process_time() + used.children_user + used.children_system


def cpu_seconds(work: Callable[[], object]) -> float:
    start = cpu_clock()
    work()
    return cpu_clock() - start


def median_seconds(work: Callable[[], object]) -> float:
    """CPU seconds of `work`. The first call pays for imports, so it counts only if it is long."""
    first = cpu_seconds(work)
    if first > 5 * ENOUGH_SECONDS:
        return first
    runs: list[float] = []
    while sum(runs) < ENOUGH_SECONDS and len(runs) < MOST_REPEATS:
        runs.append(cpu_seconds(work))
    return statistics.median(runs)


def run(*command: object) -> str:
    """The standard output of a program that has to succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"{command[0]} exited with {done.returncode}:\n{done.stderr.strip()}")
    return done.stdout


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def table(title: str, columns: Sequence[str]) -> None:
    """Start a Markdown table."""
    print(f"\n## {title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells: str | float) -> None:
    texts = (cell if isinstance(cell, str) else figure(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
