"""Times to an event: the linear search against one Cox fit in R, and a whole fit against grf."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from synthetic import TRIAL_ROWS, make_table
from timing import Failed, begin, median_seconds, row, run, seeded_parser, table

import trialfuse as tf

ROLES = {"outcome": "y", "event": "event", "treatment": "x", "covariates": "all", "horizon": 1}
DEFAULT_TREES = 2000


def censored_table(rows: int, covariates: int, rng: np.random.Generator) -> pd.DataFrame:
    """Log-normal times, of which about four in ten are censored."""
    frame = make_table(rows, covariates, rng, "continuous")
    times, left = np.exp(-frame["y"]), rng.uniform(0, 3, rows)
    return frame.assign(y=np.minimum(times, left), event=1 * (times < left))


def r_seconds(rscript: str, peer: str, frame: pd.DataFrame, trees: int = 0) -> float:
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "table.csv", index=False)
        return float(run(rscript, Path(__file__).with_suffix(".R"), peer, path, trees).split()[-1])


def compare(label: str, ours: float, peer: partial[float]) -> None:
    try:
        theirs = peer()
    except (Failed, FileNotFoundError):
        row(label, ours, "not timed: R or its package was not found", "")
    else:
        row(label, ours, theirs, theirs / ours)


def main() -> None:
    parser = seeded_parser(__doc__)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument(
        "--trees", type=int, default=DEFAULT_TREES, help="of grf; fewer favour it, and 0 skips it"
    )
    options = parser.parse_args()
    begin(options.seed)
    rng = np.random.default_rng(options.seed)
    table("CPU seconds", ["Job", "trialfuse", "Peer", "Times faster"])
    for rows, covariates in ((10_000, 12), (100_000, 10)):
        frame, size = censored_table(rows, covariates, rng), f"{rows:,} x {covariates}"
        search = partial(tf.markov_boundary, frame, **ROLES, splines=False, interactions=False)
        cox = partial(r_seconds, options.rscript, "coxph", frame)
        compare(f"Linear search against coxph, {size}", median_seconds(search), cox)
        trial = censored_table(TRIAL_ROWS, covariates, rng)
        ours = median_seconds(partial(tf.fit, frame, trial, **ROLES))
        if options.trees and rows == 10_000:
            forest = partial(r_seconds, options.rscript, "forest", frame, options.trees)
            compare(f"Whole fit against {options.trees} trees of grf, {size}", ours, forest)
        else:
            row(f"Whole fit, {size}", ours, "", "")


if __name__ == "__main__":
    main()
