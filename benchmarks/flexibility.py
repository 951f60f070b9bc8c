"""A whole default fit beside the boosted rival of the flexibility study. Needs LightGBM."""

from functools import partial

from timing import begin, median_seconds, row, seeded_parser, table

import trialfuse as tf
from trialfuse.studies.flexibility.designs import DESIGNS
from trialfuse.studies.flexibility.rival import boosted_rival
from trialfuse.studies.flexibility.tables import draw_tables

SIZES = ((10_000, 12), (100_000, 30))
USUAL = ["additive", "friedman", "nie_wager_d", "hill", "steps"]


def main() -> None:
    parser = seeded_parser(__doc__)
    parser.add_argument("--designs", nargs="+", choices=list(DESIGNS), default=USUAL)
    parser.add_argument(
        "--family", choices=["continuous", "binary", "ordinal"], default="continuous"
    )
    given = parser.parse_args()
    begin(given.seed)
    table("CPU seconds", ["Design", "Rows × covariates", "Fit", "Rival", "Ratio"])
    for rows, covariates in SIZES:
        for design in given.designs:
            drawn = draw_tables(given.seed, design, given.family, 0.0, rows, covariates)
            tables = drawn.registry, drawn.trial
            roles = {"treatment": "treated", "outcome": "y", "covariates": list(drawn.people)}
            ours = median_seconds(partial(tf.fit, *tables, **roles, family=given.family))
            rival = median_seconds(partial(boosted_rival, *tables, drawn.people))
            row(design, f"{rows:,} × {drawn.people.shape[1]}", ours, rival, ours / rival)


if __name__ == "__main__":
    main()
