"""The speed of `predict`, in the library and by command, and the command's peak memory."""

import resource
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import timing
from synthetic import TRIAL_ROWS, make_table

import trialfuse as tf

COVARIATES, REGISTRY_ROWS, MILLION = 10, 10_000, 1_000_000
DRAWN_ROWS = 20_000  # the pass over the draws is timed on fewer, and scaled
CASES = [("binary", 0.0), ("continuous", 0.0), ("ordinal", 0.0), ("binary", 0.1)]  # with gaps


def fitted(family: str, rng: np.random.Generator) -> tf.Fit:
    tables = (make_table(rows, COVARIATES, rng, family) for rows in (REGISTRY_ROWS, TRIAL_ROWS))
    return tf.fit(*tables, treatment="x", outcome="y", covariates="all")


def time_library(rng: np.random.Generator) -> None:
    timing.table("CPU seconds a million rows", ["Outcome", "predict", "benefit", "By draws"])
    for family, gaps in CASES:
        rows = make_table(MILLION // (10 if gaps else 1), COVARIATES, rng)
        rows, scale = rows.mask(rng.random(rows.shape) < gaps), MILLION / len(rows)
        fit = fitted(family, rng)
        predictor = replace(fit.record.predictor, by_moments=False)
        drawn = replace(fit, record=replace(fit.record, predictor=predictor))
        by_draws = timing.cpu_seconds(partial(drawn.predict, rows[:DRAWN_ROWS], do=1))
        timing.row(
            family + (f", with {gaps:.0%} of cells empty" if gaps else ""),
            timing.median_seconds(partial(fit.predict, rows, do=1)) * scale,
            timing.median_seconds(partial(fit.benefit, rows)) * scale,
            by_draws * MILLION / DRAWN_ROWS,
        )


def time_command(millions: list[int], rng: np.random.Generator) -> None:
    import pyarrow as pa
    import pyarrow.csv

    timing.table("The command, from CSV to CSV", ["Rows", "CPU seconds", "Peak memory, GB"])
    with tempfile.TemporaryDirectory() as folder:
        model, rows = Path(folder, "model.tfz"), Path(folder, "rows.csv")
        fitted("binary", rng).save(model, validate=False)
        part = pa.table(make_table(MILLION // 10, COVARIATES, rng))
        for size in millions:
            pyarrow.csv.write_csv(pa.concat_tables([part] * 10 * size), rows)
            command = ["-m", "trialfuse", "predict", model, rows, "-o", Path(folder, "out.csv")]
            seconds = timing.cpu_seconds(partial(subprocess.check_call, [sys.executable, *command]))
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
            timing.row(size * MILLION, seconds, peak / (1e9 if sys.platform == "darwin" else 1e6))


if __name__ == "__main__":
    parser = timing.seeded_parser(__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 4], help="for the command")
    arguments = parser.parse_args()
    timing.begin(arguments.seed)
    generator = np.random.default_rng(arguments.seed)
    time_command(sorted(arguments.millions), generator)  # first: a child inherits its parent's peak
    time_library(generator)
