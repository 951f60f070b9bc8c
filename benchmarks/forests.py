"""A whole default fit beside grf's forests, which are given the observational table alone."""

from functools import partial

import numpy as np
from peers import RPeer, Setup
from synthetic import TRIAL_ROWS, make_table, roles_of
from timing import begin, median_seconds, row, seeded_parser, table

import trialfuse as tf

DEFAULT_TREES = 2000
CASES = [
    ("causal_forest", "continuous", 10_000, 12, DEFAULT_TREES),
    # Its forests for the outcome and the treatment have a quarter of the trees, down to 50.
    ("causal_forest", "continuous", 100_000, 30, 200),
    ("causal_survival_forest", "survival", 10_000, 12, DEFAULT_TREES),
]


def main() -> None:
    parser = seeded_parser(__doc__)
    parser.add_argument("--rscript", nargs="+", default=["Rscript"])
    options = parser.parse_args()
    begin(options.seed)
    setup = Setup(options.rscript, "", False, options.seed)
    columns = ["grf's", "Rows × covariates", "Trees grown", "grf", "Whole fit", "Times faster"]
    table(f"CPU seconds, with grf's scaled to {DEFAULT_TREES:,} trees", columns)
    for forest, family, rows, covariates, trees in CASES:
        rng = np.random.default_rng([options.seed, rows])
        tables = [make_table(size, covariates, rng, family) for size in (rows, TRIAL_ROWS)]
        ours = median_seconds(partial(tf.fit, *tables, **roles_of(family)))
        found = RPeer(forest, "grf", forest, trees=trees).time(tables[0], setup)
        case = f"`{forest}`", f"{rows:,} × {covariates}", trees
        if found.seconds is None:
            row(*case, found.note, ours, "")
        else:
            row(*case, theirs := found.seconds * DEFAULT_TREES / trees, ours, theirs / ours)


if __name__ == "__main__":
    main()
