"""What a trial's design costs: the time of a whole fit with it, over the time without."""

import numpy as np
from timing import begin, median_seconds, row, seeded_parser, table

import trialfuse as tf
from trialfuse.studies.designs.trials import COVARIATES, Layout, registry, trial


def layouts(people):
    return {
        "strata": Layout(people, strata=True),
        "pairs": Layout(people, pairs=True),
        "known chances": Layout(people, probability=True),
        "sampling weights": Layout(people, sampled=True),
        "clusters": Layout(people, clusters=max(20, people // 50)),
        "drop-out": Layout(people, dropout=True),
        "take-up": Layout(people, take_up=True),
    }


def main():
    parser = seeded_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 20_000, 1_000_000])
    arguments = parser.parse_args()
    begin(arguments.seed)
    rng = np.random.default_rng(arguments.seed)
    observed = registry("binary", rng, 5000)

    def seconds(layout):
        people, design = trial("binary", layout, rng)
        roles = {"treatment": "t", "outcome": "y", "covariates": COVARIATES}
        return median_seconds(lambda: tf.fit(observed, people, **roles, **design))

    seconds(Layout(200))  # imports
    table("A design's time over the plain fit's", ["Trial rows", "Plain, s", *layouts(0)])
    for people in arguments.rows:
        plain = seconds(Layout(people))
        ratios = (seconds(each) / plain for each in layouts(people).values())
        row(f"{people:,}", plain, *ratios)


if __name__ == "__main__":
    main()
