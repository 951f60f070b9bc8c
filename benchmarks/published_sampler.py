"""Time the thesis's study beside the published way, one PyMC SMC run per subset.

PyMC is timed on a random sample of the study's own subsets, and its total is extrapolated.
The evidences that involve a trial are counted at the cost of the observational table's.
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from peers import python_version_of, run_python_peer
from timing import begin, figure, row, seeded_parser, table

import trialfuse as tf


def time_pymc(settings: Mapping[str, Any], seed: int, python: str) -> float:
    """PyMC's seconds for a random subset of one run's covariates."""
    simulation = tf.simulate(**settings, seed=seed)
    rng = np.random.default_rng(seed)
    subset = [name for name in simulation.covariates if rng.random() < 0.5]
    columns = [simulation.outcome, simulation.treatment, *subset]
    frame = simulation.observational[columns].set_axis(["y", "x", *subset], axis=1)
    theirs = run_python_peer("pymc", python, frame, int(rng.integers(2**31)))
    evidences = ["", ""]
    if simulation.family == "binary":  # the same prior on both sides, so they should agree
        ours = tf.regress(frame, outcome="y", covariates="all", prior=tf.NormalPrior(scale=1))
        evidences = [f"{theirs['log_evidence']:.2f}", f"{ours.log_evidence:.2f}"]
    row(settings["scenario"], len(frame), ", ".join(columns[1:]), theirs["seconds"], *evidences)
    return theirs["seconds"]


def sample_pymc(result: "tf.StudyResult", count: int, seed: int, python: str) -> np.ndarray:
    """Runs are drawn in proportion to the subset evidences that they call for."""
    cells = {experiment.name: experiment.cells for experiment in result.study.experiments}
    weights = np.array([record.measures["subset_evidences"] for record in result.records])
    drawn = np.random.default_rng(seed).choice(len(weights), count, p=weights / weights.sum())
    records = [result.records[at] for at in drawn]
    return np.array([time_pymc(cells[r.experiment][r.cell], r.seed, python) for r in records])


def main() -> None:
    parser = seeded_parser(__doc__)
    parser.add_argument("--pymc-python", default=sys.executable, help="a Python that has PyMC")
    parser.add_argument("--sample", type=int, default=12, help="PyMC runs to time; two or more")
    parser.add_argument("--runs", type=int, default=10, help="runs in each cell of the study")
    parser.add_argument("--only", nargs="+", help="experiments of the study; default: all")
    options = parser.parse_args()

    begin(options.seed)
    result = tf.study("thesis", runs=options.runs, seed=options.seed, only=options.only, workers=1)
    if failures := [record.failure for record in result.records if record.failure]:
        sys.exit(f"{len(failures):,} runs of the study failed. The first: {failures[0]}")
    subsets, ours = result.totals["subset_evidences"], result.cpu_seconds

    if version := python_version_of("pymc", options.pymc_python):
        table(
            f"PyMC {version} on a sample of subsets: two chains of 2,000 particles, once compiled",
            ["Scenario", "Rows", "Subset", "CPU seconds", "Log evidence", "Ours"],
        )
        sample = sample_pymc(result, options.sample, options.seed, options.pymc_python)
    table(
        f"The study: {len(result.records):,} runs that call for {subsets:,} subset evidences",
        ["What", "CPU seconds", "Per subset", "Times ours", "Note"],
    )
    row("trialfuse", ours, ours / subsets, 1, "default settings, simulation included")
    if not version:
        row("PyMC", "not timed", "", "", f"{options.pymc_python} does not have it")
        return
    theirs, error = sample.mean() * subsets, sample.std(ddof=1) / np.sqrt(len(sample)) * subsets
    note = f"extrapolated from {len(sample)} runs; standard error {figure(error)} s"
    row("PyMC", theirs, sample.mean(), theirs / ours, note)


if __name__ == "__main__":
    main()
